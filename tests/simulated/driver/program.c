/* Programs. A build only finds the kernels' names and counts their arguments, and fails if the source
 * holds "#error". A binary is the source behind a magic number. */
#include "program.h"
#include <ctype.h>
#include <stdio.h>

static const char magic[8] = {0x7f, 'S', 'I', 'M', 0, 0, 0, 1};

static cl_program create_program(cl_context context, char *source, bool from_binary)
{
    cl_program program = create_object(PROGRAM, sizeof *program);
    program->context = retain(context);
    program->source = source;
    program->options = duplicate("", 0);
    program->from_binary = from_binary;
    program->status = CL_BUILD_NONE;
    return program;
}

static cl_int check_devices(cl_uint count, const cl_device_id *devices)
{
    if (!count != !devices) return CL_INVALID_VALUE;
    for (cl_uint i = 0; i < count; i++)
        if (!is(devices[i], DEVICE)) return CL_INVALID_DEVICE;
    return CL_SUCCESS;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *errcode_ret)
{
    if (!is(context, CONTEXT)) return with_status(NULL, CL_INVALID_CONTEXT, errcode_ret);
    if (!count || !strings) return with_status(NULL, CL_INVALID_VALUE, errcode_ret);
    for (cl_uint i = 0; i < count; i++)
        if (!strings[i]) return with_status(NULL, CL_INVALID_VALUE, errcode_ret);

    size_t size = 0;
    for (cl_uint i = 0; i < count; i++) size += lengths && lengths[i] ? lengths[i] : strlen(strings[i]);
    char *source = allocate(size + 1);
    for (cl_uint i = 0; i < count; i++) strncat(source, strings[i], lengths && lengths[i] ? lengths[i] : size);
    return with_status(create_program(context, source, false), CL_SUCCESS, errcode_ret);
}

cl_program clCreateProgramWithIL(cl_context context, const void *il, size_t size, cl_int *errcode_ret)
{
    if (!is(context, CONTEXT)) return with_status(NULL, CL_INVALID_CONTEXT, errcode_ret);
    if (!il || !is_module(il, size)) return with_status(NULL, CL_INVALID_VALUE, errcode_ret);
    cl_program program = create_program(context, duplicate("", 0), false);
    program->il = (uint32_t *)(void *)duplicate(il, size);
    program->il_words = size / 4;
    return with_status(program, CL_SUCCESS, errcode_ret);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *lengths, const unsigned char **binaries,
                                     cl_int *binary_status, cl_int *errcode_ret)
{
    cl_int status = is(context, CONTEXT) ? check_devices(count, devices) : CL_INVALID_CONTEXT;
    if (!status && (count != 1 || !lengths || !binaries || !lengths[0] || !binaries[0]))
        status = CL_INVALID_VALUE;
    if (status) return with_status(NULL, status, errcode_ret);

    if (is_module(binaries[0], lengths[0])) {
        if (binary_status) binary_status[0] = CL_SUCCESS;
        return clCreateProgramWithIL(context, binaries[0], lengths[0], errcode_ret);
    }
    if (lengths[0] < sizeof magic || memcmp(binaries[0], magic, sizeof magic)) status = CL_INVALID_BINARY;
    if (binary_status) binary_status[0] = status;
    if (status) return with_status(NULL, status, errcode_ret);
    char *source = duplicate(binaries[0] + sizeof magic, lengths[0] - sizeof magic);
    return with_status(create_program(context, source, true), CL_SUCCESS, errcode_ret);
}

static cl_uint count_arguments(const char *list)
{
    while (isspace((unsigned char)*list)) list++;
    if (*list == ')' || !strncmp(list, "void)", 5)) return 0;
    cl_uint count = 1;
    for (; *list && *list != ')' && count < MAX_ARGUMENTS; list++) count += *list == ',';
    return count;
}

static void find_kernels(cl_program program)
{
    program->kernel_count = 0;
    for (const char *at = program->source; (at = strstr(at, "kernel")); at++) {
        struct signature found;
        int end = 0;
        sscanf(at, "kernel void %127[A-Za-z0-9_]%n", found.name, &end);
        /* Macros are not expanded, so clinfo's "sum##N(" is taken for "sum(". */
        const char *arguments = end ? strchr(at + end, '(') : NULL;
        if (!arguments || program->kernel_count == MAX_KERNELS) continue;
        found.argument_count = count_arguments(arguments + 1);
        program->signatures[program->kernel_count++] = found;
    }
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void(CL_CALLBACK *notify)(cl_program, void *), void *user_data)
{
    cl_int status = is(program, PROGRAM) ? check_devices(count, devices) : CL_INVALID_PROGRAM;
    if (status) return status;
    if (user_data && !notify) return CL_INVALID_VALUE;
    fault_on_build();
    free(program->options);
    program->options = duplicate(options, options ? strlen(options) : 0);
    find_kernels(program);
    if (program->il) compile_module(program);
    bool failed = strstr(program->source, "#error");
    program->status = failed ? CL_BUILD_ERROR : CL_BUILD_SUCCESS;
    if (notify) notify(program, user_data);
    return failed ? CL_BUILD_PROGRAM_FAILURE : CL_SUCCESS;
}

DEFINE_RETAIN(clRetainProgram, cl_program, PROGRAM, CL_INVALID_PROGRAM)

cl_int clReleaseProgram(cl_program program)
{
    if (!is(program, PROGRAM)) return CL_INVALID_PROGRAM;
    if (release_is_last(program)) {
        clReleaseContext(program->context);
        free(program->source);
        free(program->options);
        free(program->il);
        free(program);
    }
    return CL_SUCCESS;
}

static size_t binary_size(cl_program program)
{
    bool exists = program->from_binary || program->status == CL_BUILD_SUCCESS;
    return exists ? sizeof magic + strlen(program->source) : 0;
}

/* The one query whose `value` is an input too: it says where the binary goes. */
static cl_int answer_binary(cl_program program, size_t size, unsigned char **value, size_t *size_ret)
{
    if (value && size < sizeof *value) return CL_INVALID_VALUE;
    if (value && value[0] && binary_size(program))
        memcpy(mempcpy(value[0], magic, sizeof magic), program->source, strlen(program->source));
    if (size_ret) *size_ret = sizeof *value;
    return CL_SUCCESS;
}

static cl_int answer_names(cl_program program, size_t size, void *value, size_t *size_ret)
{
    char names[MAX_KERNELS * MAX_NAME] = "";
    for (cl_uint i = 0; i < program->kernel_count; i++)
        strcat(strcat(names, i ? ";" : ""), program->signatures[i].name);
    return ANSWER_TEXT(names);
}

cl_int clGetProgramInfo(cl_program program, cl_program_info name, size_t size, void *value, size_t *size_ret)
{
    if (!is(program, PROGRAM)) return CL_INVALID_PROGRAM;
    bool built = program->status == CL_BUILD_SUCCESS;
    switch (name) {
    case CL_PROGRAM_REFERENCE_COUNT: return ANSWER(cl_uint, program->object.references);
    case CL_PROGRAM_CONTEXT: return ANSWER(cl_context, program->context);
    case CL_PROGRAM_NUM_DEVICES: return ANSWER(cl_uint, 1);
    case CL_PROGRAM_DEVICES: return ANSWER(cl_device_id, &the_device);
    case CL_PROGRAM_SOURCE: return ANSWER_TEXT(program->from_binary ? "" : program->source);
    case CL_PROGRAM_BINARY_SIZES: return ANSWER(size_t, binary_size(program));
    case CL_PROGRAM_BINARIES: return answer_binary(program, size, value, size_ret);
    case CL_PROGRAM_NUM_KERNELS:
        return built ? ANSWER(size_t, program->kernel_count) : CL_INVALID_PROGRAM_EXECUTABLE;
    case CL_PROGRAM_KERNEL_NAMES:
        return built ? answer_names(program, size, value, size_ret) : CL_INVALID_PROGRAM_EXECUTABLE;
    default: return CL_INVALID_VALUE;
    }
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info name, size_t size,
                             void *value, size_t *size_ret)
{
    if (!is(program, PROGRAM)) return CL_INVALID_PROGRAM;
    if (!is(device, DEVICE)) return CL_INVALID_DEVICE;
    switch (name) {
    case CL_PROGRAM_BUILD_STATUS: return ANSWER(cl_build_status, program->status);
    case CL_PROGRAM_BUILD_OPTIONS: return ANSWER_TEXT(program->options);
    case CL_PROGRAM_BUILD_LOG: return ANSWER_TEXT(program->status == CL_BUILD_ERROR ? "error: #error" : "");
    case CL_PROGRAM_BINARY_TYPE:
        return ANSWER(cl_uint, binary_size(program) ? CL_PROGRAM_BINARY_TYPE_EXECUTABLE : 0);
    default: return CL_INVALID_VALUE;
    }
}
