/* A DLL that links OpenCL, and uses it as it is loaded and as the process ends. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

__attribute__((constructor)) static void start(void) { clFlush(NULL); }

__attribute__((destructor)) static void finish(void) { clReleaseMemObject(NULL); }
