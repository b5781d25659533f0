/* A simulated driver with extensions: it is PoCL, given unified shared memory in terms of its own SVM, and
 * two functions that clmin cannot know. Its planted fault: a copy of an odd size to an odd address crashes.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#define WAIT_LIST cl_uint count, const cl_event *waits, cl_event *event

static cl_icd_dispatch real, extended;

static void *allocate(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment,
                      cl_int *error)
{
    void *block = real.clSVMAlloc(context, CL_MEM_READ_WRITE | flags, size, alignment);
    if (error) *error = block ? CL_SUCCESS : CL_INVALID_BUFFER_SIZE;
    return block;
}

static void *on_host(cl_context context, void *properties, size_t size, cl_uint alignment, cl_int *error)
{
    return allocate(context, CL_MEM_SVM_FINE_GRAIN_BUFFER, size, alignment, error);
}

static void *anywhere(cl_context context, void *device, void *properties, size_t size, cl_uint alignment,
                      cl_int *error)
{
    return on_host(context, properties, size, alignment, error);
}

static cl_int free_block(cl_context context, void *block)
{
    return real.clSVMFree(context, block), CL_SUCCESS;
}

static void crash(void) { *(volatile int *)16 = 0; }

static cl_int copy(cl_command_queue queue, cl_bool blocking, void *to, const void *from, size_t size,
                   WAIT_LIST)
{
    if ((uintptr_t)to & size & 1) crash();
    return real.clEnqueueSVMMemcpy(queue, blocking, to, from, size, count, waits, event);
}

static cl_int set_bytes(cl_command_queue queue, void *to, cl_int value, size_t size, WAIT_LIST)
{
    return real.clEnqueueSVMMemFill(queue, to, &value, 1, size, count, waits, event);
}

static cl_int migrate(cl_command_queue queue, void *block, size_t size, cl_bitfield flags, WAIT_LIST)
{
    return real.clEnqueueMarkerWithWaitList(queue, count, waits, event);
}

static cl_int allow_anything(cl_kernel kernel, cl_uint name, size_t size, const void *value)
{
    return CL_SUCCESS;
}

static cl_mem make_buffer(cl_context context, size_t size)
{
    return real.clCreateBuffer(context, 0, size, NULL, NULL);
}

static void *look_up(cl_platform_id platform, const char *name)
{
    const struct {
        const char *name;
        void *function;
    } functions[] = {
        {"clHostMemAllocINTEL", on_host},
        {"clSharedMemAllocINTEL", anywhere},
        {"clDeviceMemAllocINTEL", anywhere},
        {"clMemFreeINTEL", free_block},
        {"clMemBlockingFreeINTEL", free_block},
        {"clSetKernelArgMemPointerINTEL", real.clSetKernelArgSVMPointer},
        {"clEnqueueMemcpyINTEL", copy},
        {"clEnqueueMemFillINTEL", real.clEnqueueSVMMemFill},
        {"clEnqueueMemsetINTEL", set_bytes},
        {"clEnqueueMigrateMemINTEL", migrate},
        {"clCrashSIMULATED", crash},
        {"clCreateBufferSIMULATED", make_buffer},
    };
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (!strcmp(name, functions[i].name)) return functions[i].function;
    return real.clGetExtensionFunctionAddressForPlatform(platform, name);
}

static void *from_pocl(const char *name)
{
    void *(*find)(const char *) = dlsym(dlopen(POCL, RTLD_NOW), "clGetExtensionFunctionAddress");
    return find(name);
}

static void extend(void *object) { *(cl_icd_dispatch **)object = &extended; }

static cl_int list_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    cl_int (*list)(cl_uint, cl_platform_id *, cl_uint *) = from_pocl("clIcdGetPlatformIDsKHR");
    cl_int status = list(room, platforms, count);
    if (status || !platforms || real.clSVMAlloc) return status;
    extended = real = **(cl_icd_dispatch **)platforms[0];
    extended.clGetExtensionFunctionAddressForPlatform = look_up;
    extended.clSetKernelExecInfo = allow_anything;
    /* Every object takes its table from the platform. */
    extend(platforms[0]);
    return status;
}

void *clGetExtensionFunctionAddress(const char *name)
{
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? from_pocl(name) : (void *)list_platforms;
}
