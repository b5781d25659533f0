/* A marker waits on two user events, and two host threads set them to an error at the same moment.
 * Fails on PoCL 3.1, in some runs only: the driver finishes the marker twice and dies by a signal.
 * The race needs two free cores; ROUNDS sets the odds.
 * Fault: driver. These calls are thread-safe.
 * Fewest calls (model-labelled): 4, plus 5 a round. */
#include "setup.h"
#include <pthread.h>

enum { ROUNDS = 2000 };
static pthread_barrier_t start;

static void *cancel(void *gate)
{
    pthread_barrier_wait(&start);
    clSetUserEventStatus(gate, -1);
    return NULL;
}

int main(void)
{
    create_context();
    create_queue();
    pthread_barrier_init(&start, NULL, 2);
    for (int i = 0; i < ROUNDS; i++) {
        cl_event gates[2], marker;
        gates[0] = clCreateUserEvent(context, NULL);
        gates[1] = clCreateUserEvent(context, NULL);
        clEnqueueMarkerWithWaitList(queue, 2, gates, &marker);
        pthread_t other;
        pthread_create(&other, NULL, cancel, gates[0]);
        cancel(gates[1]);
        pthread_join(other, NULL);
    }
    return 0;
}
