"""Which of a driver's answers the specification fixes, and the types in which answers come."""

from typing import NamedTuple

from clmin.api.constants import CL, ENUMS, EXTENSION_VALUES, VALUES, spell
from clmin.api.model import HANDLE_QUERIES

# OpenCL C's scalar types, with numpy's names for them. A "byte" is data of no known type.
ELEMENTS = {
    "byte": "uint8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "uchar": "uint8",
    "ushort": "uint16",
    "uint": "uint32",
    "ulong": "uint64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
}
FLOATS = ("half", "float", "double")


class Answer(NamedTuple):
    type: str  # one of ELEMENTS, or size_t
    constants: str = ""  # the group that names its values
    length: int = 1  # 0 for a string


def _all(names: str, answer: Answer) -> dict[int, Answer]:
    return {VALUES[f"CL_{name}"]: answer for name in names.split()}


# These follow from the application's own calls. Limits, counts of references, pitches and times do not.
FIXED_ANSWERS: dict[int, Answer] = {
    **_all("MEM_SIZE MEM_OFFSET PROGRAM_NUM_KERNELS", Answer("size_t")),
    **_all("IMAGE_ELEMENT_SIZE IMAGE_WIDTH IMAGE_HEIGHT IMAGE_DEPTH IMAGE_ARRAY_SIZE", Answer("size_t")),
    **_all("IMAGE_NUM_MIP_LEVELS IMAGE_NUM_SAMPLES PIPE_PACKET_SIZE PIPE_MAX_PACKETS", Answer("uint")),
    **_all("SAMPLER_NORMALIZED_COORDS MEM_USES_SVM_POINTER", Answer("uint", "cl_bool")),
    **_all("KERNEL_FUNCTION_NAME KERNEL_ARG_NAME", Answer("char", length=0)),
    CL.KERNEL_NUM_ARGS: Answer("uint"),
    CL.KERNEL_COMPILE_WORK_GROUP_SIZE: Answer("size_t", length=3),
    CL.IMAGE_FORMAT: Answer("uint", length=2),
    CL.MEM_TYPE: Answer("uint", "cl_mem_object_type"),
    CL.QUEUE_PROPERTIES: Answer("ulong", "cl_command_queue_properties"),
    CL.SAMPLER_ADDRESSING_MODE: Answer("uint", "cl_addressing_mode"),
    CL.SAMPLER_FILTER_MODE: Answer("uint", "cl_filter_mode"),
    CL.PROGRAM_BUILD_STATUS: Answer("int", "cl_build_status"),
    CL.PROGRAM_BINARY_TYPE: Answer("uint", "cl_program_binary_type"),
    CL.KERNEL_ARG_ADDRESS_QUALIFIER: Answer("uint", "cl_kernel_arg_address_qualifier"),
    CL.KERNEL_ARG_ACCESS_QUALIFIER: Answer("uint", "cl_kernel_arg_access_qualifier"),
    CL.EVENT_COMMAND_TYPE: Answer("uint", "cl_command_type"),
}
# How an image is stored is left to the driver.
OWN_FOR_IMAGES = frozenset({CL.MEM_SIZE})


def _sized(size: int, names: str) -> dict[int, int]:
    return {VALUES[f"CL_{name}"]: size for name in names.split()}


_POINTER = 0
# The bytes of a query's answer, where they are not 4.
_BYTES = {
    **_sized(
        8,
        """PLATFORM_HOST_TIMER_RESOLUTION DEVICE_TYPE DEVICE_MAX_MEM_ALLOC_SIZE DEVICE_SINGLE_FP_CONFIG
        DEVICE_DOUBLE_FP_CONFIG DEVICE_GLOBAL_MEM_CACHE_SIZE DEVICE_GLOBAL_MEM_SIZE DEVICE_LOCAL_MEM_SIZE
        DEVICE_MAX_CONSTANT_BUFFER_SIZE DEVICE_EXECUTION_CAPABILITIES DEVICE_QUEUE_PROPERTIES
        DEVICE_PARTITION_AFFINITY_DOMAIN DEVICE_QUEUE_ON_DEVICE_PROPERTIES DEVICE_SVM_CAPABILITIES
        DEVICE_ATOMIC_MEMORY_CAPABILITIES DEVICE_ATOMIC_FENCE_CAPABILITIES DEVICE_DEVICE_ENQUEUE_CAPABILITIES
        QUEUE_PROPERTIES MEM_FLAGS IMAGE_FORMAT KERNEL_ARG_TYPE_QUALIFIER KERNEL_LOCAL_MEM_SIZE
        KERNEL_PRIVATE_MEM_SIZE""",
    ),
    **dict.fromkeys(ENUMS["cl_profiling_info"].values(), 8),
    **dict.fromkeys((*ENUMS["cl_kernel_sub_group_info"].values(), *HANDLE_QUERIES), _POINTER),
    **_sized(
        _POINTER,
        """DEVICE_MAX_WORK_GROUP_SIZE DEVICE_IMAGE2D_MAX_WIDTH DEVICE_IMAGE2D_MAX_HEIGHT
        DEVICE_IMAGE3D_MAX_WIDTH DEVICE_IMAGE3D_MAX_HEIGHT DEVICE_IMAGE3D_MAX_DEPTH DEVICE_MAX_PARAMETER_SIZE
        DEVICE_PROFILING_TIMER_RESOLUTION DEVICE_IMAGE_MAX_BUFFER_SIZE DEVICE_IMAGE_MAX_ARRAY_SIZE
        DEVICE_PRINTF_BUFFER_SIZE DEVICE_MAX_GLOBAL_VARIABLE_SIZE DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE
        DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE MEM_SIZE MEM_HOST_PTR MEM_OFFSET IMAGE_ELEMENT_SIZE
        IMAGE_ROW_PITCH IMAGE_SLICE_PITCH IMAGE_WIDTH IMAGE_HEIGHT IMAGE_DEPTH IMAGE_ARRAY_SIZE
        PROGRAM_NUM_KERNELS PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE KERNEL_WORK_GROUP_SIZE
        KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE""",
    ),
}
# The least bytes of an answer that is a string or a list.
_LEAST_BYTES = {
    **dict.fromkeys(EXTENSION_VALUES.values(), 0),
    **_sized(
        0,
        """PLATFORM_NAME PLATFORM_VENDOR PLATFORM_EXTENSIONS PLATFORM_EXTENSIONS_WITH_VERSION DEVICE_NAME
        DEVICE_VENDOR DRIVER_VERSION DEVICE_EXTENSIONS DEVICE_OPENCL_C_VERSION DEVICE_BUILT_IN_KERNELS
        DEVICE_PARTITION_PROPERTIES DEVICE_PARTITION_TYPE DEVICE_IL_VERSION DEVICE_EXTENSIONS_WITH_VERSION
        DEVICE_ILS_WITH_VERSION DEVICE_BUILT_IN_KERNELS_WITH_VERSION DEVICE_OPENCL_C_ALL_VERSIONS
        DEVICE_OPENCL_C_FEATURES DEVICE_LATEST_CONFORMANCE_VERSION_PASSED CONTEXT_PROPERTIES
        QUEUE_PROPERTIES_ARRAY MEM_PROPERTIES PIPE_PROPERTIES SAMPLER_PROPERTIES PROGRAM_SOURCE PROGRAM_IL
        PROGRAM_KERNEL_NAMES PROGRAM_BUILD_OPTIONS PROGRAM_BUILD_LOG KERNEL_ATTRIBUTES""",
    ),
    **_sized(
        2,
        """PLATFORM_PROFILE PLATFORM_VERSION DEVICE_PROFILE DEVICE_VERSION KERNEL_FUNCTION_NAME
        KERNEL_ARG_TYPE_NAME KERNEL_ARG_NAME""",
    ),
    **_sized(
        4,
        """DEVICE_MAX_WORK_ITEM_SIZES CONTEXT_DEVICES PROGRAM_DEVICES PROGRAM_BINARY_SIZES PROGRAM_BINARIES
        KERNEL_COMPILE_WORK_GROUP_SIZE KERNEL_GLOBAL_WORK_SIZE KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT""",
    ),
}
# Queries are numbered as they came. Of each group that grew later, this is the last that OpenCL 1.1 has.
_LAST_OF_1_1 = {
    "cl_platform_info": CL.PLATFORM_EXTENSIONS,
    "cl_device_info": CL.DEVICE_OPENCL_C_VERSION,
    "cl_command_queue_info": CL.QUEUE_PROPERTIES,
    "cl_mem_info": CL.MEM_OFFSET,
    "cl_image_info": CL.IMAGE_DEPTH,
    "cl_pipe_info": CL.PIPE_MAX_PACKETS,
    "cl_sampler_info": CL.SAMPLER_FILTER_MODE,
    "cl_program_info": CL.PROGRAM_BINARIES,
    "cl_program_build_info": CL.PROGRAM_BUILD_LOG,
    "cl_kernel_info": CL.KERNEL_PROGRAM,
    "cl_profiling_info": CL.PROFILING_COMMAND_END,
}
_QUERIES = frozenset(
    v for group, members in ENUMS.items() if group.endswith("_info") for v in members.values()
)
_OF_EXTENSIONS = frozenset(EXTENSION_VALUES.values())


def fits(query: int, size: int, pointer_bytes: int) -> bool | None:
    """Returns whether the answer fits into that many bytes; None if only the driver knows its length."""
    if query in _LEAST_BYTES or query not in _QUERIES:
        return None if size >= _LEAST_BYTES.get(query, 0) else False
    return size >= (_BYTES.get(query, 4) or pointer_bytes)


# No replay can be held to these, as they change from moment to moment or from process to process.
_PASSING = {CL.MEM_HOST_PTR, CL.EVENT_COMMAND_EXECUTION_STATUS, *HANDLE_QUERIES}
_ABOUT_DEVICE = ("cl_platform_info", "cl_device_info", "cl_profiling_info")


def open_answer(query: int, group: str) -> Answer | None:
    """Returns the type of a number about one of the application's objects, which the driver chooses."""
    is_number = query in _QUERIES and query not in _LEAST_BYTES and query not in _OF_EXTENSIONS
    if not is_number or query in _PASSING or group in _ABOUT_DEVICE:
        return None
    return Answer({8: "ulong", 4: "uint", _POINTER: "size_t"}[_BYTES.get(query, 4)])


def is_known_to(version: int, query: int, group: str) -> bool | None:
    """Returns True if every driver of that version must answer the query, and else None."""
    is_old = query <= _LAST_OF_1_1.get(group, query) and query != CL.DEVICE_DOUBLE_FP_CONFIG
    return (query not in _OF_EXTENSIONS and (is_old or version >= 300)) or None


# A sound driver may refuse a valid call with these: for want of resources or a feature, or at a limit.
LIMIT_ERRORS = frozenset(
    ENUMS["error"][f"CL_{name}"]
    for name in """DEVICE_NOT_FOUND DEVICE_NOT_AVAILABLE COMPILER_NOT_AVAILABLE LINKER_NOT_AVAILABLE
    MEM_OBJECT_ALLOCATION_FAILURE OUT_OF_RESOURCES OUT_OF_HOST_MEMORY MAP_FAILURE PROFILING_INFO_NOT_AVAILABLE
    KERNEL_ARG_INFO_NOT_AVAILABLE IMAGE_FORMAT_NOT_SUPPORTED MISALIGNED_SUB_BUFFER_OFFSET INVALID_BINARY
    DEVICE_PARTITION_FAILED INVALID_DEVICE_PARTITION_COUNT INVALID_QUEUE_PROPERTIES INVALID_IMAGE_SIZE
    INVALID_WORK_GROUP_SIZE INVALID_WORK_ITEM_SIZE INVALID_BUFFER_SIZE INVALID_PIPE_SIZE INVALID_PROPERTY
    MAX_SIZE_RESTRICTION_EXCEEDED""".split()  # noqa: SIM905
)
BUILD_ERRORS = (CL.BUILD_PROGRAM_FAILURE, CL.COMPILE_PROGRAM_FAILURE, CL.LINK_PROGRAM_FAILURE)

_CHANNEL_TYPES = {
    "CL_FLOAT": "float",
    "CL_HALF_FLOAT": "half",
    **{f"CL_{kind}_INT8": "char" for kind in ("SNORM", "SIGNED")},
    **{f"CL_{kind}_INT16": "short" for kind in ("SNORM", "SIGNED")},
    **{f"CL_{kind}_INT8": "uchar" for kind in ("UNORM", "UNSIGNED")},
    **{f"CL_{kind}_INT16": "ushort" for kind in ("UNORM", "UNSIGNED")},
    "CL_SIGNED_INT32": "int",
    "CL_UNSIGNED_INT32": "uint",
}


def channel_element(data_type: int) -> tuple[str, bool]:
    """Returns the type of an image's channels, and whether floats are rounded to it."""
    name = spell(data_type, "cl_channel_type") or ""
    return _CHANNEL_TYPES.get(name, "byte"), name in _CHANNEL_TYPES and "NORM" in name
