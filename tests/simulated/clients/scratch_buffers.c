/* Gives each job a scratch buffer, and clears it for every fifth. For the fault leak: clCreateBuffer returns
 * CL_OUT_OF_RESOURCES in job 16, and the program exits 1. */
#include "client.h"

enum { JOBS = 20, WORDS = 256 };

int main(void)
{
    struct client client = open_client();
    cl_uint data[WORDS] = {0}, zero = 0;
    for (int job = 1; job <= JOBS; job++) {
        cl_mem scratch = create_buffer(client, sizeof data, NULL);
        data[job] = job;
        if (job % 5 == 0)
            CHECK(clEnqueueFillBuffer(client.queue, scratch, &zero, 4, 0, sizeof data, 0, NULL, NULL));
        else
            CHECK(clEnqueueWriteBuffer(client.queue, scratch, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
        CHECK(clEnqueueReadBuffer(client.queue, scratch, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
        CHECK(clReleaseMemObject(scratch));
    }
    close_client(client);
    return 0;
}
