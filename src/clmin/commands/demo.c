/* The application of `clmin demo`. It finds the brightest pixel of some frames, and checks that on the host.
 * It is valid, but PoCL 3.1 to 6.0 miscompile it; pocl/pocl issue 1390 reports such a kernel. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PIXELS = 1024, GROUP = 16, FRAMES = 12 };

static const char *source =
    "#define GROUP 16\n"
    "#define WHITE 255\n"
    "\n"
    "/* The weights of BT.601, in 256ths. */\n"
    "int brightness(uchar4 pixel)\n"
    "{\n"
    "    return (77 * pixel.x + 150 * pixel.y + 29 * pixel.z) >> 8;\n"
    "}\n"
    "\n"
    "kernel void to_grey(global const uchar4 *frame, global int *grey)\n"
    "{\n"
    "    size_t at = get_global_id(0);\n"
    "    grey[at] = brightness(frame[at]);\n"
    "}\n"
    "\n"
    "/* One work-group: each item scans its share, and then they merge in pairs. */\n"
    "kernel void find_peak(global const int *grey, global int *peak)\n"
    "{\n"
    "    local int best[GROUP];\n"
    "    int high = 0;\n"
    "    for (uint at = get_local_id(0); at < PIXELS; at += GROUP)\n"
    "        high = max(high, grey[at]);\n"
    "    best[get_local_id(0)] = high;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    for (uint gap = 1; gap < get_local_size(0); gap *= 2) {\n"
    "        if (get_local_id(0) % (2 * gap) == 0)\n"
    "            best[get_local_id(0)] = max(best[get_local_id(0)], best[get_local_id(0) + gap]);\n"
    "        barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    }\n"
    "    if (get_local_id(0) == 0)\n"
    "        *peak = best[0];\n"
    "}\n"
    "\n"
    "/* Makes the brightest pixel white. */\n"
    "kernel void brighten(global int *grey, global const int *peak)\n"
    "{\n"
    "    size_t at = get_global_id(0);\n"
    "    if (*peak > 0)\n"
    "        grey[at] = grey[at] * WHITE / *peak;\n"
    "}\n"
    "\n"
    "kernel void count_levels(global const int *grey, global int *counts)\n"
    "{\n"
    "    atomic_inc(&counts[clamp(grey[get_global_id(0)], 0, WHITE)]);\n"
    "}\n";

static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_int error;

static void check(cl_int status)
{
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "OpenCL error %d\n", status);
    exit(2);
}

/* PoCL, or else the first. */
static cl_platform_id choose_platform(void)
{
    cl_platform_id platforms[16];
    cl_uint count;
    check(clGetPlatformIDs(16, platforms, &count));
    for (cl_uint i = 0; i < count && i < 16; i++) {
        char name[256] = "";
        clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name - 1, name, NULL);
        if (strcmp(name, "Portable Computing Language") == 0) return platforms[i];
    }
    return platforms[0];
}

static void start(void)
{
    cl_device_id device;
    check(clGetDeviceIDs(choose_platform(), CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    check(error);
    queue = clCreateCommandQueue(context, device, 0, &error);
    check(error);
    program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    check(error);
    check(clBuildProgram(program, 1, &device, "-DPIXELS=1024", NULL, NULL));
}

static cl_mem buffer(size_t size, void *data)
{
    cl_mem made = clCreateBuffer(context, data ? CL_MEM_COPY_HOST_PTR : 0, size, data, &error);
    check(error);
    return made;
}

static void launch(const char *name, cl_mem first, cl_mem second, size_t items)
{
    size_t group = GROUP;
    cl_kernel kernel = clCreateKernel(program, name, &error);
    check(error);
    check(clSetKernelArg(kernel, 0, sizeof first, &first));
    check(clSetKernelArg(kernel, 1, sizeof second, &second));
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
    check(clReleaseKernel(kernel));
}

static cl_int peak_of(cl_uchar4 *pixels)
{
    cl_int peak;
    cl_mem frame = buffer(PIXELS * sizeof *pixels, pixels);
    cl_mem grey = buffer(PIXELS * sizeof peak, NULL);
    cl_mem found = buffer(sizeof peak, NULL);
    launch("to_grey", frame, grey, PIXELS);
    launch("find_peak", grey, found, GROUP);
    check(clEnqueueReadBuffer(queue, found, CL_TRUE, 0, sizeof peak, &peak, 0, NULL, NULL));
    check(clReleaseMemObject(frame));
    check(clReleaseMemObject(grey));
    check(clReleaseMemObject(found));
    return peak;
}

int main(void)
{
    int wrong = 0;
    start();
    for (int number = 0; number < FRAMES; number++) {
        static cl_uchar4 pixels[PIXELS];
        int brightest = 0;
        for (int i = 0; i < PIXELS; i++) {
            int grey = 40 + number + i / 8 + i % 16;
            memset(&pixels[i], grey, sizeof pixels[i]);
            if (grey > brightest) brightest = grey;
        }
        wrong += peak_of(pixels) != brightest;
    }
    printf("%d of %d frames are wrong\n", wrong, FRAMES);
    return wrong != 0;
}
