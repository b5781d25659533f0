/* host FILE OPTIONS LAUNCH...: builds the source in FILE, and prints "NAME RESULT" for each launch.
 *
 * A launch is NAME:LOCAL_SIZE[:RESULT]; a local size of 0 is left to the driver. RESULT is the whole of `out`
 * in hexadecimal, or "-" for a kernel that the program lacks. If a launch gives another result than its own,
 * the exit code is 1, as for an application that fails its test.
 *
 * Kernels run on 64 work-items and take (f, n, out): 256 inexact floats between 0.1 and 4, 256 random ints
 * and 192 words of zero. Some also take an image to read and one to write, of 8 by 8 RGBA bytes; what they
 * write there becomes the first 64 words of the result. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ITEMS = 64, INPUTS = 256, WORDS = 3 * ITEMS, SIDE = 8, BUFFERS = 3, CANNOT_RUN = 2 };

static cl_context context;
static cl_command_queue queue;
static cl_float floats[INPUTS];
static cl_uint integers[INPUTS];

static void check(cl_int status, const char *what)
{
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "%s: error %d\n", what, status);
    exit(CANNOT_RUN);
}

static cl_mem pass(cl_kernel kernel, cl_uint index, cl_mem memory)
{
    check(clSetKernelArg(kernel, index, sizeof memory, &memory), "clSetKernelArg");
    return memory;
}

static cl_mem create_buffer(void *data, size_t size)
{
    return clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, size, data, NULL);
}

static cl_mem create_image(cl_mem_flags access)
{
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    return clCreateImage(context, access | CL_MEM_COPY_HOST_PTR, &format, &shape, integers, NULL);
}

static void launch(cl_kernel kernel, size_t local, cl_uint *words)
{
    cl_uint arguments;
    check(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof arguments, &arguments, NULL), "clGetKernelInfo");
    pass(kernel, 0, create_buffer(floats, sizeof floats));
    pass(kernel, 1, create_buffer(integers, sizeof integers));
    cl_mem out = pass(kernel, 2, create_buffer(words, WORDS * sizeof *words)), written = NULL;
    if (arguments > BUFFERS) pass(kernel, BUFFERS, create_image(CL_MEM_READ_ONLY));
    if (arguments > BUFFERS + 1) written = pass(kernel, BUFFERS + 1, create_image(CL_MEM_WRITE_ONLY));

    size_t global = ITEMS, origin[] = {0, 0, 0}, region[] = {SIDE, SIDE, 1};
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, local ? &local : NULL, 0, NULL, NULL),
          "clEnqueueNDRangeKernel");
    check(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, WORDS * sizeof *words, words, 0, NULL, NULL),
          "clEnqueueReadBuffer");
    if (written)
        check(clEnqueueReadImage(queue, written, CL_TRUE, origin, region, 0, 0, words, 0, NULL, NULL),
              "clEnqueueReadImage");
}

static cl_program build(cl_device_id device, const char *path, const char *options)
{
    static char text[1 << 20];
    FILE *file = fopen(path, "r");
    if (!file || !fread(text, 1, sizeof text - 1, file)) check(CL_INVALID_VALUE, path);
    const char *source = text;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    cl_int status = clBuildProgram(program, 1, &device, options, NULL, NULL);
    if (status && !clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL))
        fputs(text, stderr);
    check(status, "clBuildProgram");
    return program;
}

int main(int argc, char **argv)
{
    if (argc < 3) check(CL_INVALID_VALUE, "usage: host FILE OPTIONS LAUNCH...");
    cl_uint state = 1;
    for (int i = 0; i < INPUTS; i++) {
        state = state * 1664525 + 1013904223;
        integers[i] = state ^ state >> 15;
        floats[i] = (float)(0.1 + 3.9 * (state / 4294967296.0));
    }
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "clGetPlatformIDs");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "clGetDeviceIDs");
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = build(device, argv[1], argv[2]);

    int is_wrong = 0;
    for (int i = 3; i < argc; i++) {
        const char *name = strtok(argv[i], ":"), *local = strtok(NULL, ":"), *expected = strtok(NULL, ":");
        char result[8 * WORDS + 1] = "-";
        cl_kernel kernel = clCreateKernel(program, name, NULL);
        if (kernel) {
            cl_uint words[WORDS] = {0};
            launch(kernel, local ? (size_t)atoi(local) : 0, words);
            for (int word = 0; word < WORDS; word++) sprintf(result + 8 * word, "%08x", words[word]);
        }
        printf("%s %s\n", name, result);
        fflush(stdout);
        is_wrong |= expected && strcmp(expected, result);
    }
    return is_wrong;
}
