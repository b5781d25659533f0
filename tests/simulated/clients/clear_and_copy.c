/* Copies records, clears a canvas to a colour, and later copies the records again. For the fault poison:
 * SIGSEGV in the second copy, which shares no buffer with the fill that causes it. */
#include "client.h"

enum { WORDS = 256, SIZE = WORDS * sizeof(cl_uint) };

int main(void)
{
    struct client client = open_client();
    cl_uint data[WORDS] = {1, 2, 3}, copied[WORDS];
    cl_mem records = create_buffer(client, SIZE, data), backup = create_buffer(client, SIZE, NULL);
    CHECK(clEnqueueCopyBuffer(client.queue, records, backup, 0, 0, SIZE, 0, NULL, NULL));

    const cl_float colour[4] = {0.2f, 0.4f, 0.6f, 1};
    cl_mem canvas = create_buffer(client, SIZE, NULL);
    CHECK(clEnqueueFillBuffer(client.queue, canvas, colour, sizeof colour, 0, SIZE, 0, NULL, NULL));
    CHECK(clFinish(client.queue));
    CHECK(clReleaseMemObject(canvas));

    for (int i = 0; i < 20; i++) {
        data[i] += i;
        CHECK(clEnqueueWriteBuffer(client.queue, records, CL_TRUE, 0, SIZE, data, 0, NULL, NULL));
    }
    CHECK(clEnqueueCopyBuffer(client.queue, records, backup, 0, 0, SIZE, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(client.queue, backup, CL_TRUE, 0, SIZE, copied, 0, NULL, NULL));
    CHECK(clReleaseMemObject(records));
    CHECK(clReleaseMemObject(backup));
    close_client(client);
    return memcmp(data, copied, SIZE) != 0;
}
