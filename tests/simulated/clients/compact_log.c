/* Appends blocks to a log, then moves the newest to the front. For the fault spin: the clFinish after that
 * move never returns. */
#include "client.h"

enum { BLOCKS = 8, BLOCK_SIZE = 256 };

int main(void)
{
    struct client client = open_client();
    cl_mem log = create_buffer(client, BLOCKS * BLOCK_SIZE, NULL);
    char block[BLOCK_SIZE], front[BLOCK_SIZE];
    for (int i = 0; i < BLOCKS; i++) {
        memset(block, 'a' + i, BLOCK_SIZE);
        cl_mem incoming = create_buffer(client, BLOCK_SIZE, block);
        CHECK(clEnqueueCopyBuffer(client.queue, incoming, log, 0, i * BLOCK_SIZE, BLOCK_SIZE, 0, NULL, NULL));
        CHECK(clFinish(client.queue));
        CHECK(clReleaseMemObject(incoming));
    }
    size_t newest = (BLOCKS - 1) * BLOCK_SIZE;
    CHECK(clEnqueueCopyBuffer(client.queue, log, log, newest, 0, BLOCK_SIZE, 0, NULL, NULL));
    CHECK(clFinish(client.queue));
    CHECK(clEnqueueReadBuffer(client.queue, log, CL_TRUE, 0, BLOCK_SIZE, front, 0, NULL, NULL));
    CHECK(clReleaseMemObject(log));
    close_client(client);
    return memcmp(block, front, BLOCK_SIZE) != 0;
}
