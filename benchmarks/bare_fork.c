/* The floor for the cost of a replay: a fork of a process that has loaded the driver makes a few calls.
 * With a count, forks that many times and prints the median milliseconds. Without, makes the calls once. */
#include "setup.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void make_calls(void)
{
    static char data[1024];
    create_context();
    create_queue();
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL);
}

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int compare(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

int main(int count, char **words)
{
    int runs = count > 1 ? atoi(words[1]) : 0;
    if (runs < 1) {
        make_calls();
        return 0;
    }
    double times[runs];
    clGetPlatformIDs(1, &platform, NULL);
    for (int run = 0; run < runs; run++) {
        double started = milliseconds();
        if (!fork()) {
            make_calls();
            _exit(0);
        }
        int status;
        if (wait(&status) < 0 || status) return 1;
        times[run] = milliseconds() - started;
    }
    qsort(times, runs, sizeof *times, compare);
    printf("%f\n", times[runs / 2]);
    return 0;
}
