/* A blocking read waits on a user event that has already been set to an error.
 * Fails on PoCL 3.1: clEnqueueReadBuffer never returns.
 * Fault: driver. It must return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST.
 * Fewest calls (model-labelled): 8. Without clSetUserEventStatus it hangs too, but rightly. */
#include "setup.h"

static int data[16];

int main(void)
{
    create_context();
    create_queue();
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
    cl_event gate = clCreateUserEvent(context, NULL);
    clSetUserEventStatus(gate, -1);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 1, &gate, NULL);
    return 0;
}
