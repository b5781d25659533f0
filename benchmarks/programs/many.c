/* many KIND N: N of something, and then a crash of PoCL 3.1 that needs none of them.
 * KIND is requests (7 calls each), events, programs, threads or frames (1 MiB each). */
#include "../../tests/programs/setup.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAME_WORDS = 1 << 17 };
static char zeros[4096];
static cl_mem total;
static cl_event *awaited;
static cl_uint awaited_count;

static void requests(int count)
{
    build_program("kernel void add(global int *total, global int *part) { total[0] += part[0]; }");
    create_kernel("add");
    size_t one = 1;
    for (int i = 0; i < count; i++) {
        cl_event done;
        cl_mem part = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof i, &i, NULL);
        clSetKernelArg(kernel, 0, sizeof total, &total);
        clSetKernelArg(kernel, 1, sizeof part, &part);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, &done);
        i % 50 ? clFlush(queue) : clFinish(queue);
        clReleaseEvent(done);
        clReleaseMemObject(part);
    }
}

static void events(int count)
{
    queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    awaited = calloc(awaited_count = count, sizeof *awaited);
    for (int i = 0; i < count; i++)
        clEnqueueFillBuffer(queue, total, &i, sizeof i, 0, sizeof i, i > 0, i ? &awaited[i - 1] : NULL, &awaited[i]);
    clWaitForEvents(count, awaited);
}

static void programs(int count)
{
    for (int i = 0; i < count; i++) {
        char text[96];
        const char *source = text;
        sprintf(text, "kernel void stage%d(global int *out%d) { *out%d = %d; }", i, i, i, i);
        clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    }
}

static void *read_a_while(void *unused)
{
    char copy[64];
    cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
    for (int i = 0; i < 8; i++) clEnqueueReadBuffer(own, total, CL_TRUE, 0, sizeof copy, copy, 0, NULL, NULL);
    clReleaseCommandQueue(own);
    return unused;
}

static void threads(int count)
{
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, read_a_while, NULL);
        pthread_join(thread, NULL);
    }
}

static void frames(int count)
{
    static cl_ulong frame[FRAME_WORDS], noise = 1;
    total = clCreateBuffer(context, 0, sizeof frame, NULL, NULL);
    for (int i = 0; i < count; i++) {
        for (int word = 0; word < FRAME_WORDS; word++) frame[word] = noise = noise * 2862933555777941757 + 3;
        clEnqueueWriteBuffer(queue, total, CL_TRUE, 0, sizeof frame, frame, 0, NULL, NULL);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*make)(int);
    } kinds[] = {
        {"requests", requests}, {"events", events}, {"programs", programs}, {"threads", threads}, {"frames", frames},
    };
    create_context();
    create_queue();
    total = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    for (size_t i = 0; argc == 3 && i < sizeof kinds / sizeof *kinds; i++)
        if (!strcmp(argv[1], kinds[i].name)) kinds[i].make(atoi(argv[2]));

    cl_buffer_region part = {1024, 1024};
    cl_mem child = clCreateSubBuffer(total, 0, CL_BUFFER_CREATE_TYPE_REGION, &part, NULL);
    cl_mem target = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof zeros, NULL, NULL);
    size_t origin[3] = {0, 0, 0}, region[3] = {8, 8, 1};
    clEnqueueCopyBufferRect(queue, child, target, origin, origin, region, 0, 0, 0, 0, awaited_count, awaited, NULL);
    clFinish(queue);
    return 0;
}
