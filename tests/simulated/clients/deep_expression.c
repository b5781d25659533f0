/* Builds a sum of 4,000 terms on a thread with a JVM's default stack. The twin of DeepExpression.java.
 *
 *     deep_expression [STACK_KIB]
 *
 * This failure is real, not simulated: SIGSEGV in clBuildProgram on PoCL 3.1 with the default of 1024, none
 * with 8192. A run that passes leaves the kernel in the driver's cache, which then hides the failure. */
#include "client.h"
#include <pthread.h>

enum { TERMS = 4000 };

static void *build(void *unused)
{
    static char source[TERMS * 10 + 100];
    char *end = stpcpy(source, "kernel void sum(global float *out) { out[0] = out[1]");
    for (int i = 1; i < TERMS; i++) end = stpcpy(end, " + out[2]");
    strcpy(end, "; }\n");

    struct client client = open_client();
    CHECK(clReleaseProgram(build_program(client, source)));
    close_client(client);
    puts("built");
    return unused;
}

int main(int argc, char **argv)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (argc > 1 ? atoi(argv[1]) : 1024) * 1024);
    return pthread_create(&thread, &attributes, build, NULL) || pthread_join(thread, NULL);
}
