/* The objects that all parts share, and the ways in which a call is checked. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include <CL/cl.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define NO_EVENTS 0, NULL, NULL

/* OK is for a call that returns its status, MADE for one that is given &status, and VERIFY for data. */
#define OK(call) succeeded(call, #call)
#define MADE(call) made(call, #call)
#define VERIFY(condition) verify(condition, #condition)
/* For an optional feature that PoCL 3.1 lacks: any status will do. */
#define OPTIONAL(call) ((void)(call))

enum { WORDS = 64, SIZE = WORDS * sizeof(cl_int) };

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_int status;

static bool simulated;
static bool results_known; /* false once, in this part, a call has failed or a kernel has not really run */
static int failures;
static sem_t callback_ran;

static const char *kernels_source =
    "kernel void add(global int *data, int amount, local int *scratch) {\n"
    "  scratch[get_local_id(0)] = amount;\n"
    "  data[get_global_id(0)] += scratch[get_local_id(0)];\n"
    "}\n"
    "kernel void pick(read_only image2d_t image, sampler_t sampler, global uint *out) {\n"
    "  out[0] = read_imageui(image, sampler, (int2)(2, 1)).x;\n"
    "}\n"
    "struct node { global struct node *next; int value; };\n"
    "kernel void sum_list(global struct node *head) {\n"
    "  for (global struct node *n = head->next; n; n = n->next) head->value += n->value;\n"
    "}\n";

static bool succeeded(cl_int result, const char *call)
{
    if (result == CL_SUCCESS) return true;
    results_known = false;
    if (simulated) return false;
    fprintf(stderr, "error %d from %s\n", result, call);
    exit(EXIT_FAILURE);
}

static void *made(void *result, const char *call)
{
    succeeded(status, call);
    return result;
}

static void verify(bool holds, const char *condition)
{
    if (holds || !results_known) return;
    fprintf(stderr, "wrong result: %s\n", condition);
    failures++;
}

static void count_from(cl_int first, cl_int *words, size_t count)
{
    for (size_t i = 0; i < count; i++) words[i] = first + i;
}

/* Word i of the buffer holds first + i. */
static cl_mem counting_buffer(cl_int first)
{
    cl_int words[WORDS];
    count_from(first, words, WORDS);
    return MADE(clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, SIZE, words, &status));
}

static cl_int word_at(cl_mem buffer, size_t index)
{
    cl_int word = 0;
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, index * sizeof word, sizeof word, &word, NO_EVENTS));
    return word;
}

static void run_once(cl_kernel kernel)
{
    OK(clEnqueueTask(queue, kernel, NO_EVENTS));
    OK(clFinish(queue));
    if (simulated) results_known = false;
}

/* Sets the arguments of "add" other than its data. */
static void set_amount(cl_kernel add, cl_int amount)
{
    OK(clSetKernelArg(add, 1, sizeof amount, &amount));
    OK(clSetKernelArg(add, 2, SIZE, NULL));
}

/* The main thread makes no call until the callback has made its own, which keeps their order fixed. */
static void await_callback(bool registered)
{
    while (registered && sem_wait(&callback_ran)) continue;
}
