/* Each program here is a set of scenarios; its first argument names the one to run. */
#define _GNU_SOURCE
#include "../../programs/setup.h"
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NO_EVENTS 0, NULL, NULL
#define SCENARIO(name) if (argc > 1 && !strcmp(argv[1], #name)) return name(), 0
#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "not so: %s\n", #condition), _exit(99)))

static inline void open_queue(void)
{
    create_context();
    create_queue();
}

static inline cl_mem new_buffer(size_t size) { return clCreateBuffer(context, 0, size, NULL, NULL); }

static inline int word_at(cl_mem buffer, size_t index)
{
    int word = 0;
    REQUIRE(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, index * sizeof word, sizeof word, &word, NO_EVENTS));
    return word;
}

/* One source for all, so that it is compiled once. */
static inline void create_adder(void)
{
    build_program("kernel void add(global int *data) { data[1] += data[0]; }");
    create_kernel("add");
}
