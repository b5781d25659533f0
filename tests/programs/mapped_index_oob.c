/* A histogram kernel takes its bin numbers from a buffer filled through a mapped pointer. One of them is
 * huge, and appears in no call's arguments.
 * Fails on PoCL 3.1: SIGSEGV on a driver's thread, in the kernel.
 * Fault: application. The kernel writes out of bounds.
 * Fewest calls (model-labelled): 15. */
#include "setup.h"

enum { SAMPLES = 1024, BINS = 256 };
static cl_long zeros[SAMPLES];
static const char *source =
    "kernel void histogram(global const long *samples, global int *bins) {\n"
    "  atomic_inc(&bins[samples[get_global_id(0)]]);\n"
    "}\n";

int main(void)
{
    create_context();
    create_queue();
    build_program(source);
    create_kernel("histogram");
    size_t size = sizeof zeros, items = SAMPLES;
    cl_mem samples = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, zeros, NULL);
    cl_mem bins = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BINS * sizeof(cl_int), zeros, NULL);
    cl_long *mapped = clEnqueueMapBuffer(queue, samples, CL_TRUE, CL_MAP_WRITE, 0, size, 0, NULL, NULL, NULL);
    if (!mapped) return 2;
    for (int i = 0; i < SAMPLES; i++) mapped[i] = i * 7 % BINS;
    mapped[700] = (cl_long)1 << 44;
    clEnqueueUnmapMemObject(queue, samples, mapped, 0, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof samples, &samples);
    clSetKernelArg(kernel, 1, sizeof bins, &bins);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
    clFinish(queue);
    return 0;
}
