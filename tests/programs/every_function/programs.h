/* Programs from every kind of origin, and their kernels. */

static void use_kernels(void)
{
    cl_kernel add = MADE(clCreateKernel(program, "add", &status));
    char name[32] = "";
    cl_uint count = 0;
    size_t size, local = 8;
    OK(clGetKernelInfo(add, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL));
    VERIFY(count == 3);
    OK(clGetKernelArgInfo(add, 1, CL_KERNEL_ARG_NAME, sizeof name, name, NULL));
    VERIFY(!strcmp(name, "amount"));
    OK(clGetKernelWorkGroupInfo(add, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof size, &size, NULL));
    OPTIONAL(clGetKernelSubGroupInfo(add, device, CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE, sizeof local, &local,
                                     sizeof size, &size, NULL));

    cl_mem buffer = counting_buffer(0);
    OK(clSetKernelArg(add, 0, sizeof buffer, &buffer));
    set_amount(add, 1000);
    const size_t offset = 16, global = 32;
    OK(clEnqueueNDRangeKernel(queue, add, 1, &offset, &global, &local, NO_EVENTS));

    /* A clone inherits the arguments. */
    cl_kernel clone = MADE(clCloneKernel(add, &status));
    run_once(clone);
    VERIFY(word_at(buffer, 0) == 1000);
    VERIFY(word_at(buffer, 15) == 15);
    VERIFY(word_at(buffer, 47) == 1047);

    OK(clReleaseKernel(clone));
    OK(clRetainKernel(add));
    OK(clReleaseKernel(add));
    OK(clReleaseKernel(add));
    OK(clReleaseMemObject(buffer));
}

/* Runs the only kernel of a program on a buffer that starts with 20, and returns what it leaves there. */
static cl_int result_of(cl_program built)
{
    cl_kernel kernel = NULL;
    cl_uint count = 0;
    OK(clCreateKernelsInProgram(built, 1, &kernel, &count));
    VERIFY(count == 1);
    cl_mem buffer = counting_buffer(20);
    OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    run_once(kernel);
    cl_int result = word_at(buffer, 0);
    OK(clReleaseKernel(kernel));
    OK(clReleaseMemObject(buffer));
    return result;
}

static void CL_CALLBACK on_built(cl_program built, void *user_data)
{
    (void)user_data;
    cl_build_status state = CL_BUILD_NONE;
    OK(clGetProgramBuildInfo(built, device, CL_PROGRAM_BUILD_STATUS, sizeof state, &state, NULL));
    VERIFY(state == CL_BUILD_SUCCESS);
    sem_post(&callback_ran);
}

static void use_binary(void)
{
    /* The first piece is cut short by its length; the second ends at its zero byte. */
    const char *pieces[] = {"kernel void scale(global int *x) not this", "{ x[0] *= FACTOR; }\n"};
    const size_t lengths[] = {strlen(pieces[0]) - strlen("not this"), 0};
    cl_program original = MADE(clCreateProgramWithSource(context, 2, pieces, lengths, &status));
    await_callback(OK(clBuildProgram(original, 0, NULL, "-DFACTOR=3", on_built, NULL)));

    size_t size = 0;
    OK(clGetProgramInfo(original, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *binary = malloc(size);
    OK(clGetProgramInfo(original, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    const unsigned char *saved = binary;
    cl_int accepted = CL_INVALID_BINARY;
    cl_program loaded =
        MADE(clCreateProgramWithBinary(context, 1, &device, &size, &saved, &accepted, &status));
    VERIFY(accepted == CL_SUCCESS);
    OK(clBuildProgram(loaded, 1, &device, "-DFACTOR=3", NULL, NULL));
    VERIFY(result_of(loaded) == 60);

    free(binary);
    OK(clRetainProgram(loaded));
    OK(clReleaseProgram(loaded));
    OK(clReleaseProgram(loaded));
    OK(clReleaseProgram(original));
}

static void use_linking(void)
{
    const char *header_name = "step.h", *header_source = "#define STEP 5\nint advance(int x);\n";
    const char *sources[] = {
        "#include \"step.h\"\nint advance(int x) { return x + STEP; }\n",
        "#include \"step.h\"\nkernel void twice(global int *x) { x[0] = advance(advance(x[0])); }\n",
    };
    cl_program header = MADE(clCreateProgramWithSource(context, 1, &header_source, NULL, &status));
    cl_program units[2];
    for (int i = 0; i < 2; i++) {
        units[i] = MADE(clCreateProgramWithSource(context, 1, &sources[i], NULL, &status));
        OK(clCompileProgram(units[i], 1, &device, "", 1, &header, &header_name, NULL, NULL));
    }
    cl_program linked = MADE(clLinkProgram(context, 1, &device, "", 2, units, NULL, NULL, &status));
    VERIFY(result_of(linked) == 30);
    OK(clReleaseProgram(linked));
    for (int i = 0; i < 2; i++) OK(clReleaseProgram(units[i]));
    OK(clReleaseProgram(header));
}

static void CL_CALLBACK on_program_released(cl_program released, void *user_data)
{
    (void)released;
    (void)user_data;
}

static void use_other_programs(void)
{
    char names[4096] = "";
    OK(clGetDeviceInfo(device, CL_DEVICE_BUILT_IN_KERNELS, sizeof names, names, NULL));
    names[strcspn(names, ";")] = '\0';
    cl_program built_in = clCreateProgramWithBuiltInKernels(context, 1, &device, names, &status);
    if (names[0] && OK(status)) OK(clReleaseProgram(built_in));

    /* A SPIR-V module with no functions: header, capabilities Addresses, Linkage and Kernel, memory model. */
    const cl_uint module[] = {0x07230203, 0x10000, 0, 1, 0,
                              0x20011, 4, 0x20011, 5, 0x20011, 6, 0x3000e, 2, 2};
    const cl_int constant = 9;
    cl_program from_il = clCreateProgramWithIL(context, module, sizeof module, &status);
    OPTIONAL(clSetProgramSpecializationConstant(from_il ? from_il : program, 0, sizeof constant, &constant));
    if (from_il) OK(clReleaseProgram(from_il));
    OPTIONAL(clSetProgramReleaseCallback(program, on_program_released, NULL));
}

struct native_arguments {
    void *words; /* a buffer when enqueued; the driver turns it into that buffer's memory */
    cl_long amount;
};

static void CL_CALLBACK add_natively(void *block)
{
    struct native_arguments *arguments = block;
    *(cl_int *)arguments->words += arguments->amount;
}

static void use_native_kernel(void)
{
    cl_mem buffer = counting_buffer(1);
    struct native_arguments arguments = {buffer, 10};
    const void *place = &arguments.words;
    OK(clEnqueueNativeKernel(queue, add_natively, &arguments, sizeof arguments, 1, &buffer, &place,
                             NO_EVENTS));
    VERIFY(word_at(buffer, 0) == 11);
    OK(clReleaseMemObject(buffer));
}
