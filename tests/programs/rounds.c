/* rounds KIND N: a service that answers N requests. KIND says what it does with their objects.
 * tidy: releases all. event: never releases the event of one request in five. retain: takes a reference that it
 * never gives back. late: releases each buffer ten requests later. end: releases the events only at the end.
 * Fault, for event and retain: application. */
#include "setup.h"
#include <stdlib.h>
#include <string.h>

enum { LAG = 10 };

int main(int argc, char **argv)
{
    const char *kind = argc > 2 ? argv[1] : "tidy";
    int count = argc > 2 ? atoi(argv[2]) : 100, lag = strcmp(kind, "late") ? 0 : LAG;
    static char data[256];
    create_context();
    create_queue();
    cl_mem log = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
    cl_mem *parts = calloc(count, sizeof *parts);
    cl_event *events = calloc(count, sizeof *events);
    for (int i = 0; i < count; i++) {
        parts[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
        clRetainMemObject(parts[i]);
        clEnqueueCopyBuffer(queue, parts[i], log, 0, 0, 64, 0, NULL, &events[i]);
        clEnqueueCopyBuffer(queue, log, log, 0, 128, 64, 0, NULL, NULL);
        void *view = clEnqueueMapBuffer(queue, log, CL_TRUE, CL_MAP_READ, 0, 64, 1, &events[i], NULL, NULL);
        clEnqueueUnmapMemObject(queue, log, view, 0, NULL, NULL);
        if (strcmp(kind, "retain")) clReleaseMemObject(parts[i]);
        if (i >= lag) clReleaseMemObject(parts[i - lag]);
        if (strcmp(kind, "end") && (strcmp(kind, "event") || i % 5)) clReleaseEvent(events[i]);
        if (i == count * 3 / 4) clCreateBuffer(context, 0, 8, NULL, NULL); /* made once, and so no leak */
    }
    clFinish(queue);
    for (int i = 0; i < count && !strcmp(kind, "end"); i++) clReleaseEvent(events[i]);
    return 0;
}
