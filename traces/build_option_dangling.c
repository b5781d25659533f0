/* Simulates heat spreading along a rod, then builds a second kernel to find the hottest point.
 *
 * The include path for that kernel comes from a setting that is empty, so its options end in "-I ".
 * PoCL 3.1 dies with SIGSEGV in clBuildProgram; it should return CL_INVALID_BUILD_OPTIONS.
 *
 *     cc build_option_dangling.c -o app -lOpenCL && ./app */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(status) check(status, __LINE__)

enum { CELLS = 256, STEPS = 36, REPORT_EVERY = 6 };

static const char *include_directory = "";

static const char *diffuse_source =
    "kernel void diffuse(global const float *now, global float *next, float rate) {\n"
    "  int i = get_global_id(0), last = get_global_size(0) - 1;\n"
    "  float left = now[max(i - 1, 0)], right = now[min(i + 1, last)];\n"
    "  next[i] = now[i] + rate * (left + right - 2 * now[i]);\n"
    "}\n";

static const char *hottest_source =
    "kernel void hottest(global const float *rod, global float *peak) {\n"
    "  float best = rod[0];\n"
    "  for (int i = 1; i < CELLS; i++) best = fmax(best, rod[i]);\n"
    "  *peak = best;\n"
    "}\n";

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static void check(cl_int status, int line)
{
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "OpenCL error %d at line %d\n", status, line);
    exit(EXIT_FAILURE);
}

static void open_device(void)
{
    cl_platform_id platform;
    cl_int status;
    char name[256];
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    printf("running on %s\n", name);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    CHECK(status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    CHECK(status);
}

static cl_kernel build_kernel(const char *source, const char *name, const char *options)
{
    cl_int status;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    CHECK(status);
    CHECK(clBuildProgram(program, 1, &device, options, NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, name, &status);
    CHECK(status);
    CHECK(clReleaseProgram(program));
    return kernel;
}

static cl_mem create_buffer(size_t size, void *data)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, size, data, &status);
    CHECK(status);
    return buffer;
}

static cl_mem simulate(void)
{
    float rod[CELLS] = {[CELLS / 2] = 1000}, rate = 0.25f;
    size_t cells = CELLS;
    cl_kernel diffuse = build_kernel(diffuse_source, "diffuse", "-cl-mad-enable");
    cl_mem buffers[2] = {create_buffer(sizeof rod, rod), create_buffer(sizeof rod, rod)};
    CHECK(clSetKernelArg(diffuse, 2, sizeof rate, &rate));

    for (int step = 1; step <= STEPS; step++) {
        cl_mem now = buffers[(step - 1) % 2], next = buffers[step % 2];
        cl_event done;
        CHECK(clSetKernelArg(diffuse, 0, sizeof now, &now));
        CHECK(clSetKernelArg(diffuse, 1, sizeof next, &next));
        CHECK(clEnqueueNDRangeKernel(queue, diffuse, 1, NULL, &cells, NULL, 0, NULL, &done));
        CHECK(clWaitForEvents(1, &done));
        CHECK(clReleaseEvent(done));
        if (step % REPORT_EVERY) continue;
        CHECK(clEnqueueReadBuffer(queue, next, CL_TRUE, 0, sizeof rod, rod, 0, NULL, NULL));
        printf("step %2d: the centre is at %.1f\n", step, rod[CELLS / 2]);
    }
    CHECK(clReleaseKernel(diffuse));
    CHECK(clReleaseMemObject(buffers[(STEPS + 1) % 2]));
    return buffers[STEPS % 2];
}

static float find_hottest(cl_mem rod)
{
    char options[256];
    snprintf(options, sizeof options, "-cl-mad-enable -DCELLS=%d -I %s", CELLS, include_directory);
    cl_kernel hottest = build_kernel(hottest_source, "hottest", options);

    float peak = 0;
    cl_mem result = create_buffer(sizeof peak, &peak);
    CHECK(clSetKernelArg(hottest, 0, sizeof rod, &rod));
    CHECK(clSetKernelArg(hottest, 1, sizeof result, &result));
    CHECK(clEnqueueTask(queue, hottest, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, result, CL_TRUE, 0, sizeof peak, &peak, 0, NULL, NULL));
    CHECK(clReleaseMemObject(result));
    CHECK(clReleaseKernel(hottest));
    return peak;
}

int main(void)
{
    setlinebuf(stdout);
    open_device();
    cl_mem rod = simulate();
    printf("the hottest point is at %.1f\n", find_hottest(rod));
    CHECK(clReleaseMemObject(rod));
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clReleaseContext(context));
    return 0;
}
