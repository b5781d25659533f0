/* Two long runs that end in a valid call which crashes PoCL 3.1. The crash needs 7 calls.
 *
 *     long_runs frames N     uploads N different frames of 8 MiB
 *     long_runs service N    answers N requests of 7 calls each */
#include "../../tests/programs/setup.h"
#include <stdlib.h>
#include <string.h>

static cl_mem frames(int count)
{
    size_t words = 1 << 20, items = 1024;
    cl_ulong *frame = malloc(words * sizeof *frame), state = 1;
    build_program("kernel void flip(global uint *pixels) { pixels[get_global_id(0)] ^= 1; }");
    create_kernel("flip");
    cl_mem pixels = clCreateBuffer(context, 0, words * sizeof *frame, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof pixels, &pixels);
    while (count--) {
        for (size_t i = 0; i < words; i++) frame[i] = state = state * 6364136223846793005ul + 1;
        clEnqueueWriteBuffer(queue, pixels, CL_TRUE, 0, words * sizeof *frame, frame, 0, NULL, NULL);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
    }
    return pixels;
}

static cl_mem service(int count)
{
    static int zeros[1024];
    size_t items = 16;
    build_program("kernel void add(global int *sum, global const int *request) {"
                  " sum[get_global_id(0)] += request[get_global_id(0)]; }");
    create_kernel("add");
    cl_mem sum = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    while (count--) {
        int data[16] = {count};
        cl_event done;
        cl_mem request = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
        clSetKernelArg(kernel, 0, sizeof sum, &sum);
        clSetKernelArg(kernel, 1, sizeof request, &request);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &done);
        count % 64 ? clFlush(queue) : clFinish(queue);
        clReleaseEvent(done);
        clReleaseMemObject(request);
    }
    return sum;
}

int main(int argc, char **argv)
{
    if (argc != 3) return 2;
    create_context();
    create_queue();
    cl_mem parent = (strcmp(argv[1], "frames") ? service : frames)(atoi(argv[2]));
    cl_buffer_region part = {1024, 1024};
    cl_mem child = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &part, NULL);
    cl_mem target = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL);
    size_t origin[3] = {0, 0, 0}, region[3] = {8, 8, 1};
    clEnqueueCopyBufferRect(queue, child, target, origin, origin, region, 0, 0, 0, 0, 0, NULL, NULL);
    clFinish(queue);
    return 0;
}
