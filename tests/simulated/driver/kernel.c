/* Kernels. A launch is checked and takes its turn in the queue, but computes nothing. */
#include "program.h"

struct _cl_kernel {
    struct object object;
    cl_program program;
    struct signature signature;
    uint64_t arguments_set; /* a bit for each */
};

static cl_int check_built(cl_program program)
{
    if (!is(program, PROGRAM)) return CL_INVALID_PROGRAM;
    return program->status == CL_BUILD_SUCCESS ? CL_SUCCESS : CL_INVALID_PROGRAM_EXECUTABLE;
}

static cl_kernel create_kernel(cl_program program, cl_uint index)
{
    cl_kernel kernel = create_object(KERNEL, sizeof *kernel);
    kernel->program = retain(program);
    kernel->signature = program->signatures[index];
    return kernel;
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *errcode_ret)
{
    cl_int status = name ? check_built(program) : CL_INVALID_VALUE;
    if (status) return with_status(NULL, status, errcode_ret);
    for (cl_uint i = 0; i < program->kernel_count; i++)
        if (!strcmp(program->signatures[i].name, name))
            return with_status(create_kernel(program, i), CL_SUCCESS, errcode_ret);
    return with_status(NULL, CL_INVALID_KERNEL_NAME, errcode_ret);
}

cl_int clCreateKernelsInProgram(cl_program program, cl_uint capacity, cl_kernel *kernels, cl_uint *count_ret)
{
    cl_int status = check_built(program);
    if (status == CL_INVALID_PROGRAM_EXECUTABLE && program->from_binary) fault_on_unbuilt_binary();
    if (status) return status;
    if (kernels && capacity < program->kernel_count) return CL_INVALID_VALUE;
    for (cl_uint i = 0; kernels && i < program->kernel_count; i++) kernels[i] = create_kernel(program, i);
    if (count_ret) *count_ret = program->kernel_count;
    return CL_SUCCESS;
}

DEFINE_RETAIN(clRetainKernel, cl_kernel, KERNEL, CL_INVALID_KERNEL)

cl_int clReleaseKernel(cl_kernel kernel)
{
    if (!is(kernel, KERNEL)) return CL_INVALID_KERNEL;
    if (release_is_last(kernel)) {
        clReleaseProgram(kernel->program);
        free(kernel);
    }
    return CL_SUCCESS;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    (void)value;
    if (!is(kernel, KERNEL)) return CL_INVALID_KERNEL;
    if (index >= kernel->signature.argument_count) return CL_INVALID_ARG_INDEX;
    if (!size) return CL_INVALID_ARG_SIZE;
    kernel->arguments_set |= UINT64_C(1) << index;
    return CL_SUCCESS;
}

cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info name, size_t size, void *value, size_t *size_ret)
{
    if (!is(kernel, KERNEL)) return CL_INVALID_KERNEL;
    switch (name) {
    case CL_KERNEL_FUNCTION_NAME: return ANSWER_TEXT(kernel->signature.name);
    case CL_KERNEL_NUM_ARGS: return ANSWER(cl_uint, kernel->signature.argument_count);
    case CL_KERNEL_REFERENCE_COUNT: return ANSWER(cl_uint, kernel->object.references);
    case CL_KERNEL_CONTEXT: return ANSWER(cl_context, kernel->program->context);
    case CL_KERNEL_PROGRAM: return ANSWER(cl_program, kernel->program);
    case CL_KERNEL_ATTRIBUTES: return ANSWER_TEXT("");
    default: return CL_INVALID_VALUE;
    }
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                                size_t size, void *value, size_t *size_ret)
{
    if (!is(kernel, KERNEL)) return CL_INVALID_KERNEL;
    if (device && !is(device, DEVICE)) return CL_INVALID_DEVICE;
    switch (name) {
    case CL_KERNEL_WORK_GROUP_SIZE:
        return clGetDeviceInfo(&the_device, CL_DEVICE_MAX_WORK_GROUP_SIZE, size, value, size_ret);
    case CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE: return ANSWER(size_t, 1);
    case CL_KERNEL_LOCAL_MEM_SIZE:
    case CL_KERNEL_PRIVATE_MEM_SIZE: return ANSWER(cl_ulong, 0);
    default: return CL_INVALID_VALUE;
    }
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint wait_count, const cl_event *wait_list, cl_event *event)
{
    cl_int status = check_enqueue(queue, wait_count, wait_list);
    if (status) return status;
    if (!is(kernel, KERNEL)) return CL_INVALID_KERNEL;
    if ((cl_uint)__builtin_popcountll(kernel->arguments_set) != kernel->signature.argument_count)
        return CL_INVALID_KERNEL_ARGS;
    if (dimensions < 1 || dimensions > 3) return CL_INVALID_WORK_DIMENSION;
    for (cl_uint i = 0; global && local && i < dimensions; i++)
        if (!local[i] || global[i] % local[i]) return CL_INVALID_WORK_GROUP_SIZE;
    struct command launch = {.type = CL_COMMAND_NDRANGE_KERNEL};
    fault_on_launch(offset, &launch);
    return submit(queue, launch, false, wait_count, wait_list, event);
}

cl_int clEnqueueTask(cl_command_queue queue, cl_kernel kernel, cl_uint wait_count, const cl_event *wait_list,
                     cl_event *event)
{
    const size_t one = 1;
    return clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, wait_count, wait_list, event);
}
