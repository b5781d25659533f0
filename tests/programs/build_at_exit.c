/* An exit handler, registered before OpenCL is first used, builds a program.
 * Fails on PoCL 3.1: SIGSEGV after main returns, in clang, whose static objects are already destroyed.
 * The sources differ from those of the other programs, because a kernel in the driver's cache skips clang.
 * Fault: shared. The specification does not say whether OpenCL may be used during exit.
 * Fewest calls (model-labelled): 7. */
#include "setup.h"
#include <stdlib.h>

static const char *early_source = "kernel void store(global int *out) { out[0] = 3; }\n";
static const char *late_source = "kernel void store(global int *out) { out[0] = 2; }\n";

static void build_late(void)
{
    build_program(late_source);
}

int main(void)
{
    atexit(build_late);
    create_context();
    build_program(early_source);
    return 0;
}
