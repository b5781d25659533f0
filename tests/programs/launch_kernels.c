/* launch_kernels SOURCE LOCAL_SIZE KERNEL...: runs each kernel on 64 work-items, reads `out`, and exits with
 * 1 like an application that finds its results wrong. Kernels take (in, out): `in` holds 64 inexact floats,
 * and nothing fills `out`. A local size of 0 is left to the driver. A kernel named @FILE:NAME comes from the
 * binary in FILE, which is written if it does not exist. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "setup.h"

enum { ITEMS = 64 };

static void use_cached_binary(const char *path)
{
    static unsigned char bytes[1 << 22], *binary = bytes;
    size_t size = 0;
    FILE *file = fopen(path, "rb");
    if (file) {
        size = fread(bytes, 1, sizeof bytes, file);
        program = clCreateProgramWithBinary(context, 1, &device, &size, (void *)&binary, NULL, NULL);
        clBuildProgram(program, 1, &device, "", NULL, NULL);
    } else {
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
        clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
        fwrite(bytes, 1, size, file = fopen(path, "wb"));
    }
    fclose(file);
}

int main(int argc, char **argv)
{
    create_context();
    create_queue();
    build_program(argv[1]);
    cl_program from_source = program;
    float data[ITEMS];
    double results[4 * ITEMS];
    for (int i = 0; i < ITEMS; i++) data[i] = 0.1f + i / 7.0f;
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
    cl_mem out = clCreateBuffer(context, 0, sizeof results, NULL, NULL);
    size_t global = ITEMS, local = (size_t)atoi(argv[2]);
    for (int i = 3; i < argc; i++) {
        program = from_source;
        if (argv[i][0] == '@') use_cached_binary(strtok(argv[i] + 1, ":"));
        create_kernel(argv[i][0] == '@' ? strtok(NULL, ":") : argv[i]);
        clSetKernelArg(kernel, 0, sizeof in, &in);
        clSetKernelArg(kernel, 1, sizeof out, &out);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, local ? &local : NULL, 0, NULL, NULL);
    }
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof results, results, 0, NULL, NULL);
    return 1;
}
