/* An OpenCL library that does next to nothing. An object is its own memory. */
#include <float.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

typedef uintptr_t word;
enum { PLATFORM_NAME = 0x902, DRIVER_VERSION = 0x102d, DEVICE_PLATFORM = 0x1031, CONTEXT_DEVICES = 0x1081 };
static char platform[1], device[1];

static void *made(int *error, word value)
{
    word *object = malloc(sizeof *object);
    *object = value;
    if (error) *error = 0;
    return object;
}

static int answer(void *room, const void *value, size_t size)
{
    return room ? !memcpy(room, value, size) : 0;
}

void *clGetExtensionFunctionAddress(void) { return NULL; }
int clGetPlatformIDs(word count, void *room) { return answer(room, &(void *){platform}, sizeof(word)); }
int clGetDeviceIDs(word of, word type, word count, void *room)
{
    return answer(room, &(void *){device}, sizeof(word));
}
int clGetPlatformInfo(word of, uint32_t query, word size, void *room)
{
    return query == PLATFORM_NAME ? answer(room, "Idle", 5) : -30;
}
int clGetContextInfo(word of, uint32_t query, word size, void *room)
{
    return query == CONTEXT_DEVICES ? answer(room, &(void *){device}, sizeof(word)) : -30;
}

int clGetDeviceInfo(word of, uint32_t query, word size, void *room)
{
    if (query == DRIVER_VERSION) return answer(room, "1.5 [x]", 8);
    return query == DEVICE_PLATFORM ? answer(room, &(void *){platform}, sizeof(word)) : -30;
}

void *clCreateContext(word a, word b, word c, word d, word e, int *error) { return made(error, 0); }
void *clCreateCommandQueue(word a, word b, word properties, int *error) { return made(error, properties); }
void *clCreateBuffer(word a, word b, word c, word d, int *error) { return made(error, 0); }
void *clCreateProgramWithSource(word a, word b, word c, word d, int *error) { return made(error, 0); }
int clEnqueueWriteBuffer(void) { return 0; }
int clFlush(void) { return 0; }
int clReleaseMemObject(void) { return 0; }
int clFinish(volatile word *queue) { return (int)*queue; }

/* Says what it runs with. */
int clBuildProgram(void)
{
    NT_TIB *thread = (NT_TIB *)NtCurrentTeb();
    MEMORY_BASIC_INFORMATION stack;
    VirtualQuery(&stack, &stack, sizeof stack);
    int mebibytes = (int)(((char *)thread->StackBase - (char *)stack.AllocationBase) >> 20);
    printf("stack=%d traps=%d", mebibytes, !(_controlfp(0, 0) & _EM_ZERODIVIDE));
    return 0;
}
