/* Two fma butterflies on doubles, with a barrier between them. No call fails.
 * Fails on Intel's CPU runtime 2026.2: values are wrong, and the program exits 1.
 * Fault: driver. The program is valid. */
#include "../../programs/setup.h"

enum { ITEMS = 64 };
static double data[2 * ITEMS], weights[ITEMS], results[2 * ITEMS];
static const char *source =
    "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
    "#define TWIST(p, q, w) { double keep = p; p = fma(w, q, keep); q = fma(-w, q, keep); }\n"
    "kernel __attribute__((reqd_work_group_size(64, 1, 1)))\n"
    "void two_stages(global const double *in, global const double *weights, global double *out) {\n"
    "  uint me = get_local_id(0);\n"
    "  double p = in[me], q = in[me + 64], w = weights[me];\n"
    "  TWIST(p, q, w);\n"
    "  barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  TWIST(p, q, w);\n"
    "  out[me] = p;\n"
    "  out[me + 64] = q;\n"
    "}\n";

int main(void)
{
    for (int i = 0; i < 2 * ITEMS; i++) data[i] = 1 + i * 0.25, weights[i / 2] = 0.5 + i / 2 * 0.125;
    create_context();
    create_queue();
    build_program(source);
    create_kernel("two_stages");
    cl_mem buffers[] = {clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL),
                        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof weights, weights, NULL),
                        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof results, results, NULL)};
    for (cl_uint i = 0; i < 3; i++) clSetKernelArg(kernel, i, sizeof *buffers, &buffers[i]);
    size_t items = ITEMS;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, sizeof results, results, 0, NULL, NULL);
    int wrong = 0;
    for (int i = 0; i < ITEMS; i++) {
        double w = weights[i], p = data[i] + w * data[i + ITEMS], q = data[i] - w * data[i + ITEMS];
        wrong |= results[i] != p + w * q || results[i + ITEMS] != p - w * q;
    }
    return wrong;
}
