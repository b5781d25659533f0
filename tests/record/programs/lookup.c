/* Reaches OpenCL without linking to it: lookup SCENARIO LIBRARY. */
#include "scenario.h"
#include <dlfcn.h>

#define FROM(library, name) ((__typeof__(name) *)dlsym(library, #name))
#define EXTENSION(name, type) \
    ((__typeof__(type) *)FROM(library, clGetExtensionFunctionAddressForPlatform)(platform, name))

static void *library;

static void opened(void)
{
    REQUIRE(!FROM(library, clGetPlatformIDs)(1, &platform, NULL));
    REQUIRE(!FROM(library, clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = FROM(library, clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
}

static void plugin(void) { ((void (*)(void))dlsym(library, "run"))(); }

static void twins(void)
{
    opened();
    queue = EXTENSION("clCreateCommandQueueWithPropertiesKHR", clCreateCommandQueueWithProperties)(
        context, device, NULL, NULL);
    EXTENSION("clCreateProgramWithILKHR", clCreateProgramWithIL)(context, "\3\2\x23\7\0\0\1\0", 8, NULL);
    EXTENSION("clGetKernelSubGroupInfoKHR", clGetKernelSubGroupInfo)(NULL, device, 0, 0, NULL, 0, NULL, NULL);
    REQUIRE(!EXTENSION("clFinish", clFinish)(queue));
}

static void foreign(void)
{
    opened();
    cl_uint count = 0;
    REQUIRE(!EXTENSION("clIcdGetPlatformIDsKHR", clGetPlatformIDs)(0, NULL, &count) && count == 1);
}

static void handed_out(void)
{
    void *(*load)(const char *) = dlsym(library, "loadOpenCLPointer");
    REQUIRE(!((__typeof__(clGetPlatformIDs) *)load("clGetPlatformIDs"))(1, &platform, NULL));
    REQUIRE(!load("clFlush"));
}

static void absent(void)
{
    REQUIRE(!dlsym(RTLD_DEFAULT, "clGetPlatformIDs") && dlerror());
    REQUIRE(!dlsym(RTLD_NEXT, "clGetPlatformIDs") && dlerror());
    REQUIRE(!dlsym(dlopen(NULL, RTLD_NOW), "clFinish") && dlerror());
    REQUIRE(!dlsym(library, "clSVMAlloc") && dlerror());
    REQUIRE(dlsym(library, "clFinish") && !dlerror());
}

int main(int argc, char **argv)
{
    REQUIRE(library = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL));
    SCENARIO(opened);
    SCENARIO(plugin);
    SCENARIO(twins);
    SCENARIO(foreign);
    SCENARIO(handed_out);
    SCENARIO(absent);
    return 2;
}
