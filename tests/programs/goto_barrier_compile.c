/* The kernel jumps into the middle of a loop that holds barriers. clBuildProgram succeeds.
 * Fails on PoCL 3.1: SIGABRT, an assertion in the kernel compiler, on a driver's thread at the first launch.
 * The driver also leaves a .dot file in the working directory.
 * Fault: shared. Irreducible control flow is implementation-defined, but an abort is no answer.
 * Fewest calls (model-labelled): 13. */
#include "setup.h"

static int zeros[16];
static const char *source =
    "kernel void alternate(global int *out, global const int *flags) {\n"
    "  int id = get_local_id(0), round = 0;\n"
    "  if (flags[0]) goto second;\n"
    "first:\n"
    "  out[id] += 1;\n"
    "  barrier(CLK_GLOBAL_MEM_FENCE);\n"
    "second:\n"
    "  out[id] += 2;\n"
    "  barrier(CLK_GLOBAL_MEM_FENCE);\n"
    "  if (++round < flags[1] + 3) goto first;\n"
    "}\n";

int main(void)
{
    create_context();
    create_queue();
    build_program(source);
    create_kernel("alternate");
    cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    cl_mem flags = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    clSetKernelArg(kernel, 0, sizeof out, &out);
    clSetKernelArg(kernel, 1, sizeof flags, &flags);
    size_t items = 4;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    clFinish(queue);
    return 0;
}
