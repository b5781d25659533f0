/* Queues many small copies behind a user event, then sets that event to an error. Short chains pass.
 * Fails on PoCL 3.1 with an 8 MiB stack: SIGSEGV inside clSetUserEventStatus, which cancels the copies
 * by recursion.
 * Fault: driver. The program is valid.
 * Fewest calls (model-labelled): 7, plus about 47,800 copies. */
#include "setup.h"

enum { COPIES = 60000 };
static int from, to;

int main(void)
{
    create_context();
    create_queue();
    cl_event step;
    cl_event gate = clCreateUserEvent(context, NULL);
    clEnqueueMarkerWithWaitList(queue, 1, &gate, &step);
    for (int i = 0; i < COPIES; i++) {
        clEnqueueSVMMemcpy(queue, CL_FALSE, &to, &from, sizeof to, 0, NULL, &step);
    }
    clSetUserEventStatus(gate, -1);
    return 0;
}
