/* Saves a program's binary, loads it again and builds the loaded program twice. The binary is the
 * output of one call and the input of another.
 * Fails on PoCL 3.1: SIGABRT, an assertion inside the second build of the loaded program.
 * Fault: driver. The program is valid.
 * Fewest calls (model-labelled): 10. */
#include "setup.h"
#include <stdlib.h>

static const char *source = "kernel void store(global int *out) { out[0] = 1; }\n";

int main(void)
{
    create_context();
    build_program(source);
    size_t size = 0;
    clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    unsigned char *binary = malloc(size);
    clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
    const unsigned char *saved = binary;
    cl_program loaded = clCreateProgramWithBinary(context, 1, &device, &size, &saved, NULL, NULL);
    clBuildProgram(loaded, 1, &device, "", NULL, NULL);
    clBuildProgram(loaded, 1, &device, "", NULL, NULL);
    return 0;
}
