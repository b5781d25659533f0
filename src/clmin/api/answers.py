"""Which of a driver's answers the specification fixes, and the types in which answers come."""

from typing import NamedTuple

from clmin.api.constants import CL, ENUMS, VALUES, spell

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
