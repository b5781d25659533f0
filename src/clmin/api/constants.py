"""OpenCL's named constants, grouped by the C type that holds them."""

import functools
from types import SimpleNamespace


def _run(first: int, prefix: str, names: str, step: int = 1) -> dict[str, int]:
    """Consecutive values; a dash holds the place of one that has no name here."""
    return {f"CL_{prefix}{name}": first + i * step for i, name in enumerate(names.split()) if name != "-"}


def _bits(prefix: str, names: str) -> dict[str, int]:
    return {name: 1 << bit for name, bit in _run(0, prefix, names).items()}


_ERRORS = _run(
    0,
    "",
    """SUCCESS DEVICE_NOT_FOUND DEVICE_NOT_AVAILABLE COMPILER_NOT_AVAILABLE MEM_OBJECT_ALLOCATION_FAILURE
    OUT_OF_RESOURCES OUT_OF_HOST_MEMORY PROFILING_INFO_NOT_AVAILABLE MEM_COPY_OVERLAP IMAGE_FORMAT_MISMATCH
    IMAGE_FORMAT_NOT_SUPPORTED BUILD_PROGRAM_FAILURE MAP_FAILURE MISALIGNED_SUB_BUFFER_OFFSET
    EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST COMPILE_PROGRAM_FAILURE LINKER_NOT_AVAILABLE
    LINK_PROGRAM_FAILURE DEVICE_PARTITION_FAILED KERNEL_ARG_INFO_NOT_AVAILABLE""",
    step=-1,
) | _run(
    -30,
    "INVALID_",
    """VALUE DEVICE_TYPE PLATFORM DEVICE CONTEXT QUEUE_PROPERTIES COMMAND_QUEUE HOST_PTR MEM_OBJECT
    IMAGE_FORMAT_DESCRIPTOR IMAGE_SIZE SAMPLER BINARY BUILD_OPTIONS PROGRAM PROGRAM_EXECUTABLE KERNEL_NAME
    KERNEL_DEFINITION KERNEL ARG_INDEX ARG_VALUE ARG_SIZE KERNEL_ARGS WORK_DIMENSION WORK_GROUP_SIZE
    WORK_ITEM_SIZE GLOBAL_OFFSET EVENT_WAIT_LIST EVENT OPERATION GL_OBJECT BUFFER_SIZE MIP_LEVEL
    GLOBAL_WORK_SIZE PROPERTY IMAGE_DESCRIPTOR COMPILER_OPTIONS LINKER_OPTIONS DEVICE_PARTITION_COUNT
    PIPE_SIZE DEVICE_QUEUE SPEC_ID""",
    step=-1,
)
_VECTOR_TYPES = "CHAR SHORT INT LONG FLOAT DOUBLE"
_DEVICE_INFO = (
    _run(0x1000, "DEVICE_", "TYPE VENDOR_ID")
    | _run(0x1002, "DEVICE_MAX_", "COMPUTE_UNITS WORK_ITEM_DIMENSIONS WORK_GROUP_SIZE WORK_ITEM_SIZES")
    | _run(0x1006, "DEVICE_PREFERRED_VECTOR_WIDTH_", _VECTOR_TYPES)
    | _run(
        0x100C,
        "DEVICE_",
        """MAX_CLOCK_FREQUENCY ADDRESS_BITS MAX_READ_IMAGE_ARGS MAX_WRITE_IMAGE_ARGS MAX_MEM_ALLOC_SIZE
        IMAGE2D_MAX_WIDTH IMAGE2D_MAX_HEIGHT IMAGE3D_MAX_WIDTH IMAGE3D_MAX_HEIGHT IMAGE3D_MAX_DEPTH
        IMAGE_SUPPORT MAX_PARAMETER_SIZE MAX_SAMPLERS MEM_BASE_ADDR_ALIGN MIN_DATA_TYPE_ALIGN_SIZE
        SINGLE_FP_CONFIG GLOBAL_MEM_CACHE_TYPE GLOBAL_MEM_CACHELINE_SIZE GLOBAL_MEM_CACHE_SIZE
        GLOBAL_MEM_SIZE MAX_CONSTANT_BUFFER_SIZE MAX_CONSTANT_ARGS LOCAL_MEM_TYPE LOCAL_MEM_SIZE
        ERROR_CORRECTION_SUPPORT PROFILING_TIMER_RESOLUTION ENDIAN_LITTLE AVAILABLE COMPILER_AVAILABLE
        EXECUTION_CAPABILITIES QUEUE_PROPERTIES NAME VENDOR - PROFILE VERSION EXTENSIONS PLATFORM
        DOUBLE_FP_CONFIG - PREFERRED_VECTOR_WIDTH_HALF HOST_UNIFIED_MEMORY""",
    )
    | {"CL_DRIVER_VERSION": 0x102D}
    | _run(0x1036, "DEVICE_NATIVE_VECTOR_WIDTH_", _VECTOR_TYPES + " HALF")
    | _run(
        0x103D,
        "DEVICE_",
        """OPENCL_C_VERSION LINKER_AVAILABLE BUILT_IN_KERNELS IMAGE_MAX_BUFFER_SIZE IMAGE_MAX_ARRAY_SIZE
        PARENT_DEVICE PARTITION_MAX_SUB_DEVICES PARTITION_PROPERTIES PARTITION_AFFINITY_DOMAIN
        PARTITION_TYPE REFERENCE_COUNT PREFERRED_INTEROP_USER_SYNC PRINTF_BUFFER_SIZE IMAGE_PITCH_ALIGNMENT
        IMAGE_BASE_ADDRESS_ALIGNMENT MAX_READ_WRITE_IMAGE_ARGS MAX_GLOBAL_VARIABLE_SIZE
        QUEUE_ON_DEVICE_PROPERTIES QUEUE_ON_DEVICE_PREFERRED_SIZE QUEUE_ON_DEVICE_MAX_SIZE
        MAX_ON_DEVICE_QUEUES MAX_ON_DEVICE_EVENTS SVM_CAPABILITIES GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE
        MAX_PIPE_ARGS PIPE_MAX_ACTIVE_RESERVATIONS PIPE_MAX_PACKET_SIZE PREFERRED_PLATFORM_ATOMIC_ALIGNMENT
        PREFERRED_GLOBAL_ATOMIC_ALIGNMENT PREFERRED_LOCAL_ATOMIC_ALIGNMENT IL_VERSION MAX_NUM_SUB_GROUPS
        SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS NUMERIC_VERSION - EXTENSIONS_WITH_VERSION ILS_WITH_VERSION
        BUILT_IN_KERNELS_WITH_VERSION ATOMIC_MEMORY_CAPABILITIES ATOMIC_FENCE_CAPABILITIES
        NON_UNIFORM_WORK_GROUP_SUPPORT OPENCL_C_ALL_VERSIONS PREFERRED_WORK_GROUP_SIZE_MULTIPLE
        WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT GENERIC_ADDRESS_SPACE_SUPPORT - - - - - OPENCL_C_FEATURES
        DEVICE_ENQUEUE_CAPABILITIES PIPE_SUPPORT LATEST_CONFORMANCE_VERSION_PASSED""",
    )
)
_MEM_FLAGS = _bits(
    "MEM_",
    """READ_WRITE WRITE_ONLY READ_ONLY USE_HOST_PTR ALLOC_HOST_PTR COPY_HOST_PTR - HOST_WRITE_ONLY
    HOST_READ_ONLY HOST_NO_ACCESS SVM_FINE_GRAIN_BUFFER SVM_ATOMICS KERNEL_READ_AND_WRITE""",
)

BITFIELDS: dict[str, dict[str, int]] = {
    "cl_device_type": {"CL_DEVICE_TYPE_ALL": 0xFFFFFFFF}
    | _bits("DEVICE_TYPE_", "DEFAULT CPU GPU ACCELERATOR CUSTOM"),
    "cl_command_queue_properties": _bits(
        "QUEUE_", "OUT_OF_ORDER_EXEC_MODE_ENABLE PROFILING_ENABLE ON_DEVICE ON_DEVICE_DEFAULT"
    ),
    "cl_mem_flags": _MEM_FLAGS,
    "cl_svm_mem_flags": _MEM_FLAGS,
    "cl_mem_migration_flags": _bits("MIGRATE_MEM_OBJECT_", "HOST CONTENT_UNDEFINED"),
    "cl_map_flags": _bits("MAP_", "READ WRITE WRITE_INVALIDATE_REGION"),
}

ENUMS: dict[str, dict[str, int]] = {
    "error": _ERRORS | {"CL_MAX_SIZE_RESTRICTION_EXCEEDED": -72},
    "execution_status": _run(0, "", "COMPLETE RUNNING SUBMITTED QUEUED"),
    "cl_bool": _run(0, "", "FALSE TRUE"),
    "cl_platform_info": _run(
        0x0900,
        "PLATFORM_",
        """PROFILE VERSION NAME VENDOR EXTENSIONS HOST_TIMER_RESOLUTION NUMERIC_VERSION
        EXTENSIONS_WITH_VERSION""",
    ),
    "cl_device_info": _DEVICE_INFO,
    "cl_context_info": _run(0x1080, "CONTEXT_", "REFERENCE_COUNT DEVICES PROPERTIES NUM_DEVICES"),
    "cl_context_properties": _run(0x1084, "CONTEXT_", "PLATFORM INTEROP_USER_SYNC"),
    "cl_device_partition_property": _run(0x1086, "DEVICE_PARTITION_", "EQUALLY BY_COUNTS BY_AFFINITY_DOMAIN"),
    "cl_command_queue_info": _run(
        0x1090, "QUEUE_", "CONTEXT DEVICE REFERENCE_COUNT PROPERTIES SIZE DEVICE_DEFAULT - - PROPERTIES_ARRAY"
    ),
    "cl_queue_properties": _run(0x1093, "QUEUE_", "PROPERTIES SIZE"),
    "cl_channel_order": _run(
        0x10B0,
        "",
        """R A RG RA RGB RGBA BGRA ARGB INTENSITY LUMINANCE Rx RGx RGBx DEPTH - sRGB sRGBx sRGBA sBGRA
        ABGR""",
    ),
    "cl_channel_type": _run(
        0x10D0,
        "",
        """SNORM_INT8 SNORM_INT16 UNORM_INT8 UNORM_INT16 UNORM_SHORT_565 UNORM_SHORT_555 UNORM_INT_101010
        SIGNED_INT8 SIGNED_INT16 SIGNED_INT32 UNSIGNED_INT8 UNSIGNED_INT16 UNSIGNED_INT32 HALF_FLOAT FLOAT -
        UNORM_INT_101010_2""",
    ),
    "cl_mem_object_type": _run(
        0x10F0,
        "MEM_OBJECT_",
        "BUFFER IMAGE2D IMAGE3D IMAGE2D_ARRAY IMAGE1D IMAGE1D_ARRAY IMAGE1D_BUFFER PIPE",
    ),
    "cl_mem_info": _run(
        0x1100,
        "MEM_",
        """TYPE FLAGS SIZE HOST_PTR MAP_COUNT REFERENCE_COUNT CONTEXT ASSOCIATED_MEMOBJECT OFFSET
        USES_SVM_POINTER PROPERTIES""",
    ),
    "cl_image_info": _run(
        0x1110,
        "IMAGE_",
        """FORMAT ELEMENT_SIZE ROW_PITCH SLICE_PITCH WIDTH HEIGHT DEPTH ARRAY_SIZE BUFFER NUM_MIP_LEVELS
        NUM_SAMPLES""",
    ),
    "cl_pipe_info": _run(0x1120, "PIPE_", "PACKET_SIZE MAX_PACKETS PROPERTIES"),
    "cl_addressing_mode": _run(0x1130, "ADDRESS_", "NONE CLAMP_TO_EDGE CLAMP REPEAT MIRRORED_REPEAT"),
    "cl_filter_mode": _run(0x1140, "FILTER_", "NEAREST LINEAR"),
    "cl_sampler_info": _run(
        0x1150,
        "SAMPLER_",
        "REFERENCE_COUNT CONTEXT NORMALIZED_COORDS ADDRESSING_MODE FILTER_MODE - - - PROPERTIES",
    ),
    "cl_sampler_properties": _run(0x1152, "SAMPLER_", "NORMALIZED_COORDS ADDRESSING_MODE FILTER_MODE"),
    "cl_program_info": _run(
        0x1160,
        "PROGRAM_",
        """REFERENCE_COUNT CONTEXT NUM_DEVICES DEVICES SOURCE BINARY_SIZES BINARIES NUM_KERNELS KERNEL_NAMES
        IL SCOPE_GLOBAL_CTORS_PRESENT SCOPE_GLOBAL_DTORS_PRESENT""",
    ),
    "cl_program_build_info": _run(
        0x1181,
        "PROGRAM_",
        "BUILD_STATUS BUILD_OPTIONS BUILD_LOG BINARY_TYPE BUILD_GLOBAL_VARIABLE_TOTAL_SIZE",
    ),
    "cl_kernel_info": _run(
        0x1190, "KERNEL_", "FUNCTION_NAME NUM_ARGS REFERENCE_COUNT CONTEXT PROGRAM ATTRIBUTES"
    ),
    "cl_kernel_arg_info": _run(
        0x1196, "KERNEL_ARG_", "ADDRESS_QUALIFIER ACCESS_QUALIFIER TYPE_NAME TYPE_QUALIFIER NAME"
    ),
    "cl_kernel_work_group_info": _run(
        0x11B0,
        "KERNEL_",
        """WORK_GROUP_SIZE COMPILE_WORK_GROUP_SIZE LOCAL_MEM_SIZE PREFERRED_WORK_GROUP_SIZE_MULTIPLE
        PRIVATE_MEM_SIZE GLOBAL_WORK_SIZE""",
    ),
    "cl_kernel_exec_info": _run(0x11B6, "KERNEL_EXEC_INFO_", "SVM_PTRS SVM_FINE_GRAIN_SYSTEM"),
    "cl_kernel_sub_group_info": _run(
        0x11B8, "KERNEL_", "LOCAL_SIZE_FOR_SUB_GROUP_COUNT MAX_NUM_SUB_GROUPS COMPILE_NUM_SUB_GROUPS"
    )
    | _run(0x2033, "KERNEL_", "MAX_SUB_GROUP_SIZE_FOR_NDRANGE SUB_GROUP_COUNT_FOR_NDRANGE"),
    "cl_event_info": _run(
        0x11D0, "EVENT_", "COMMAND_QUEUE COMMAND_TYPE REFERENCE_COUNT COMMAND_EXECUTION_STATUS CONTEXT"
    ),
    "cl_build_status": _run(0, "BUILD_", "SUCCESS NONE ERROR IN_PROGRESS", step=-1),
    "cl_program_binary_type": _run(0, "PROGRAM_BINARY_TYPE_", "NONE COMPILED_OBJECT LIBRARY - EXECUTABLE"),
    "cl_kernel_arg_address_qualifier": _run(0x119B, "KERNEL_ARG_ADDRESS_", "GLOBAL LOCAL CONSTANT PRIVATE"),
    "cl_kernel_arg_access_qualifier": _run(
        0x11A0, "KERNEL_ARG_ACCESS_", "READ_ONLY WRITE_ONLY READ_WRITE NONE"
    ),
    "cl_command_type": _run(
        0x11F0,
        "COMMAND_",
        """NDRANGE_KERNEL TASK NATIVE_KERNEL READ_BUFFER WRITE_BUFFER COPY_BUFFER READ_IMAGE WRITE_IMAGE
        COPY_IMAGE COPY_IMAGE_TO_BUFFER COPY_BUFFER_TO_IMAGE MAP_BUFFER MAP_IMAGE UNMAP_MEM_OBJECT MARKER - -
        READ_BUFFER_RECT WRITE_BUFFER_RECT COPY_BUFFER_RECT USER BARRIER MIGRATE_MEM_OBJECTS FILL_BUFFER
        FILL_IMAGE SVM_FREE SVM_MEMCPY SVM_MEMFILL SVM_MAP SVM_UNMAP SVM_MIGRATE_MEM""",
    ),
    "cl_buffer_create_type": {"CL_BUFFER_CREATE_TYPE_REGION": 0x1220},
    "cl_profiling_info": _run(0x1280, "PROFILING_COMMAND_", "QUEUED SUBMIT START END COMPLETE"),
}

# A vendor's headers may lack these, so a repro defines those that it uses.
_OF_EXTENSIONS: dict[str, dict[str, int]] = {
    "error": _run(
        -1138,
        "",
        "INVALID_COMMAND_BUFFER_KHR INVALID_SYNC_POINT_WAIT_LIST_KHR INCOMPATIBLE_COMMAND_QUEUE_KHR",
        step=-1,
    )
    | {"CL_PLATFORM_NOT_FOUND_KHR": -1001},
    "cl_mem_properties": {"CL_MEM_ALLOC_FLAGS_INTEL": 0x4195, "CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT": 0x5000},
    "cl_mem_info": _run(0x419A, "MEM_ALLOC_", "TYPE_INTEL BASE_PTR_INTEL SIZE_INTEL DEVICE_INTEL")
    | {"CL_MEM_DEVICE_ADDRESS_EXT": 0x5001},
    "cl_kernel_exec_info": _run(
        0x4200, "KERNEL_EXEC_INFO_INDIRECT_", "HOST_ACCESS_INTEL DEVICE_ACCESS_INTEL SHARED_ACCESS_INTEL"
    )
    | {"CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL": 0x4203, "CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT": 0x5002},
    "cl_properties": {"CL_COMMAND_BUFFER_FLAGS_KHR": 0x1293},
    "command_buffer_info": _run(
        0x1294,
        "COMMAND_BUFFER_",
        "QUEUES_KHR NUM_QUEUES_KHR REFERENCE_COUNT_KHR STATE_KHR PROPERTIES_ARRAY_KHR CONTEXT_KHR",
    ),
}
EXTENSION_VALUES = {name: value for group in _OF_EXTENSIONS.values() for name, value in group.items()}
ENUMS |= {group: ENUMS.get(group, {}) | members for group, members in _OF_EXTENSIONS.items()}

VALUES: dict[str, int] = {
    name: value for group in (BITFIELDS | ENUMS).values() for name, value in group.items()
}
# `CL.MEM_READ_ONLY`, for code that needs one constant.
CL = SimpleNamespace(**{name.removeprefix("CL_"): value for name, value in VALUES.items()})

# The group of the value that follows each key in a property list.
PROPERTY_VALUES: dict[int, str] = {
    CL.QUEUE_PROPERTIES: "cl_command_queue_properties",
    CL.SAMPLER_NORMALIZED_COORDS: "cl_bool",
    CL.SAMPLER_ADDRESSING_MODE: "cl_addressing_mode",
    CL.SAMPLER_FILTER_MODE: "cl_filter_mode",
}

# Kernel settings that list the memory which a kernel reaches through stored pointers, and that allow any.
POINTER_LISTS = (
    CL.KERNEL_EXEC_INFO_SVM_PTRS,
    CL.KERNEL_EXEC_INFO_USM_PTRS_INTEL,
    CL.KERNEL_EXEC_INFO_DEVICE_PTRS_EXT,
)
INDIRECT_ACCESS = (
    CL.KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM,
    CL.KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
    CL.KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
    CL.KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
)


@functools.lru_cache(maxsize=4096)
def spell(value: int, group: str) -> str | None:
    """The value as constants of that group joined by `|`, or None when it has no name."""
    for name, known in (ENUMS.get(group) or BITFIELDS.get(group, {})).items():
        if known == value:
            return name
    bits = {
        name: bit for name, bit in BITFIELDS.get(group, {}).items() if bit.bit_count() == 1 and value & bit
    }
    return "|".join(bits) if bits and sum(bits.values()) == value else None


# The status of a call that returned null and was given nowhere to put its error code. No driver returns it.
UNKNOWN_ERROR = -(1 << 31)


def error_name(status: int) -> str:
    return "null" if status == UNKNOWN_ERROR else spell(status, "error") or str(status)


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> int:
    """The value of constants and numbers joined by `|`. Raises KeyError with the unknown part."""
    value = 0
    for part in map(str.strip, text.split("|")):
        try:
            value |= VALUES[part] if part in VALUES else int(part, 0)
        except ValueError:
            raise KeyError(part) from None
    return value
