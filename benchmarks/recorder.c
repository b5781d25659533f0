/* The measured loops of recorder.py. Each prints seconds of processor time, as JSON.
 *
 *     recorder calls COUNT [LOG]    clSetKernelArg; with LOG, its entry and result are logged with write(2)
 *     recorder maps COUNT BYTES     map, change one word, unmap; and memcpy of as many bytes
 *     recorder crowded KIND LIVE    rounds of work with maps, events, svm, threads or loans, while LIVE of them exist */
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void require(int holds)
{
    if (!holds) abort();
}

static long peak_kib(void)
{
    char line[256];
    long peak = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
    fclose(status);
    return peak;
}

static void calls(int count, const char *log_path)
{
    static const char entry[] = "{\"seq\":1,\"call\":\"clSetKernelArg\",\"args\":{\"kernel\":\"kernel1\","
                                "\"arg_index\":0,\"arg_size\":4,\"arg_value\":{\"size\":4,\"hex\":\"01000000\"}}}\n";
    static const char result[] = "{\"seq\":1,\"ret\":\"CL_SUCCESS\"}\n";
    const char *source = "kernel void k(int value) {}";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    require(!clBuildProgram(program, 1, &device, "", NULL, NULL));
    kernel = clCreateKernel(program, "k", NULL);
    int log = log_path ? open(log_path, O_WRONLY | O_CREAT | O_TRUNC, 0600) : -1;
    double start = seconds();
    for (int i = 0; i < count; i++) {
        /* The lines are ready-made, which favours the log. */
        if (log_path) require(write(log, entry, sizeof entry - 1) > 0);
        require(!clSetKernelArg(kernel, 0, sizeof i, &i));
        if (log_path) require(write(log, result, sizeof result - 1) > 0);
    }
    printf("{\"seconds\": %f, \"peak_kib\": %ld}\n", seconds() - start, peak_kib());
}

static void maps(int count, size_t size)
{
    int *data = malloc(size), *copy = malloc(size);
    size_t words = size / sizeof *data;
    for (size_t i = 0; i < words; i++) data[i] = copy[i] = rand();
    queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, data, NULL);
    double start = seconds();
    for (int i = 0; i < count; i++) {
        int *mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, size, 0, NULL, NULL, NULL);
        require(mapped != NULL);
        mapped[(size_t)rand() % words] = i;
        require(!clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
    }
    require(!clFinish(queue));
    double middle = seconds();
    void *(*volatile copy_bytes)(void *, const void *, size_t) = memcpy;
    for (int i = 0; i < count; i++) copy_bytes(copy, data, size);
    printf("{\"seconds\": %f, \"memcpy\": %f}\n", middle - start, seconds() - middle);
}

enum { ROUNDS = 30000, BLOCK = 128 };
static cl_mem shared;
static pthread_barrier_t arrived;

static void *call_and_stay(void *unused)
{
    clFlush(queue);
    pthread_barrier_wait(&arrived);
    pause();
    return unused;
}

static void *new_fine_block(void)
{
    return clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, BLOCK, 0);
}

static cl_mem new_loan(void *block) { return clCreateBuffer(context, CL_MEM_USE_HOST_PTR, BLOCK, block, NULL); }

static void *map(cl_mem buffer)
{
    return clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, BLOCK, 0, NULL, NULL, NULL);
}

static void add_one(const char *kind)
{
    pthread_t thread;
    cl_event event;
    if (!strcmp(kind, "maps")) require(map(clCreateBuffer(context, 0, BLOCK, NULL, NULL)) != NULL);
    else if (!strcmp(kind, "events")) require(!clEnqueueMarkerWithWaitList(queue, 0, NULL, &event));
    else if (!strcmp(kind, "svm")) require(new_fine_block() != NULL);
    else if (!strcmp(kind, "loans")) require(new_loan(calloc(1, BLOCK)) != NULL);
    else require(!pthread_create(&thread, NULL, call_and_stay, NULL)), pthread_barrier_wait(&arrived);
}

/* Makes, uses and ends one of everything. */
static void round_of_work(void)
{
    size_t one = 1;
    char answer[BLOCK];
    cl_event event;
    void *block = new_fine_block(), *lent = calloc(1, BLOCK);
    cl_mem loan = new_loan(lent);
    require(!clEnqueueUnmapMemObject(queue, shared, map(shared), 0, NULL, NULL));
    require(!clSetKernelArgSVMPointer(kernel, 0, block) && !clSetKernelArg(kernel, 1, sizeof loan, &loan));
    require(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, &event));
    require(!clEnqueueReadBuffer(queue, shared, CL_FALSE, 0, BLOCK, answer, 1, &event, NULL));
    require(!clFinish(queue) && !clReleaseEvent(event) && !clReleaseMemObject(loan));
    clSVMFree(context, block);
    free(lent);
}

static void crowded(const char *kind, int live)
{
    const char *source = "kernel void k(global int *a, global int *b) { *a = *b; }";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    require(!clBuildProgram(program, 1, &device, "", NULL, NULL));
    kernel = clCreateKernel(program, "k", NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    shared = clCreateBuffer(context, 0, BLOCK, NULL, NULL);
    pthread_barrier_init(&arrived, NULL, 2);
    while (live--) add_one(kind);
    round_of_work();
    double start = seconds();
    for (int i = 0; i < ROUNDS; i++) round_of_work();
    printf("{\"seconds\": %.9f}\n", (seconds() - start) / ROUNDS);
}

int main(int argc, char **argv)
{
    cl_platform_id platform;
    require(argc > 2 && !clGetPlatformIDs(1, &platform, NULL));
    require(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    if (!strcmp(argv[1], "calls")) calls(atoi(argv[2]), argv[3]);
    else if (!strcmp(argv[1], "crowded")) crowded(argv[2], atoi(argv[3]));
    else maps(atoi(argv[2]), (size_t)atol(argv[3]));
}
