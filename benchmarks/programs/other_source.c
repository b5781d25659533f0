/* Preloaded, it makes a program build kernel.cl in place of its own source. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *error)
{
    static char text[1 << 20];
    (void)count, (void)strings, (void)lengths;
    FILE *file = fopen("kernel.cl", "r");
    if (!file || !fread(text, 1, sizeof text - 1, file)) return NULL;
    __typeof__(clCreateProgramWithSource) *real = dlsym(RTLD_NEXT, "clCreateProgramWithSource");
    return real(context, 1, (const char *[]){text}, NULL, error);
}
