/* Computes tile after tile, and waits for each in the way that its argument names. For the fault gpu: the device
 * faults in the second, and the program exits 1. With `probe` it only asks for a context of no type, and crashes. */
#include "client.h"

enum { TILES = 4, WORDS = 64 };

static cl_int wait_for(struct client client, cl_event event, cl_mem buffer, const char *way)
{
    cl_int status, words[WORDS];
    if (!strcmp(way, "finish")) return clFinish(client.queue);
    if (!strcmp(way, "wait")) return clWaitForEvents(1, &event);
    if (!strcmp(way, "read"))
        return clEnqueueReadBuffer(client.queue, buffer, CL_TRUE, 0, sizeof words, words, 0, NULL, NULL);
    CHECK(clFlush(client.queue));
    do CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    while (status > CL_COMPLETE);
    return status;
}

static int probe(void)
{
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    return clCreateContextFromType(properties, 0, NULL, NULL, NULL) != NULL;
}

int main(int count, char **arguments)
{
    const char *way = count > 1 ? arguments[1] : "finish";
    if (!strcmp(way, "probe")) return probe();
    struct client client = open_client();
    cl_int status, words[TILES * WORDS] = {0};
    cl_program program = build_program(client, "kernel void paint(global int *p) { p[get_global_id(0)] = 7; }");
    cl_kernel kernel = clCreateKernel(program, "paint", &status);
    CHECK(status);
    cl_mem picture = create_buffer(client, sizeof words, words);
    CHECK(clSetKernelArg(kernel, 0, sizeof picture, &picture));
    for (size_t offset = 0, size = WORDS; offset < TILES * WORDS; offset += WORDS) {
        cl_event event;
        CHECK(clEnqueueNDRangeKernel(client.queue, kernel, 1, &offset, &size, NULL, 0, NULL, &event));
        CHECK(wait_for(client, event, picture, way));
        CHECK(clReleaseEvent(event));
    }
    close_client(client);
    return 0;
}
