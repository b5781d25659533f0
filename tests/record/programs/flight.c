/* Long runs, for a trace of 1M. All are valid programs. */
#include "scenario.h"

#include <semaphore.h>

#define OK(call) REQUIRE((call) == CL_SUCCESS)
enum { WORDS = 1024, BYTES = WORDS * sizeof(int), MANY = 20000, SLOTS = 8 };
static const size_t one = 1;
static char **arguments;

/* More than the trace can hold. */
static void idle(void)
{
    cl_uint count;
    for (int i = 0; i < MANY; i++) clGetPlatformIDs(0, NULL, &count);
}

static void *numbers(unsigned *seed, void *to, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(int); i++) ((int *)to)[i] = rand_r(seed) % 1000;
    return to;
}

static cl_mem filled_buffer(unsigned seed)
{
    int data[WORDS];
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, numbers(&seed, data, BYTES), NULL);
}

static void launch(cl_command_queue on, cl_kernel which, cl_event after, cl_event *done)
{
    OK(clEnqueueNDRangeKernel(on, which, 1, NULL, &one, NULL, after != NULL, after ? &after : NULL, done));
}

static void upload_frames(size_t bytes, int count)
{
    unsigned seed = 1;
    cl_mem buffer = new_buffer(bytes);
    int *frame = malloc(bytes);
    while (count--) OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, bytes, numbers(&seed, frame, bytes), NO_EVENTS));
    word_at(buffer, 5);
}

/* All that it reads at the end, the host gave it at the start. */
static void old_contents(void)
{
    unsigned seed = 7;
    int data[WORDS], pattern = 42;
    create_adder();
    cl_mem created = filled_buffer(1), written = new_buffer(BYTES), mapped = new_buffer(BYTES);
    cl_mem parent = filled_buffer(2), filled = new_buffer(BYTES);
    cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){1024, 64}, NULL);
    OK(clReleaseMemObject(parent));
    for (int i = 0; i < 3; i++) {
        OK(clEnqueueWriteBuffer(queue, written, CL_TRUE, 0, BYTES, numbers(&seed, data, BYTES), NO_EVENTS));
        int *map = clEnqueueMapBuffer(queue, mapped, CL_TRUE, CL_MAP_WRITE, 0, BYTES, NO_EVENTS, NULL);
        numbers(&seed, map, i ? 8 : BYTES);
        OK(clEnqueueUnmapMemObject(queue, mapped, map, NO_EVENTS));
    }
    OK(clEnqueueFillBuffer(queue, filled, &pattern, sizeof pattern, 0, BYTES, NO_EVENTS));
    int *coarse = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, coarse, BYTES, NO_EVENTS));
    numbers(&seed, coarse, BYTES);
    OK(clEnqueueSVMUnmap(queue, coarse, NO_EVENTS));
    OK(clSetKernelArg(kernel, 0, sizeof part, &part));
    cl_kernel clone = clCloneKernel(kernel, NULL);
    OK(clSetKernelArg(kernel, 0, sizeof created, &created));
    OK(clReleaseProgram(program));
    for (int i = 0; i < 20; i++) OK(clRetainMemObject(created));
    idle();
    upload_frames(128 << 10, 30);
    launch(queue, kernel, NULL, NULL);
    launch(queue, clone, NULL, NULL);
    for (int i = 0; i < 20; i++) OK(clReleaseMemObject(created));
    cl_mem all[] = {created, written, mapped, part, filled};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) word_at(all[i], 1), word_at(all[i], 9);
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, data, coarse, BYTES, NO_EVENTS));
}

static cl_event held;

static void *wait_until_set(void *unused)
{
    OK(clWaitForEvents(1, &held));
    return unused;
}

static void CL_CALLBACK release_buffer(cl_event event, cl_int status, void *buffer)
{
    (void)event, (void)status;
    OK(clReleaseMemObject(buffer));
}

/* A launch, a callback and a thread wait all the while for a user event. */
static void held_back(void)
{
    create_adder();
    cl_mem buffer = filled_buffer(1), other = filled_buffer(2);
    cl_event gate = clCreateUserEvent(context, NULL), first;
    cl_command_queue free_queue = clCreateCommandQueue(context, device, 0, NULL);
    OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    launch(queue, kernel, gate, &first);
    launch(queue, kernel, NULL, &held);
    OK(clSetKernelArg(kernel, 0, sizeof other, &other));
    OK(clSetEventCallback(first, CL_COMPLETE, release_buffer, other));
    OK(clReleaseEvent(first));
    pthread_t waiter;
    pthread_create(&waiter, NULL, wait_until_set, NULL);
    usleep(50000);
    idle();
    launch(free_queue, kernel, NULL, NULL);
    OK(clFinish(free_queue));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    pthread_join(waiter, NULL);
    word_at(buffer, 1);
}

/* What is live outgrows the trace, and all of it is used again at the end. */
static void leaks(void)
{
    static cl_event events[MANY];
    static void *maps[MANY];
    create_adder();
    cl_mem table = filled_buffer(1), buffer = filled_buffer(2), mapped = filled_buffer(3);
    OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    for (int i = 0; i < MANY; i++) {
        launch(queue, kernel, i ? events[i - 1] : NULL, &events[i]);
        OK(clRetainContext(context));
        if (i % 10 == 0) maps[i] = clEnqueueMapBuffer(queue, mapped, CL_TRUE, CL_MAP_READ, i / 10, 4, NO_EVENTS, NULL);
    }
    for (int i = 0; i < MANY; i += 100) {
        OK(clEnqueueUnmapMemObject(queue, mapped, maps[i], 1, &events[i], NULL));
        OK(clWaitForEvents(1, &events[i]));
        OK(clReleaseEvent(events[i]));
        OK(clReleaseContext(context));
    }
    word_at(table, 3);
}

static void frames(void) { upload_frames(100 << 10, 60); }

static void huge_frames(void) { upload_frames(3 << 20, 3); }

static void huge_source(void)
{
    char *source = memset(calloc(2 << 20, 1), ' ', (2 << 20) - 1);
    clCreateProgramWithSource(context, 1, (const char **)&source, NULL, NULL);
    puts("finished");
}

static void stale_handle(void)
{
    cl_mem buffer = filled_buffer(1);
    OK(clReleaseMemObject(buffer));
    idle();
    /* The recorder knows this by its address alone, and the driver refuses the call before it looks. */
    REQUIRE(clSetKernelArg(NULL, 0, sizeof buffer, &buffer) != CL_SUCCESS);
}

/* The kernel is sound only with the offset that an early kernel wrote. */
static void computed_offset(void)
{
    build_program("kernel void set(global long *at) { *at = 1L << 40; }"
                  "kernel void use(global long *at) { at[(1L << 40) - *at] = 1L << 40; }");
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 8, &(cl_long){0}, NULL);
    for (int i = 0; i < 2; i++) {
        create_kernel(i ? "use" : "set");
        OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        launch(queue, kernel, NULL, NULL);
        OK(clFinish(queue));
        if (!i) idle();
    }
}

static void CL_CALLBACK post(cl_event event, cl_int status, void *semaphore)
{
    (void)status;
    OK(clReleaseEvent(event));
    sem_post(semaphore);
}

struct worker {
    unsigned seed;
    cl_command_queue queue;
    cl_kernel kernel;
    cl_event last;
    cl_mem buffers[SLOTS];
    int *maps[SLOTS], *svm;
};

static void act(struct worker *w)
{
    int slot = rand_r(&w->seed) % SLOTS, data[WORDS], **map = &w->maps[slot];
    cl_mem *buffer = &w->buffers[slot], old = *buffer;
    cl_event event, gate;
    sem_t called;
    if (*map) {
        numbers(&w->seed, *map, 64);
        OK(clEnqueueUnmapMemObject(w->queue, old, *map, NO_EVENTS));
        *map = NULL;
        return;
    }
    switch (old ? rand_r(&w->seed) % 9 : 0) {
    case 0:
        *buffer = filled_buffer(w->seed);
        if (old) OK(clReleaseMemObject(old));
        break;
    case 1: {
        cl_mem parent = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, numbers(&w->seed, data, BYTES), NULL);
        *buffer = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, BYTES}, NULL);
        OK(clReleaseMemObject(parent));
        OK(clReleaseMemObject(old));
        break;
    }
    case 2: OK(clEnqueueWriteBuffer(w->queue, old, CL_TRUE, 0, 512, numbers(&w->seed, data, 512), NO_EVENTS)); break;
    case 3: *map = clEnqueueMapBuffer(w->queue, old, CL_TRUE, CL_MAP_WRITE, 0, 64, NO_EVENTS, NULL); break;
    case 4:
        OK(clSetKernelArg(w->kernel, 0, sizeof old, &old));
        launch(w->queue, w->kernel, w->last, &event);
        if (w->last) OK(clReleaseEvent(w->last));
        w->last = event;
        break;
    case 5:
        gate = clCreateUserEvent(context, NULL);
        OK(clRetainMemObject(old));
        OK(clEnqueueReadBuffer(w->queue, old, CL_FALSE, 0, 64, data, 1, &gate, NULL));
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
        OK(clFinish(w->queue));
        OK(clReleaseEvent(gate));
        OK(clReleaseMemObject(old));
        break;
    case 6:
        sem_init(&called, 0, 0);
        OK(clEnqueueMarkerWithWaitList(w->queue, 0, NULL, &event));
        OK(clFinish(w->queue));
        OK(clSetEventCallback(event, CL_COMPLETE, post, &called));
        sem_wait(&called);
        break;
    case 7:
        OK(clFinish(w->queue));
        if (w->svm) clSVMFree(context, w->svm);
        if (!(w->svm = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0))) break;
        OK(clEnqueueSVMMap(w->queue, CL_TRUE, CL_MAP_WRITE, w->svm, BYTES, NO_EVENTS));
        numbers(&w->seed, w->svm, BYTES);
        OK(clEnqueueSVMUnmap(w->queue, w->svm, NO_EVENTS));
        break;
    default:
        if (w->svm) OK(clSetKernelArgSVMPointer(w->kernel, 0, w->svm));
        if (w->svm) launch(w->queue, w->kernel, NULL, NULL);
    }
}

static void *work(void *seed)
{
    struct worker worker = {.seed = (unsigned)(size_t)seed};
    worker.queue = clCreateCommandQueue(context, device, 0, NULL);
    worker.kernel = clCreateKernel(program, "add", NULL);
    for (;;) act(&worker);
    return NULL;
}

/* endless SEED: two threads do a bit of everything. It says when it has started. */
static void endless(void)
{
    size_t seed = (size_t)atoi(arguments[2]);
    pthread_t other;
    create_adder();
    cl_mem buffer = filled_buffer(0);
    OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    launch(queue, kernel, NULL, NULL);
    OK(clFinish(queue));
    puts("started");
    fflush(stdout);
    pthread_create(&other, NULL, work, (void *)(2 * seed));
    work((void *)(2 * seed + 1));
}

int main(int argc, char **argv)
{
    arguments = argv;
    open_queue();
    SCENARIO(old_contents);
    SCENARIO(held_back);
    SCENARIO(leaks);
    SCENARIO(frames);
    SCENARIO(huge_frames);
    SCENARIO(huge_source);
    SCENARIO(stale_handle);
    SCENARIO(computed_offset);
    SCENARIO(endless);
    return 2;
}
