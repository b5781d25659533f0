/* Finds the least and the greatest of 2,000 numbers. It is wrong on PoCL 5.0, and right on 7.1. */
#include "../../tests/programs/setup.h"

static const char *source =
    "kernel void extremes(global const float *restrict v, uint n, global float *restrict ends) {\n"
    "  local float lows[128], highs[128];\n"
    "  float low = MAXFLOAT, high = -MAXFLOAT;\n"
    "  for (uint at = get_local_id(0); at < n; at += get_local_size(0)) {\n"
    "    low = min(low, v[at]); high = max(high, v[at]);\n"
    "  }\n"
    "  lows[get_local_id(0)] = low; highs[get_local_id(0)] = high;\n"
    "  barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  for (uint gap = 1; gap < get_local_size(0); gap *= 2) {\n"
    "    if (get_local_id(0) + gap < get_local_size(0) && get_local_id(0) % (2 * gap) == 0) {\n"
    "      lows[get_local_id(0)] = min(lows[get_local_id(0)], lows[get_local_id(0) + gap]);\n"
    "      highs[get_local_id(0)] = max(highs[get_local_id(0)], highs[get_local_id(0) + gap]);\n"
    "    }\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  }\n"
    "  if (get_local_id(0) == 0) { ends[0] = lows[0]; ends[1] = highs[0]; }\n"
    "}\n";

int main(void)
{
    enum { COUNT = 2000 };
    static float values[COUNT], ends[2];
    for (int i = 0; i < COUNT; i++) values[i] = (float)((i * 37 + 11) % COUNT);
    create_context();
    create_queue();
    build_program(source);
    create_kernel("extremes");
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof ends, ends, NULL);
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof(cl_uint), &(cl_uint){COUNT});
    clSetKernelArg(kernel, 2, sizeof out, &out);
    size_t items = 128;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof ends, ends, 0, NULL, NULL);
    return ends[0] != 0 || ends[1] != COUNT - 1;
}
