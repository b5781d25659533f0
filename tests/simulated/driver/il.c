/* SPIR-V. A build only finds the entry points and counts their parameters. */
#include "program.h"
#include <stdio.h>

enum { MAGIC = 0x07230203, HEADER_WORDS = 5 };
enum { OP_ENTRY_POINT = 15, OP_FUNCTION = 54, OP_FUNCTION_PARAMETER = 55, OP_DECORATE = 71, SPEC_ID = 1 };

#define FOR_EACH_INSTRUCTION(at, program)                                                                    \
    for (const uint32_t *at = program->il + HEADER_WORDS; at < program->il + program->il_words;              \
         at += *at >> 16)

bool is_module(const void *data, size_t size)
{
    uint32_t word = 0;
    if (size % 4 || size < 4 * HEADER_WORDS || *(uint32_t *)memcpy(&word, data, 4) != MAGIC) return false;
    size_t at = 4 * HEADER_WORDS;
    while (at < size && *(uint32_t *)memcpy(&word, (const char *)data + at, 4) >> 16) at += 4 * (word >> 16);
    return at == size;
}

static cl_uint count_parameters(cl_program program, uint32_t function)
{
    cl_uint count = 0;
    bool is_inside = false;
    FOR_EACH_INSTRUCTION(at, program)
    {
        if ((uint16_t)*at == OP_FUNCTION) is_inside = at[2] == function;
        count += is_inside && (uint16_t)*at == OP_FUNCTION_PARAMETER;
    }
    return count;
}

void compile_module(cl_program program)
{
    FOR_EACH_INSTRUCTION(at, program)
    {
        fault_on_instruction((uint16_t)*at, program->is_specialised);
        if ((uint16_t)*at != OP_ENTRY_POINT || program->kernel_count == MAX_KERNELS) continue;
        struct signature *found = &program->signatures[program->kernel_count++];
        snprintf(found->name, sizeof found->name, "%s", (const char *)&at[3]);
        found->argument_count = count_parameters(program, at[2]);
    }
}

cl_int clSetProgramSpecializationConstant(cl_program program, cl_uint id, size_t size, const void *value)
{
    if (!is(program, PROGRAM) || !program->il) return CL_INVALID_PROGRAM;
    if (!size || !value) return CL_INVALID_VALUE;
    FOR_EACH_INSTRUCTION(at, program)
    {
        if ((uint16_t)*at != OP_DECORATE || at[2] != SPEC_ID || at[3] != id) continue;
        program->is_specialised = true;
        return CL_SUCCESS;
    }
    return CL_INVALID_SPEC_ID;
}
