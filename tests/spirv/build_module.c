/* build_module FILE: sets two specialisation constants of the SPIR-V module in FILE, and builds it. */
#include <stdio.h>

#include "../programs/setup.h"

int main(int argc, char **argv)
{
    static char module[1 << 16];
    size_t size = fread(module, 1, sizeof module, fopen(argv[argc - 1], "rb"));
    cl_int rate = 12345, rounds = 2;
    create_context();
    create_queue();
    program = clCreateProgramWithIL(context, module, size, NULL);
    clSetProgramSpecializationConstant(program, 7, sizeof rate, &rate);
    clSetProgramSpecializationConstant(program, 8, sizeof rounds, &rounds);
    return clBuildProgram(program, 1, &device, "", NULL, NULL);
}
