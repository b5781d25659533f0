/* Keeps each batch's results on the heap until the end. One batch has an odd size. For the fault
 * host_overrun: SIGABRT in free, after the last OpenCL call. The twin of BatchResults.java. */
#include "client.h"

enum { BATCHES = 40, ODD_BATCH = 12, USUAL_SIZE = 4096, ODD_SIZE = 4100 };

int main(void)
{
    struct client client = open_client();
    char *results[BATCHES];
    for (int i = 0; i < BATCHES; i++) results[i] = malloc(i == ODD_BATCH ? ODD_SIZE : USUAL_SIZE);

    for (int i = 0; i < BATCHES; i++) {
        size_t size = i == ODD_BATCH ? ODD_SIZE : USUAL_SIZE;
        cl_mem buffer = create_buffer(client, size, NULL);
        CHECK(clEnqueueFillBuffer(client.queue, buffer, &i, sizeof i, 0, size, 0, NULL, NULL));
        CHECK(clEnqueueReadBuffer(client.queue, buffer, CL_TRUE, 0, size, results[i], 0, NULL, NULL));
        CHECK(clReleaseMemObject(buffer));
    }
    close_client(client);

    fputs("all batches done\n", stderr);
    for (int i = 0; i < BATCHES; i++) free(results[i]);
    return 0;
}
