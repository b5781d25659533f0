/* Builds a kernel with a pragma that makes Clang trap, in every version.
 * Fails on any PoCL: SIGILL (SIGTRAP on ARM) in clBuildProgram.
 * Fault: driver, as far as a rule can tell.
 * Fewest calls (model-labelled): 5. */
#include "setup.h"

static const char *source = "#pragma clang __debug crash\nkernel void k(global int *o) { o[0] = 1; }";

int main(void)
{
    create_context();
    create_queue();
    build_program(source);
    return 0;
}
