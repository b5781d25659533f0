/* Makes the recorder drop all that a program has done so far, at any point of that program.
 *
 * Link it with code built with -fsanitize-coverage=trace-pc. Half way to basic block number INTERRUPT_AT, and
 * there, it makes more idle calls than a trace of 1M holds. Without the variable it prints the number of blocks. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { IDLE_CALLS = 10000 };
static void *latest[16];
static long blocks;

__attribute__((no_sanitize_coverage)) void __sanitizer_cov_trace_pc(void)
{
    /* The later rounds of a short loop do not count. */
    for (size_t i = 0; i < sizeof latest / sizeof *latest; i++)
        if (latest[i] == __builtin_return_address(0)) return;
    long block = __atomic_add_fetch(&blocks, 1, __ATOMIC_RELAXED);
    latest[block % (sizeof latest / sizeof *latest)] = __builtin_return_address(0);
    long wanted = getenv("INTERRUPT_AT") ? atol(getenv("INTERRUPT_AT")) : 0;
    cl_uint count;
    for (int i = 0; (block == wanted || block == wanted / 2) && i < IDLE_CALLS; i++) clGetPlatformIDs(0, NULL, &count);
}

__attribute__((destructor, no_sanitize_coverage)) static void report(void)
{
    if (!getenv("INTERRUPT_AT")) fprintf(stderr, "%ld\n", blocks);
}
