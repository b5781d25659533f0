/* A buffer is set as a kernel argument and released, and then the kernel is launched. The call that
 * crashes does not name the buffer.
 * Fails on PoCL 3.1: SIGABRT inside clEnqueueNDRangeKernel, which locks the freed buffer.
 * Fault: application. clSetKernelArg keeps no reference.
 * Fewest calls (model-labelled): 11. */
#include "setup.h"

static const char *source = "kernel void store(global int *out) { out[0] = 7; }\n";

int main(void)
{
    create_context();
    create_queue();
    build_program(source);
    create_kernel("store");
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clReleaseMemObject(buffer);
    size_t items = 1;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    clFinish(queue);
    return 0;
}
