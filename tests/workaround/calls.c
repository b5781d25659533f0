/* Makes a little of each kind of call that a workaround can change. Exits with 1 if any data is wrong. */
#include "../programs/setup.h"
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int data[1024], back[1024];

static cl_mem filled_buffer(void)
{
    for (int i = 0; i < 1024; i++) data[i] = i;
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
}

static int transfers(void)
{
    cl_mem parent = filled_buffer(), other = filled_buffer();
    cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){1024, 1024}, NULL);
    clEnqueueCopyBuffer(queue, part, other, 4, 0, 8, 0, NULL, NULL);
    clReleaseMemObject(part);
    int *mapped = clEnqueueMapBuffer(queue, other, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 4, 8, 0, NULL, NULL, NULL);
    mapped[1] = mapped[0] + 1000;
    clEnqueueUnmapMemObject(queue, other, mapped, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, other, CL_FALSE, 0, 16, back, 0, NULL, NULL);
    clFinish(queue);
    return back[0] != 257 || back[1] != 258 || back[2] != 1258 || back[3] != 3;
}

static int gated(void)
{
    cl_event gate = clCreateUserEvent(context, NULL);
    cl_mem buffer = filled_buffer();
    clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 16, back, 1, &gate, NULL);
    clSetUserEventStatus(gate, CL_COMPLETE);
    clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 16, back, 0, NULL, NULL);
    clFinish(queue);
    return back[3] != 3;
}

static void *open_gate(void *gate)
{
    usleep(100000);
    return clSetUserEventStatus(gate, CL_COMPLETE), NULL;
}

static void CL_CALLBACK ask(cl_event event, cl_int status, void *asked)
{
    clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof status, &status, NULL);
    *(volatile int *)asked = 1;
}

static int threads(void)
{
    volatile int asked = 0;
    pthread_t thread;
    cl_event gate = clCreateUserEvent(context, NULL), read;
    clEnqueueReadBuffer(queue, filled_buffer(), CL_FALSE, 0, 16, back, 1, &gate, &read);
    clSetEventCallback(read, CL_COMPLETE, ask, (void *)&asked);
    pthread_create(&thread, NULL, open_gate, gate);
    clFinish(queue);
    pthread_join(thread, NULL);
    while (!asked) usleep(1000);
    return back[3] != 3;
}

static int builds(const char *options)
{
    const char *text[] = {"kernel void first(global int *p) { int n = 1; ", "p[get_global_id(0)] = n; }"};
    cl_program one = clCreateProgramWithSource(context, 2, text, NULL, NULL);
    clBuildProgram(one, 0, NULL, options, NULL, NULL);
    kernel = clCreateKernel(one, "first", NULL);
    cl_mem buffer = filled_buffer();
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){48}, (size_t[]){24}, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 16, back, 0, NULL, NULL);
    const char *other = "kernel void second(void) { int n = 1; }";
    clBuildProgram(clCreateProgramWithSource(context, 1, &other, NULL, NULL), 0, NULL, NULL, NULL, NULL);
    printf("%d\n", back[0]);
    return 0;
}

static int queues(void)
{
    cl_queue_properties both = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE, flags[3];
    typedef cl_command_queue create(cl_context, cl_device_id, cl_command_queue_properties, cl_int *);
    create *looked_up = (create *)dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clCreateCommandQueue");
    cl_command_queue made[] = {
        clCreateCommandQueue(context, device, both, NULL),
        clCreateCommandQueueWithProperties(context, device, (cl_queue_properties[]){CL_QUEUE_PROPERTIES, both, 0}, NULL),
        looked_up(context, device, both, NULL),
    };
    for (int i = 0; i < 3; i++) clGetCommandQueueInfo(made[i], CL_QUEUE_PROPERTIES, sizeof *flags, &flags[i], NULL);
    printf("%d %d %d\n", (int)flags[0], (int)flags[1], (int)flags[2]);
    return 0;
}

static int each_platform(void)
{
    cl_platform_id platforms[8];
    cl_uint count;
    cl_context contexts[8];
    cl_device_id devices[8];
    clGetPlatformIDs(8, platforms, &count);
    for (cl_uint i = 0; i < count; i++) {
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &devices[i], NULL);
        contexts[i] = clCreateContext(NULL, 1, &devices[i], NULL, NULL, NULL);
    }
    for (cl_uint i = 0; i < count; i++) {
        char name[256];
        cl_uint references = 0;
        cl_mem buffer = clCreateBuffer(contexts[i], 0, 4, NULL, NULL);
        clRetainMemObject(buffer);
        clReleaseMemObject(buffer);
        clGetMemObjectInfo(buffer, CL_MEM_REFERENCE_COUNT, sizeof references, &references, NULL);
        clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL);
        printf("%s: %u\n", name, references);
    }
    return 0;
}

static void at_exit(void)
{
    cl_int status;
    clCreateBuffer(context, 0, 4, NULL, &status);
    printf("%d %d\n", status, clReleaseCommandQueue(queue));
}

int main(int count, char **words)
{
    create_context();
    create_queue();
    if (!strcmp(words[1], "variable")) return !printf("%s", getenv("VALUE") ? getenv("VALUE") : "unset");
    if (!strcmp(words[1], "transfers")) return transfers();
    if (!strcmp(words[1], "gated")) return gated();
    if (!strcmp(words[1], "threads")) return threads();
    if (!strcmp(words[1], "builds")) return builds(count > 2 ? words[2] : "");
    if (!strcmp(words[1], "queues")) return queues();
    if (!strcmp(words[1], "platforms")) return each_platform();
    return atexit(at_exit);
}
