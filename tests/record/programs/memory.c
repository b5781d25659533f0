/* Ways of getting bytes to the device. Each scenario reads them back, so that a replay can be compared. */
#include "scenario.h"

enum { WORDS = 1 << 18, SIZE = WORDS * sizeof(int) };

static int *random_words(int *words)
{
    for (int i = 0; i < WORDS; i++) words[i] = rand() % 1000;
    return words;
}

static int *map(cl_mem buffer, cl_map_flags flags)
{
    return clEnqueueMapBuffer(queue, buffer, CL_TRUE, flags, 0, SIZE, NO_EVENTS, NULL);
}

static void read_all(cl_mem buffer)
{
    static int words[WORDS];
    REQUIRE(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, SIZE, words, NO_EVENTS));
}

static void add_in(cl_mem buffer)
{
    if (buffer) clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    REQUIRE(!clEnqueueTask(queue, kernel, NO_EVENTS) && !clFinish(queue));
}

static cl_mem random_buffer(void)
{
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, SIZE, random_words(malloc(SIZE)), NULL);
}

static void remapped(void)
{
    cl_mem buffer = random_buffer();
    for (int i = 0; i < 50; i++) {
        int *words = map(buffer, CL_MAP_WRITE);
        words[i * 1001] = -i;
        clEnqueueUnmapMemObject(queue, buffer, words, NO_EVENTS);
    }
    read_all(buffer);
}

/* The host puts back the very value that it stored before the kernel ran. */
static void remapped_after_kernel(void)
{
    create_adder();
    cl_mem buffer = random_buffer();
    for (int i = 0; i < 3; i++) {
        int *words = map(buffer, CL_MAP_READ | CL_MAP_WRITE);
        words[0] = words[1] = 5;
        clEnqueueUnmapMemObject(queue, buffer, words, NO_EVENTS);
        add_in(buffer);
    }
    REQUIRE(word_at(buffer, 1) == 10);
}

static void map_as_source(void)
{
    cl_mem from = random_buffer(), to = new_buffer(SIZE);
    int *words = map(from, CL_MAP_READ);
    clEnqueueWriteBuffer(queue, to, CL_TRUE, 0, SIZE, words, NO_EVENTS);
    clEnqueueUnmapMemObject(queue, from, words, NO_EVENTS);
    read_all(to);
}

static void staging_buffer(void)
{
    cl_mem to = new_buffer(SIZE);
    int *words = map(clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, SIZE, NULL, NULL), CL_MAP_WRITE);
    for (int i = 0; i < 2; i++) {
        clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, SIZE, random_words(words), NO_EVENTS);
        read_all(to);
    }
}

static void never_unmapped(void)
{
    create_adder();
    cl_mem buffer = random_buffer();
    int *words = map(buffer, CL_MAP_WRITE);
    words[0] = words[1] = 21;
    add_in(buffer);
    REQUIRE(word_at(buffer, 1) == 42);
}

static void chained_transfers(void)
{
    static int words[WORDS];
    cl_mem from = random_buffer(), to = new_buffer(SIZE);
    clEnqueueReadBuffer(queue, from, CL_FALSE, 0, SIZE, words, NO_EVENTS);
    clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, SIZE, words, NO_EVENTS);
    clFinish(queue);
    read_all(to);
}

static void host_pointer(void)
{
    create_adder();
    int *words = random_words((int *)((char *)aligned_alloc(4096, SIZE + 4096) + 128));
    cl_mem buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, SIZE, words, NULL);
    for (int i = 0; i < 3; i++) {
        words[0] = words[1] = 21;
        add_in(buffer);
    }
    REQUIRE(word_at(buffer, 1) == 42);
}

static void fine_svm(void)
{
    create_adder();
    int *words = clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, SIZE, 0), sum;
    clSetKernelArgSVMPointer(kernel, 0, random_words(words) + 100);
    for (int i = 0; i < 3; i++) {
        words[100] = words[101] = 21;
        add_in(NULL);
    }
    clEnqueueSVMMemcpy(queue, CL_TRUE, &sum, words + 101, sizeof sum, NO_EVENTS);
    REQUIRE(sum == 42);
}

/* The driver refuses each call without looking at the memory. */
static void bad_pointers(void)
{
    char *pages = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *closed = pages + 4096;
    mprotect(pages, 4096, PROT_READ | PROT_WRITE);
    memset(pages, 1, 4096);
    clEnqueueWriteBuffer(queue, NULL, CL_TRUE, 0, SIZE, pages + 96, NO_EVENTS);
    clEnqueueWriteBuffer(queue, NULL, CL_TRUE, 0, SIZE, closed, NO_EVENTS);
    clSetKernelArg(NULL, 0, 8, closed);
    clCreateKernel(NULL, pages, NULL);
    clCreateProgramWithSource(NULL, 1, (const char **)closed, NULL, NULL);
    clEnqueueNDRangeKernel(NULL, NULL, 1, NULL, (size_t *)closed, NULL, 1, (cl_event *)closed, NULL);
}

/* The commands wait for an event that is never set, so the driver does not touch what is gone. */
static void lost_memory(void)
{
    cl_event gate = clCreateUserEvent(context, NULL);
    char *blocks[] = {malloc(4096), malloc(SIZE), malloc(4096), malloc(4096)};
    char *pages = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *lent[] = {blocks[0], blocks[1] + 64, pages, pages + 4096, blocks[2]};
    cl_mem buffers[5], plain = new_buffer(4096);
    for (int i = 0; i < 5; i++)
        buffers[i] = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 4096, lent[i], NULL);
    free(blocks[0]);
    free(blocks[1]);
    munmap(pages, 4096);
    mprotect(pages + 4096, 4096, PROT_NONE);
    for (int i = 0; i < 5; i++) clEnqueueCopyBuffer(queue, plain, buffers[i], 0, 0, 4096, 1, &gate, NULL);
    clReleaseMemObject(buffers[4]);
    free(blocks[2]);
    clEnqueueWriteBuffer(queue, plain, CL_FALSE, 0, 4096, blocks[3], NO_EVENTS);
    free(blocks[3]);
    clEnqueueReadBuffer(queue, plain, CL_FALSE, 0, 4096, pages + 2 * 4096, NO_EVENTS);
    munmap(pages + 2 * 4096, 4096);
    _exit(0);
}

static void CL_CALLBACK free_block(cl_mem buffer, void *block)
{
    (void)buffer;
    free(block);
}

static void freed_in_time(void)
{
    for (int round = 0; round < 4; round++) {
        int *block = calloc(1, 4096), *source = calloc(1, 4096);
        cl_mem buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 4096, block, NULL);
        if (round % 2) clSetMemObjectDestructorCallback(buffer, free_block, block);
        clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4096, source, NO_EVENTS);
        clFinish(queue);
        free(source);
        if (round % 2 == 0) free(block);
        clReleaseMemObject(buffer);
    }
}

static void unterminated_list(void)
{
    char *pages = mmap(NULL, 2 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cl_queue_properties *list = (cl_queue_properties *)(pages + 4096) - 2;
    mprotect(pages + 4096, 4096, PROT_NONE);
    list[0] = CL_QUEUE_PROPERTIES;
    clCreateCommandQueueWithProperties(NULL, device, list, NULL);
}

static void profiling_poll(void)
{
    cl_command_queue timed = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    cl_mem buffer = new_buffer(SIZE);
    cl_event filled;
    cl_ulong end;
    for (int i = 1; i <= 50; i++) clEnqueueFillBuffer(timed, buffer, &i, sizeof i, 0, SIZE, 0, NULL, &filled);
    clFlush(timed);
    while (clGetEventProfilingInfo(filled, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL)) usleep(1000);
    REQUIRE(word_at(buffer, 0) == 50);
}

static void includes(void)
{
    const char *parts[] = {"#inc", "lude \"outer.h\"\n#include \"embedded.h\"\n",
                           "kernel void set(global int *data) { data[0] = INNER + EMBEDDED; }"};
    const char *header_source = "#include <beside.h>\n", *name = "embedded.h";
    cl_program header = clCreateProgramWithSource(context, 1, &header_source, NULL, NULL);
    cl_program object = clCreateProgramWithSource(context, 3, parts, NULL, NULL);
    REQUIRE(!clCompileProgram(object, 1, &device, "-I headers", 1, &header, &name, NULL, NULL));
    program = clLinkProgram(context, 1, &device, "", 1, &object, NULL, NULL, NULL);
    create_kernel("set");
    cl_mem buffer = new_buffer(4);
    add_in(buffer);
    REQUIRE(word_at(buffer, 0) == 42);
}

int main(int argc, char **argv)
{
    open_queue();
    SCENARIO(remapped);
    SCENARIO(remapped_after_kernel);
    SCENARIO(map_as_source);
    SCENARIO(staging_buffer);
    SCENARIO(never_unmapped);
    SCENARIO(chained_transfers);
    SCENARIO(host_pointer);
    SCENARIO(fine_svm);
    SCENARIO(bad_pointers);
    SCENARIO(lost_memory);
    SCENARIO(freed_in_time);
    SCENARIO(unterminated_list);
    SCENARIO(profiling_poll);
    SCENARIO(includes);
    return 2;
}
