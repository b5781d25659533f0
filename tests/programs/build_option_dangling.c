/* The build options end in "-I" with no directory after it.
 * Fails on PoCL 3.1: SIGSEGV inside clBuildProgram.
 * Fault: driver. The options are bad, but it must return CL_INVALID_BUILD_OPTIONS.
 * Fewest calls (model-labelled): 5. */
#include "setup.h"

static const char *source = "kernel void store(global int *out) { out[0] = WIDTH; }\n";

int main(void)
{
    create_context();
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, "-cl-mad-enable -DWIDTH=64 -I ", NULL, NULL);
    return 0;
}
