/* What kernels need to know of their program. */
#pragma once

#include "driver.h"

enum { MAX_KERNELS = 64, MAX_ARGUMENTS = 64, MAX_NAME = 128 };

struct signature {
    char name[MAX_NAME];
    cl_uint argument_count;
};

struct _cl_program {
    struct object object;
    cl_context context;
    char *source, *options;
    uint32_t *il;
    size_t il_words;
    bool from_binary, is_specialised;
    cl_build_status status;
    struct signature signatures[MAX_KERNELS];
    cl_uint kernel_count;
};

bool is_module(const void *data, size_t size);
void compile_module(cl_program program);
