/* Copies a rectangle from a sub-buffer to an unrelated buffer. The plain copy before it works.
 * Fails on PoCL 3.1: SIGSEGV inside clEnqueueCopyBufferRect.
 * Fault: driver. The program is valid.
 * Fewest calls (model-labelled): 8. */
#include "setup.h"

static char data[4096];

int main(void)
{
    create_context();
    create_queue();
    cl_mem parent = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
    cl_buffer_region part = {1024, 1024};
    cl_mem child = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &part, NULL);
    cl_mem target = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof data, NULL, NULL);
    clEnqueueCopyBuffer(queue, child, target, 0, 0, 64, 0, NULL, NULL);
    size_t origin[3] = {0, 0, 0}, region[3] = {8, 8, 1};
    clEnqueueCopyBufferRect(queue, child, target, origin, origin, region, 0, 0, 0, 0, 0, NULL, NULL);
    clFinish(queue);
    return 0;
}
