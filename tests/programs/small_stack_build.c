/* Builds a trivial kernel on a thread with a 64 KiB stack. The same calls pass with 8 MiB.
 * Fails on PoCL 3.1: SIGSEGV inside clBuildProgram, unless the kernel is already in the driver's cache.
 * Fault: shared. The specification names no minimum stack size.
 * Fewest calls (model-labelled): 5. */
#include "setup.h"
#include <pthread.h>

enum { STACK_SIZE = 64 * 1024 };
static const char *source = "kernel void store(global int *out) { out[0] = 64; }\n";

static void *build(void *unused)
{
    build_program(source);
    return unused;
}

int main(void)
{
    create_context();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_t thread;
    pthread_create(&thread, &attributes, build, NULL);
    pthread_join(thread, NULL);
    return 0;
}
