/* A driver that does nothing, so that all the time is the recorder's. It has what `recorder crowded` calls. */
#include <stdint.h>
#include <stdlib.h>

typedef uintptr_t word;
enum { BLOCK = 128 }; /* an object is its own memory */

static void *new_object(void) { return calloc(1, BLOCK); }

static int give(void **handle)
{
    if (handle) *handle = new_object();
    return 0;
}

static int release(void *object) { return free(object), 0; }

#define MAKES(name) void *name(void) { return new_object(); }
#define SUCCEEDS(name) int name(void) { return 0; }
MAKES(clCreateContext) MAKES(clCreateCommandQueue) MAKES(clCreateProgramWithSource) MAKES(clCreateKernel)
MAKES(clCreateBuffer) MAKES(clSVMAlloc)
SUCCEEDS(clBuildProgram) SUCCEEDS(clSetKernelArg) SUCCEEDS(clSetKernelArgSVMPointer) SUCCEEDS(clFlush)
SUCCEEDS(clFinish) SUCCEEDS(clEnqueueUnmapMemObject) SUCCEEDS(clEnqueueReadBuffer)
SUCCEEDS(clGetPlatformInfo) SUCCEEDS(clGetDeviceInfo)

int clGetPlatformIDs(word count, void **platform) { return give(platform); }
int clGetDeviceIDs(word platform, word type, word count, void **device) { return give(device); }
int clReleaseEvent(void *event) { return release(event); }
int clReleaseMemObject(void *buffer) { return release(buffer); }
void clSVMFree(word context, void *block) { release(block); }
void *clEnqueueMapBuffer(word queue, void *buffer) { return buffer; }
int clEnqueueMarkerWithWaitList(word queue, word count, word waits, void **event) { return give(event); }

int clEnqueueNDRangeKernel(word queue, word kernel, word dimensions, word offset, word global, word local, word count,
                           word waits, void **event)
{
    return give(event);
}
