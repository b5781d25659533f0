/* The one platform, and the entry points through which a loader finds it. */
#include "driver.h"
#include <pthread.h>

struct _cl_platform_id the_platform = {{&dispatch_table, PLATFORM, 1}};

cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count_ret)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, fault_on_start);
    if (platforms ? !capacity : !count_ret) return CL_INVALID_VALUE;
    if (platforms) platforms[0] = &the_platform;
    if (count_ret) *count_ret = 1;
    return CL_SUCCESS;
}

cl_int clIcdGetPlatformIDsKHR(cl_uint capacity, cl_platform_id *platforms, cl_uint *count_ret)
{
    return clGetPlatformIDs(capacity, platforms, count_ret);
}

void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name)
{
    if (!is(platform, PLATFORM) || !name) return NULL;
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return clIcdGetPlatformIDsKHR;
    /* ocl-icd asks for this core function in the same way. */
    if (!strcmp(name, "clGetPlatformInfo")) return clGetPlatformInfo;
    return NULL;
}

void *clGetExtensionFunctionAddress(const char *name)
{
    fault_on_lookup();
    return clGetExtensionFunctionAddressForPlatform(&the_platform, name);
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t size, void *value,
                         size_t *size_ret)
{
    static const cl_name_version icd = {CL_MAKE_VERSION(1, 0, 0), "cl_khr_icd"};
    if (platform && !is(platform, PLATFORM)) return CL_INVALID_PLATFORM;
    if (fault_is_disconnected()) return CL_OUT_OF_HOST_MEMORY;
    switch (name) {
    case CL_PLATFORM_NAME: return ANSWER_TEXT("clmin simulated driver");
    case CL_PLATFORM_VENDOR: return ANSWER_TEXT("clmin");
    case CL_PLATFORM_VERSION: return ANSWER_TEXT("OpenCL 3.0 simulated");
    case CL_PLATFORM_NUMERIC_VERSION: return ANSWER(cl_version, CL_MAKE_VERSION(3, 0, 0));
    case CL_PLATFORM_PROFILE: return ANSWER_TEXT("FULL_PROFILE");
    case CL_PLATFORM_EXTENSIONS: return ANSWER_TEXT(icd.name);
    case CL_PLATFORM_EXTENSIONS_WITH_VERSION: return answer(&icd, sizeof icd, size, value, size_ret);
    case CL_PLATFORM_HOST_TIMER_RESOLUTION: return ANSWER(cl_ulong, 0);
    case CL_PLATFORM_ICD_SUFFIX_KHR: return ANSWER_TEXT("SIM");
    default: return CL_INVALID_VALUE;
    }
}

cl_int clUnloadPlatformCompiler(cl_platform_id platform)
{
    return is(platform, PLATFORM) ? CL_SUCCESS : CL_INVALID_PLATFORM;
}

cl_int clUnloadCompiler(void)
{
    return CL_SUCCESS;
}
