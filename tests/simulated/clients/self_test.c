/* Tests the driver, and exits 1 for the faults wrong_type and lenient. It makes other invalid calls too. */
#include "client.h"

int main(void)
{
    struct client client = open_client();
    cl_uint zero = 0;
    int wrong = 0;
    for (size_t size = 1024; size <= 16384; size *= 2) {
        cl_mem buffer = create_buffer(client, size, NULL);
        cl_mem_object_type type = 0;
        wrong |= !clEnqueueFillBuffer(client.queue, buffer, &zero, 4, 0, 2 * size, 0, NULL, NULL);
        CHECK(clGetMemObjectInfo(buffer, CL_MEM_TYPE, sizeof type, &type, NULL));
        wrong |= type != CL_MEM_OBJECT_BUFFER;
        wrong |= !clEnqueueFillBuffer(client.queue, buffer, &zero, 4, 2, 64, 0, NULL, NULL);
        CHECK(clFinish(client.queue));
        CHECK(clReleaseMemObject(buffer));
    }
    close_client(client);
    return wrong;
}
