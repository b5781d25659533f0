/* Calls every one of the 114 functions of CL/cl.h, checks the results, and exits 0.
 *
 *     cc every_function.c -o every_function -lOpenCL -lpthread && ./every_function [simulated]
 *
 * Two are skipped on real drivers, because on PoCL 3.1 they end the process:
 *     clSetCommandQueueProperty (SIGSEGV) and clEnqueueWaitForEvents (the driver calls exit(2)).
 * Nine are for optional features that PoCL 3.1 lacks, and may return any status:
 *     clGetDeviceAndHostTimer, clGetHostTimer, clSetDefaultDeviceCommandQueue, clCreatePipe, clGetPipeInfo,
 *     clGetKernelSubGroupInfo, clCreateProgramWithIL, clSetProgramSpecializationConstant and
 *     clSetProgramReleaseCallback.
 * The other 103 must succeed.
 *
 * On the simulated driver, or with the argument "simulated", none is skipped and errors are tolerated.
 * The calls come in the same order in every run, those made in callbacks too. */
#include "every_function/harness.h"

#include "every_function/buffers.h"
#include "every_function/contexts.h"
#include "every_function/events.h"
#include "every_function/images.h"
#include "every_function/programs.h"
#include "every_function/svm.h"

static void open_device(void)
{
    char name[256];
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
    simulated |= strstr(name, "simulated") != NULL;
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    const cl_context_properties on_platform[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    context = MADE(clCreateContext(on_platform, 1, &device, NULL, NULL, &status));
    const cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    queue = MADE(clCreateCommandQueueWithProperties(context, device, profiled, &status));
    program = MADE(clCreateProgramWithSource(context, 1, &kernels_source, NULL, &status));
    OK(clBuildProgram(program, 1, &device, "-cl-kernel-arg-info", NULL, NULL));
}

static void close_device(void)
{
    OK(clReleaseProgram(program));
    OK(clUnloadPlatformCompiler(platform));
    OK(clUnloadCompiler());
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
}

int main(int argc, char **argv)
{
    static void (*const parts[])(void) = {
        use_devices, use_contexts, use_queues, use_transfers, use_rectangles, use_maps, use_host_memory,
        use_sub_buffer, use_pipe, use_events, use_callbacks, use_kernels, use_binary, use_linking,
        use_other_programs, use_native_kernel, use_image_2d, use_image_3d, use_other_images, use_samplers,
        use_coarse_svm, use_fine_svm,
    };
    simulated = argc > 1 && !strcmp(argv[1], "simulated");
    sem_init(&callback_ran, 0, 0);
    open_device();
    for (size_t i = 0; i < LENGTH(parts); i++) {
        results_known = true;
        parts[i]();
        OK(clFinish(queue));
    }
    close_device();
    puts(failures ? "failed" : "ok");
    return failures != 0;
}
