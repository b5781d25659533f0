/* Keeps the frames of a clip as sub-buffers of one allocation, adjusts each, and crops a thumbnail.
 *
 * The program is valid. PoCL 3.1 dies with SIGSEGV in clEnqueueCopyBufferRect, whose source is a sub-buffer.
 *
 *     cc subbuffer_copy_rect.c -o app -lOpenCL && ./app */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(status) check(status, __LINE__)

enum { FRAMES = 24, WIDTH = 64, HEIGHT = 64, FRAME_SIZE = WIDTH * HEIGHT, THUMBNAIL = 16 };

static const char *source =
    "kernel void expose(global uchar *frame, float gain) {\n"
    "  size_t i = get_global_id(0);\n"
    "  frame[i] = convert_uchar_sat(frame[i] * gain);\n"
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
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    CHECK(status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    CHECK(status);
}

static cl_kernel build_kernel(void)
{
    cl_int status;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    CHECK(status);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "expose", &status);
    CHECK(status);
    CHECK(clReleaseProgram(program));
    return kernel;
}

static cl_mem load_frame(cl_mem clip, int index)
{
    cl_uchar pixels[FRAME_SIZE];
    for (int i = 0; i < FRAME_SIZE; i++) pixels[i] = (i % WIDTH + i / WIDTH + index) % 128;
    cl_int status;
    cl_buffer_region region = {index * FRAME_SIZE, FRAME_SIZE};
    cl_mem frame = clCreateSubBuffer(clip, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status);
    CHECK(status);
    CHECK(clEnqueueWriteBuffer(queue, frame, CL_TRUE, 0, FRAME_SIZE, pixels, 0, NULL, NULL));
    return frame;
}

/* Returns the brightness of the frame's last pixel afterwards. */
static int expose(cl_kernel kernel, cl_mem frame, float gain)
{
    size_t pixels = FRAME_SIZE;
    cl_event done;
    cl_uchar last;
    CHECK(clSetKernelArg(kernel, 0, sizeof frame, &frame));
    CHECK(clSetKernelArg(kernel, 1, sizeof gain, &gain));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &pixels, NULL, 0, NULL, &done));
    CHECK(clEnqueueReadBuffer(queue, frame, CL_TRUE, FRAME_SIZE - 1, 1, &last, 1, &done, NULL));
    CHECK(clReleaseEvent(done));
    CHECK(clFinish(queue));
    return last;
}

static void crop_thumbnail(cl_mem frame, cl_uchar *pixels)
{
    cl_int status;
    size_t size = THUMBNAIL * THUMBNAIL;
    cl_mem thumbnail = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
    CHECK(status);
    size_t from[3] = {(WIDTH - THUMBNAIL) / 2, (HEIGHT - THUMBNAIL) / 2, 0}, to[3] = {0, 0, 0};
    size_t region[3] = {THUMBNAIL, THUMBNAIL, 1};
    CHECK(clEnqueueCopyBufferRect(queue, frame, thumbnail, from, to, region, WIDTH, 0, 0, 0, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, thumbnail, CL_TRUE, 0, size, pixels, 0, NULL, NULL));
    CHECK(clReleaseMemObject(thumbnail));
}

int main(void)
{
    setlinebuf(stdout);
    open_device();
    cl_kernel kernel = build_kernel();
    cl_int status;
    cl_mem clip = clCreateBuffer(context, CL_MEM_READ_WRITE, FRAMES * FRAME_SIZE, NULL, &status);
    CHECK(status);

    cl_mem frames[FRAMES];
    int total = 0;
    for (int i = 0; i < FRAMES; i++) {
        frames[i] = load_frame(clip, i);
        total += expose(kernel, frames[i], 1 + i / (float)FRAMES);
    }
    printf("adjusted %d frames; their corners average %d\n", FRAMES, total / FRAMES);

    cl_uchar thumbnail[THUMBNAIL * THUMBNAIL];
    crop_thumbnail(frames[FRAMES / 2], thumbnail);
    printf("the thumbnail starts with %d\n", thumbnail[0]);

    for (int i = 0; i < FRAMES; i++) CHECK(clReleaseMemObject(frames[i]));
    CHECK(clReleaseMemObject(clip));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clReleaseContext(context));
    return 0;
}
