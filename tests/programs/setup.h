/* The opening calls that the failing programs share.
 *
 * Nothing is checked and nothing is released, so that each program makes few calls beyond those its
 * failure needs. tests/programs/workload.py pastes these bodies into main: keep one call a line. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

cl_platform_id platform;
cl_device_id device;
cl_context context;
cl_command_queue queue;
cl_program program;
cl_kernel kernel;

static inline void create_context(void)
{
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
}

static inline void create_queue(void)
{
    queue = clCreateCommandQueue(context, device, 0, NULL);
}

static inline void build_program(const char *text)
{
    program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
}

static inline void create_kernel(const char *name)
{
    kernel = clCreateKernel(program, name, NULL);
}
