/* Shared virtual memory: pointers into the middle of a block, and pointers stored inside one. */

/* Where there is no SVM, ordinary memory stands in so that the remaining calls are still made. */
static void *svm_block(cl_svm_mem_flags flags)
{
    void *block = clSVMAlloc(context, CL_MEM_READ_WRITE | flags, SIZE, 128);
    succeeded(block ? CL_SUCCESS : CL_OUT_OF_RESOURCES, "clSVMAlloc");
    return block;
}

static void CL_CALLBACK free_blocks(cl_command_queue from, cl_uint count, void *blocks[], void *user_data)
{
    (void)from;
    (void)user_data;
    for (cl_uint i = 0; i < count; i++) clSVMFree(context, blocks[i]);
    sem_post(&callback_ran);
}

static void use_coarse_svm(void)
{
    cl_int *first = svm_block(0), *second = svm_block(0);
    const cl_int minus_one = -1;
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, first, SIZE, NO_EVENTS));
    count_from(200, first, WORDS);
    OK(clEnqueueSVMUnmap(queue, first, NO_EVENTS));
    OK(clEnqueueSVMMemFill(queue, second, &minus_one, sizeof minus_one, SIZE, NO_EVENTS));
    OK(clEnqueueSVMMemcpy(queue, CL_FALSE, second + 32, first + 8, 4 * sizeof *first, NO_EVENTS));
    const void *moved[] = {first, second + 32};
    const size_t sizes[] = {0, 16 * sizeof *second};
    OK(clEnqueueSVMMigrateMem(queue, 2, moved, sizes, 0, NO_EVENTS));

    cl_kernel add = MADE(clCreateKernel(program, "add", &status));
    OK(clSetKernelArgSVMPointer(add, 0, second + 32));
    set_amount(add, 5000);
    run_once(add);
    cl_int out[WORDS] = {0};
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, out, second, SIZE, NO_EVENTS));
    VERIFY(out[31] == -1 && out[32] == 5208 && out[35] == 211 && out[36] == -1);
    OK(clReleaseKernel(add));

    OK(clEnqueueSVMFree(queue, 1, (void *[]){first}, NULL, NULL, NO_EVENTS));
    cl_event gate = MADE(clCreateUserEvent(context, &status));
    bool registered = OK(clEnqueueSVMFree(queue, 1, (void *[]){second}, free_blocks, NULL, 1, &gate, NULL));
    OK(clFlush(queue));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    await_callback(registered);
    OK(clReleaseEvent(gate));
}

struct node {
    struct node *next;
    cl_int value;
};

static void use_fine_svm(void)
{
    struct node *head = svm_block(CL_MEM_SVM_FINE_GRAIN_BUFFER);
    struct node *rest = svm_block(CL_MEM_SVM_FINE_GRAIN_BUFFER);
    memset(head, 0, SIZE);
    memset(rest, 0, SIZE);
    head[0] = (struct node){&rest[3], 1};
    rest[3] = (struct node){&head[2], 20};
    head[2] = (struct node){NULL, 300};

    cl_kernel sum_list = MADE(clCreateKernel(program, "sum_list", &status));
    OK(clSetKernelArgSVMPointer(sum_list, 0, head));
    OK(clSetKernelExecInfo(sum_list, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof rest, &rest));
    run_once(sum_list);
    VERIFY(head->value == 321);

    /* No call announces this store. The result is copied out so that a call shows it. */
    rest[3].value = 4000;
    run_once(sum_list);
    cl_int sum = 0;
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, &sum, &head->value, sizeof sum, NO_EVENTS));
    VERIFY(sum == 4621);

    OK(clReleaseKernel(sum_list));
    clSVMFree(context, head);
    clSVMFree(context, rest);
}
