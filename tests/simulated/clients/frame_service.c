/* A long-lived service: each request is stamped into a mapped 10 MB frame, scored by a kernel and answered.
 * For the faults flaky_unmap and flaky_unmap_thread.
 *
 *     frame_service [REQUESTS]
 *
 * One request in 400 dies, so the default of 6,000 all but always does, and 100 do in a fifth of runs. */
#include "client.h"

enum { FRAME_SIZE = 10 * 1000 * 1000, FRAMES = 2, TILE = 256, SCORES = 64, RECYCLE_EVERY = 250 };

static const char *source =
    "kernel void score(global const uchar *frame, global const uint *weights, global uint *scores) {\n"
    "  size_t i = get_global_id(0);\n"
    "  scores[i] += frame[i] * weights[i];\n"
    "}\n";

struct service {
    struct client client;
    cl_kernel kernel;
    cl_mem frames[FRAMES], weights;
};

static void upload(struct service *service, cl_mem frame, int request)
{
    cl_int status;
    cl_command_queue queue = service->client.queue;
    char *pixels =
        clEnqueueMapBuffer(queue, frame, CL_TRUE, CL_MAP_WRITE, 0, FRAME_SIZE, 0, NULL, NULL, &status);
    CHECK(status);
    memset(pixels + (size_t)request * 4099 % (FRAME_SIZE - TILE), request, TILE);
    CHECK(clEnqueueUnmapMemObject(queue, frame, pixels, 0, NULL, NULL));
}

static cl_uint score(struct service *service, cl_mem frame)
{
    cl_command_queue queue = service->client.queue;
    cl_uint zero = 0, results[SCORES];
    size_t items = SCORES;
    cl_event done;
    cl_mem scores = create_buffer(service->client, sizeof results, NULL);
    CHECK(clEnqueueFillBuffer(queue, scores, &zero, sizeof zero, 0, sizeof results, 0, NULL, NULL));
    CHECK(clSetKernelArg(service->kernel, 0, sizeof frame, &frame));
    CHECK(clSetKernelArg(service->kernel, 2, sizeof scores, &scores));
    CHECK(clEnqueueNDRangeKernel(queue, service->kernel, 1, NULL, &items, NULL, 0, NULL, &done));
    CHECK(clEnqueueReadBuffer(queue, scores, CL_TRUE, 0, sizeof results, results, 1, &done, NULL));
    CHECK(clReleaseEvent(done));
    CHECK(clReleaseMemObject(scores));
    return results[0];
}

/* Small and harmless, so that not every unmap in the trace is a suspect. */
static void retune(struct service *service, int request)
{
    cl_int status;
    cl_command_queue queue = service->client.queue;
    cl_uint *weights = clEnqueueMapBuffer(queue, service->weights, CL_TRUE, CL_MAP_WRITE, 0,
                                          SCORES * sizeof *weights, 0, NULL, NULL, &status);
    CHECK(status);
    weights[request % SCORES] = request;
    CHECK(clEnqueueUnmapMemObject(queue, service->weights, weights, 0, NULL, NULL));
}

static cl_mem create_frame(struct client client)
{
    const cl_uchar black = 0;
    cl_mem frame = create_buffer(client, FRAME_SIZE, NULL);
    CHECK(clEnqueueFillBuffer(client.queue, frame, &black, sizeof black, 0, FRAME_SIZE, 0, NULL, NULL));
    return frame;
}

int main(int argc, char **argv)
{
    int requests = argc > 1 ? atoi(argv[1]) : 6000;
    struct service service = {.client = open_client()};
    cl_program program = build_program(service.client, source);
    cl_int status;
    service.kernel = clCreateKernel(program, "score", &status);
    CHECK(status);
    cl_uint weights[SCORES] = {1};
    service.weights = create_buffer(service.client, sizeof weights, weights);
    CHECK(clSetKernelArg(service.kernel, 1, sizeof service.weights, &service.weights));
    for (int i = 0; i < FRAMES; i++) service.frames[i] = create_frame(service.client);

    cl_uint total = 0;
    for (int request = 1; request <= requests; request++) {
        cl_mem *frame = &service.frames[request % FRAMES];
        if (request % RECYCLE_EVERY == 0) {
            CHECK(clReleaseMemObject(*frame));
            *frame = create_frame(service.client);
        }
        if (request % 7 == 0) retune(&service, request);
        upload(&service, *frame, request);
        total += score(&service, *frame);
    }
    printf("served %d requests, total score %u\n", requests, total);

    for (int i = 0; i < FRAMES; i++) CHECK(clReleaseMemObject(service.frames[i]));
    CHECK(clReleaseMemObject(service.weights));
    CHECK(clReleaseKernel(service.kernel));
    CHECK(clReleaseProgram(program));
    close_client(service.client);
    return 0;
}
