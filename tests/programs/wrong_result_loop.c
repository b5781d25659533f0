/* Each work-item sums 1..id+1 in a loop that holds a barrier which is never reached. No call fails.
 * Fails on PoCL 3.1: the result is 1 1 1 1 instead of 1 3 6 10, and the program exits 1.
 * Fault: driver. The program is valid.
 * Fewest calls (model-labelled): 13. */
#include "setup.h"
#include <stdio.h>
#include <string.h>

static int zeros[4], sums[4];
static const int expected[4] = {1, 3, 6, 10};
static const char *source =
    "kernel void triangle(global int *out, global const int *limits) {\n"
    "  int id = get_local_id(0), sum = 0;\n"
    "  for (int i = 0; i < limits[1] + id + 1; i++) {\n"
    "    sum += i + 1;\n"
    "    out[id] = sum;\n"
    "    if (i < limits[0]) barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  }\n"
    "}\n";

int main(void)
{
    create_context();
    create_queue();
    build_program(source);
    create_kernel("triangle");
    cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    cl_mem limits = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    clSetKernelArg(kernel, 0, sizeof out, &out);
    clSetKernelArg(kernel, 1, sizeof limits, &limits);
    size_t items = 4;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof sums, sums, 0, NULL, NULL);
    fprintf(stderr, "got %d %d %d %d\n", sums[0], sums[1], sums[2], sums[3]);
    return memcmp(sums, expected, sizeof sums) != 0;
}
