/* Buffers, and the ways in which host memory reaches them. */

static void use_transfers(void)
{
    const cl_mem_properties none[] = {0};
    cl_mem first = MADE(clCreateBufferWithProperties(context, none, CL_MEM_READ_WRITE, SIZE, NULL, &status));
    cl_mem second = MADE(clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, SIZE, NULL, &status));
    cl_int in[WORDS], out[WORDS], pattern[2] = {-1, -2};
    count_from(100, in, WORDS);

    /* Nothing blocks, so `out` is only written after the call that names it has returned. */
    OK(clEnqueueWriteBuffer(queue, first, CL_FALSE, 0, SIZE, in, NO_EVENTS));
    OK(clEnqueueFillBuffer(queue, second, pattern, sizeof pattern, 0, SIZE, NO_EVENTS));
    OK(clEnqueueCopyBuffer(queue, first, second, 4 * sizeof *in, 8 * sizeof *in, 2 * sizeof *in, NO_EVENTS));
    OK(clEnqueueReadBuffer(queue, second, CL_FALSE, 0, SIZE, out, NO_EVENTS));
    OK(clFlush(queue));
    OK(clFinish(queue));
    VERIFY(out[7] == -2 && out[8] == 104 && out[9] == 105 && out[10] == -1);

    const cl_mem both[] = {first, second};
    OK(clEnqueueMigrateMemObjects(queue, 2, both, CL_MIGRATE_MEM_OBJECT_HOST, NO_EVENTS));
    VERIFY(word_at(first, 63) == 163);
    OK(clRetainMemObject(first));
    OK(clReleaseMemObject(first));
    OK(clReleaseMemObject(first));
    OK(clReleaseMemObject(second));
}

/* A 2 x 2 x 2 block of words travels between layouts that all differ. */
static void use_rectangles(void)
{
    const size_t word = sizeof(cl_int), row = 4 * word, slice = 4 * row;
    const size_t zero[3] = {0, 0, 0}, inner[3] = {word, 1, 1}, region[3] = {2 * word, 2, 2};
    cl_int in[3][3][5], out[3][4][3] = {0};
    count_from(1000, (cl_int *)in, sizeof in / word);
    cl_mem first = counting_buffer(0), second = counting_buffer(0);

    OK(clEnqueueWriteBufferRect(queue, first, CL_FALSE, inner, inner, region, row, slice, sizeof in[0][0],
                                sizeof in[0], in, NO_EVENTS));
    OK(clEnqueueCopyBufferRect(queue, first, second, inner, zero, region, row, slice, 2 * row, 2 * slice,
                               NO_EVENTS));
    OK(clEnqueueReadBufferRect(queue, second, CL_TRUE, zero, inner, region, 2 * row, 2 * slice,
                               sizeof out[0][0], sizeof out[0], out, NO_EVENTS));
    VERIFY(out[1][1][1] == in[1][1][1] && out[2][2][2] == in[2][2][2] && out[1][2][0] == 0);
    OK(clReleaseMemObject(first));
    OK(clReleaseMemObject(second));
}

static cl_int *map_words(cl_mem buffer, cl_bool blocking, cl_map_flags flags, size_t first, size_t count)
{
    size_t offset = first * sizeof(cl_int), size = count * sizeof(cl_int);
    return MADE(clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, size, NO_EVENTS, &status));
}

static void use_maps(void)
{
    cl_mem buffer = counting_buffer(0);
    cl_int *middle = map_words(buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 16, 16);
    cl_int *end = map_words(buffer, CL_FALSE, CL_MAP_WRITE_INVALIDATE_REGION, 48, 16);
    OK(clFinish(queue));
    if (middle) middle[3] *= 10;
    if (end) count_from(700, end, 16);
    OK(clEnqueueUnmapMemObject(queue, buffer, middle, NO_EVENTS));
    OK(clEnqueueUnmapMemObject(queue, buffer, end, NO_EVENTS));
    VERIFY(word_at(buffer, 19) == 190);
    VERIFY(word_at(buffer, 50) == 702);
    OK(clReleaseMemObject(buffer));
}

static void use_host_memory(void)
{
    static _Alignas(4096) cl_int host[WORDS];
    count_from(300, host, WORDS);
    cl_mem buffer = MADE(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, SIZE, host, &status));
    cl_int *mapped = map_words(buffer, CL_TRUE, CL_MAP_WRITE, 0, WORDS);
    VERIFY(mapped == host);
    host[5] = -5;
    OK(clEnqueueUnmapMemObject(queue, buffer, mapped, NO_EVENTS));
    VERIFY(word_at(buffer, 5) == -5);
    VERIFY(word_at(buffer, 6) == 306);
    OK(clReleaseMemObject(buffer));
}

static void use_sub_buffer(void)
{
    cl_uint alignment_bits = 0;
    OK(clGetDeviceInfo(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof alignment_bits, &alignment_bits, NULL));
    const cl_buffer_region region = {alignment_bits / 8, SIZE};
    const cl_int seven = 7;
    cl_mem parent = MADE(clCreateBuffer(context, CL_MEM_READ_WRITE, region.origin + SIZE, NULL, &status));
    OK(clEnqueueFillBuffer(queue, parent, &seven, sizeof seven, 0, region.origin + SIZE, NO_EVENTS));
    cl_mem child = MADE(clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status));
    cl_mem owner = NULL;
    OK(clGetMemObjectInfo(child, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof owner, &owner, NULL));
    VERIFY(owner == parent);
    VERIFY(word_at(child, 1) == 7);
    OK(clReleaseMemObject(child));
    OK(clReleaseMemObject(parent));
}

static void use_pipe(void)
{
    cl_mem pipe = clCreatePipe(context, CL_MEM_READ_WRITE, sizeof(cl_int), 16, NULL, &status);
    /* Where there are no pipes a buffer stands in: a loader would not pass a null handle on. */
    if (!pipe) pipe = counting_buffer(0);
    cl_uint packet_size;
    OPTIONAL(clGetPipeInfo(pipe, CL_PIPE_PACKET_SIZE, sizeof packet_size, &packet_size, NULL));
    OK(clReleaseMemObject(pipe));
}
