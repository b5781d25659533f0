/* What the C clients share: checked calls, and a device with a context and a queue. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(status) check(status, __LINE__)

struct client {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
};

static inline void check(cl_int status, int line)
{
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "OpenCL error %d at line %d\n", status, line);
    exit(EXIT_FAILURE);
}

static inline struct client open_client(void)
{
    struct client client;
    cl_platform_id platform;
    cl_int status;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &client.device, NULL));
    client.context = clCreateContext(NULL, 1, &client.device, NULL, NULL, &status);
    CHECK(status);
    client.queue = clCreateCommandQueue(client.context, client.device, 0, &status);
    CHECK(status);
    return client;
}

static inline void close_client(struct client client)
{
    CHECK(clFinish(client.queue));
    CHECK(clReleaseCommandQueue(client.queue));
    CHECK(clReleaseContext(client.context));
}

/* `data` may be null. */
static inline cl_mem create_buffer(struct client client, size_t size, void *data)
{
    cl_int status;
    cl_mem_flags flags = CL_MEM_READ_WRITE | (data ? CL_MEM_COPY_HOST_PTR : 0);
    cl_mem buffer = clCreateBuffer(client.context, flags, size, data, &status);
    CHECK(status);
    return buffer;
}

static inline cl_program build_program(struct client client, const char *source)
{
    cl_int status;
    cl_program program = clCreateProgramWithSource(client.context, 1, &source, NULL, &status);
    CHECK(status);
    CHECK(clBuildProgram(program, 1, &client.device, "", NULL, NULL));
    return program;
}
