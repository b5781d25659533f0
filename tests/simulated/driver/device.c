/* The one device: an OpenCL 3.0 CPU with none of the optional features. */
#include "driver.h"

struct _cl_device_id the_device = {{&dispatch_table, DEVICE, 1}};

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint capacity, cl_device_id *devices,
                      cl_uint *count_ret)
{
    if (platform && !is(platform, PLATFORM)) return CL_INVALID_PLATFORM;
    if (devices ? !capacity : !count_ret) return CL_INVALID_VALUE;
    if (fault_is_disconnected()) return CL_OUT_OF_HOST_MEMORY;
    bool found = type & (fault_device_type() | CL_DEVICE_TYPE_DEFAULT);
    if (count_ret) *count_ret = found;
    if (!found) return CL_DEVICE_NOT_FOUND;
    if (devices) devices[0] = &the_device;
    return CL_SUCCESS;
}

cl_int clRetainDevice(cl_device_id device)
{
    return is(device, DEVICE) ? CL_SUCCESS : CL_INVALID_DEVICE;
}

cl_int clReleaseDevice(cl_device_id device)
{
    return is(device, DEVICE) ? CL_SUCCESS : CL_INVALID_DEVICE;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret)
{
    static const size_t item_sizes[3] = {1024, 1024, 1024};
    static const cl_name_version language = {CL_MAKE_VERSION(1, 2, 0), "OpenCL C"};
    static const cl_name_version il = {CL_MAKE_VERSION(1, 2, 0), "SPIR-V"};
    if (!is(device, DEVICE)) return CL_INVALID_DEVICE;
    switch (name) {
    case CL_DEVICE_NAME: return ANSWER_TEXT("clmin simulated CPU");
    case CL_DEVICE_VENDOR: return ANSWER_TEXT("clmin");
    case CL_DEVICE_VERSION: return ANSWER_TEXT("OpenCL 3.0 simulated");
    case CL_DRIVER_VERSION: return ANSWER_TEXT("1.0 simulated");
    case CL_DEVICE_OPENCL_C_VERSION: return ANSWER_TEXT("OpenCL C 1.2 simulated");
    case CL_DEVICE_PROFILE: return ANSWER_TEXT("FULL_PROFILE");
    case CL_DEVICE_IL_VERSION: return ANSWER_TEXT("SPIR-V_1.2");
    case CL_DEVICE_EXTENSIONS:
    case CL_DEVICE_BUILT_IN_KERNELS:
    case CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED: return ANSWER_TEXT("");

    case CL_DEVICE_PLATFORM: return ANSWER(cl_platform_id, &the_platform);
    case CL_DEVICE_PARENT_DEVICE: return ANSWER(cl_device_id, NULL);
    case CL_DEVICE_TYPE: return ANSWER(cl_device_type, fault_device_type());
    case CL_DEVICE_NUMERIC_VERSION: return ANSWER(cl_version, CL_MAKE_VERSION(3, 0, 0));
    case CL_DEVICE_OPENCL_C_ALL_VERSIONS: return answer(&language, sizeof language, size, value, size_ret);
    case CL_DEVICE_ADDRESS_BITS: return ANSWER(cl_uint, 8 * sizeof(void *));
    case CL_DEVICE_MAX_CLOCK_FREQUENCY: return ANSWER(cl_uint, 1000);
    case CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS: return ANSWER(cl_uint, 3);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return answer(item_sizes, sizeof item_sizes, size, value, size_ret);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
    case CL_DEVICE_MAX_PARAMETER_SIZE: return ANSWER(size_t, 1024);
    case CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE:
    case CL_DEVICE_PROFILING_TIMER_RESOLUTION: return ANSWER(size_t, 1);
    case CL_DEVICE_PRINTF_BUFFER_SIZE: return ANSWER(size_t, 1 << 20);
    case CL_DEVICE_GLOBAL_MEM_SIZE: return ANSWER(cl_ulong, 4ull * MAX_BUFFER_SIZE);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return ANSWER(cl_ulong, MAX_BUFFER_SIZE);
    case CL_DEVICE_LOCAL_MEM_SIZE:
    case CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE: return ANSWER(cl_ulong, 64 << 10);
    case CL_DEVICE_MAX_CONSTANT_ARGS: return ANSWER(cl_uint, 8);
    case CL_DEVICE_LOCAL_MEM_TYPE: return ANSWER(cl_device_local_mem_type, CL_GLOBAL);
    case CL_DEVICE_MEM_BASE_ADDR_ALIGN: return ANSWER(cl_uint, 8 * LINE_SIZE);
    case CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE:
    case CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE: return ANSWER(cl_uint, LINE_SIZE);
    case CL_DEVICE_SINGLE_FP_CONFIG: return ANSWER(cl_bitfield, CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN);
    case CL_DEVICE_EXECUTION_CAPABILITIES: return ANSWER(cl_bitfield, CL_EXEC_KERNEL);
    case CL_DEVICE_QUEUE_ON_HOST_PROPERTIES: return ANSWER(cl_bitfield, CL_QUEUE_PROFILING_ENABLE);
    case CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES:
    case CL_DEVICE_ATOMIC_FENCE_CAPABILITIES:
        return ANSWER(cl_bitfield, CL_DEVICE_ATOMIC_ORDER_RELAXED | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP);
    case CL_DEVICE_PARTITION_PROPERTIES: return ANSWER(cl_device_partition_property, 0);

    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_COMPILER_AVAILABLE:
    case CL_DEVICE_ENDIAN_LITTLE:
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
    case CL_DEVICE_MAX_COMPUTE_UNITS:
    case CL_DEVICE_REFERENCE_COUNT:
    case CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR ... CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT:
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR ... CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT:
        return ANSWER(cl_uint, 1);

    /* What the device lacks, by the width of the answer. */
    case CL_DEVICE_VENDOR_ID:
    case CL_DEVICE_LINKER_AVAILABLE:
    case CL_DEVICE_IMAGE_SUPPORT:
    case CL_DEVICE_MAX_SAMPLERS:
    case CL_DEVICE_ERROR_CORRECTION_SUPPORT:
    case CL_DEVICE_GLOBAL_MEM_CACHE_TYPE:
    case CL_DEVICE_PREFERRED_INTEROP_USER_SYNC:
    case CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE:
    case CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF:
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE:
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF:
    case CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT ... CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT:
    case CL_DEVICE_PARTITION_MAX_SUB_DEVICES:
    case CL_DEVICE_MAX_NUM_SUB_GROUPS:
    case CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS:
    case CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE ... CL_DEVICE_MAX_ON_DEVICE_EVENTS:
    case CL_DEVICE_PIPE_SUPPORT:
    case CL_DEVICE_MAX_PIPE_ARGS ... CL_DEVICE_PIPE_MAX_PACKET_SIZE:
    case CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT:
    case CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT:
    case CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT: return ANSWER(cl_uint, 0);
    case CL_DEVICE_GLOBAL_MEM_CACHE_SIZE:
    case CL_DEVICE_DOUBLE_FP_CONFIG:
    case CL_DEVICE_SVM_CAPABILITIES:
    case CL_DEVICE_PARTITION_AFFINITY_DOMAIN:
    case CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES:
    case CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES: return ANSWER(cl_ulong, 0);
    case CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE:
    case CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE: return ANSWER(size_t, 0);
    case CL_DEVICE_ILS_WITH_VERSION: return answer(&il, sizeof il, size, value, size_ret);
    case CL_DEVICE_PARTITION_TYPE:
    case CL_DEVICE_EXTENSIONS_WITH_VERSION:
    case CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION:
    case CL_DEVICE_OPENCL_C_FEATURES: return ANSWER_NOTHING;
    default: return CL_INVALID_VALUE;
    }
}
