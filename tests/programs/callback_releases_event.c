/* A user event's completion callback drops the last reference to that event, so one needed call is
 * made inside a callback.
 * Fails on PoCL 3.1: SIGABRT inside clSetUserEventStatus, which locks the freed event.
 * Fault: driver. An event must outlive its callbacks.
 * Fewest calls (model-labelled): 7. */
#include "setup.h"

static void CL_CALLBACK release_event(cl_event event, cl_int status, void *user_data)
{
    (void)status;
    (void)user_data;
    clReleaseEvent(event);
}

int main(void)
{
    create_context();
    cl_event gate = clCreateUserEvent(context, NULL);
    clSetEventCallback(gate, CL_COMPLETE, release_event, NULL);
    clSetUserEventStatus(gate, CL_COMPLETE);
    return 0;
}
