/* A kernel waits for a flag that nothing sets, so clFinish never returns.
 * Fault: application. */
#include "../../programs/setup.h"

static int flags[4];

int main(void)
{
    create_context();
    create_queue();
    build_program("kernel void await(volatile global int *flags) { flags[1] = 1; while (!flags[0]); }");
    create_kernel("await");
    cl_mem unused = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof flags, flags, NULL);
    cl_mem shared = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof flags, flags, NULL);
    clEnqueueCopyBuffer(queue, shared, unused, 0, 0, sizeof flags, 0, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof shared, &shared);
    size_t items = 1;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    return clFinish(queue);
}
