/* A kernel keeps a 4 KiB private array across a barrier and runs at the work-group size that the driver
 * itself reports.
 * Fails on PoCL 3.1: SIGSEGV on a driver's thread, whose stack overflows.
 * Fault: driver. It should run the kernel, or return CL_OUT_OF_RESOURCES.
 * Fewest calls (model-labelled): 12. */
#include "setup.h"

enum { MAX_ITEMS = 4096 };
static int data[MAX_ITEMS];
static const char *source =
    "kernel void look_up(global int *io) {\n"
    "  int copy[1024];\n"
    "  size_t id = get_global_id(0);\n"
    "  for (int i = 0; i < 1024; i++) copy[i] = io[i] + i;\n"
    "  barrier(CLK_GLOBAL_MEM_FENCE);\n"
    "  io[id] = copy[io[id] & 1023];\n"
    "}\n";

int main(void)
{
    create_context();
    create_queue();
    build_program(source);
    create_kernel("look_up");
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    size_t items = MAX_ITEMS;
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof items, &items, NULL);
    if (items > MAX_ITEMS) items = MAX_ITEMS;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    clFinish(queue);
    return 0;
}
