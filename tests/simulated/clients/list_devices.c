/* A tiny clinfo, for machines that have none. For the faults unload_handler and startup. */
#include "client.h"

enum { MAX_COUNT = 8 };

static void list_devices(cl_platform_id platform)
{
    cl_device_id devices[MAX_COUNT];
    cl_uint count;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_COUNT, devices, &count)) return;
    for (cl_uint i = 0; i < count && i < MAX_COUNT; i++) {
        char name[256];
        cl_uint bits;
        CHECK(clGetDeviceInfo(devices[i], CL_DEVICE_NAME, sizeof name, name, NULL));
        CHECK(clGetDeviceInfo(devices[i], CL_DEVICE_ADDRESS_BITS, sizeof bits, &bits, NULL));
        printf("  device: %s (%u-bit)\n", name, bits);
    }
}

int main(void)
{
    cl_platform_id platforms[MAX_COUNT];
    cl_uint count;
    setlinebuf(stdout);
    CHECK(clGetPlatformIDs(MAX_COUNT, platforms, &count));
    for (cl_uint i = 0; i < count && i < MAX_COUNT; i++) {
        char name[256];
        CHECK(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
        printf("platform: %s\n", name);
        list_devices(platforms[i]);
    }
    /* clinfo asks this too. With no loader in between, it is what meets the startup fault. */
    printf("loader: %s\n", clGetExtensionFunctionAddress("clGetICDLoaderInfoOCLICD") ? "ocl-icd" : "unknown");
    return 0;
}
