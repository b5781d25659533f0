/* Calls from several threads, and from callbacks. */
#include "scenario.h"
#include <semaphore.h>

enum { CROWD = 16, ROUNDS = 50, TURNS = 20, STACK = 512 << 10 };

static cl_mem shared;
static sem_t turns[2], called_back;

static void run_threads(void *(*run)(void *), long count)
{
    pthread_t threads[CROWD];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK);
    for (long i = 0; i < count; i++) pthread_create(&threads[i], &attributes, run, (void *)i);
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

/* Only the application's own semaphores order these calls. */
static void *take_turns(void *index)
{
    for (int i = 0; i < TURNS; i++) {
        sem_wait(&turns[(long)index]);
        int next = word_at(shared, 0) + 1;
        clEnqueueWriteBuffer(queue, shared, CL_TRUE, 0, sizeof next, &next, NO_EVENTS);
        sem_post(&turns[!index]);
    }
    return NULL;
}

static void alternate(void)
{
    shared = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(int), &(int){0}, NULL);
    sem_post(&turns[0]);
    run_threads(take_turns, 2);
}

static void *map_and_unmap(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        void *map = clEnqueueMapBuffer(queue, shared, CL_TRUE, CL_MAP_READ, 0, sizeof(int), NO_EVENTS, NULL);
        REQUIRE(!clEnqueueUnmapMemObject(queue, shared, map, NO_EVENTS));
    }
    return unused;
}

/* Every map has the same address. */
static void same_address(void)
{
    shared = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(int), &(int){0}, NULL);
    run_threads(map_and_unmap, CROWD);
}

static void release_event(cl_event event, cl_int status, void *data)
{
    REQUIRE(data == &called_back);
    clReleaseEvent(event);
    sem_post(&called_back);
}

static void *work(void *index)
{
    cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
    for (int i = 0; i < ROUNDS; i++) {
        cl_mem buffer = new_buffer(1024);
        int *words = clEnqueueMapBuffer(own, buffer, CL_TRUE, CL_MAP_WRITE, 0, 1024, NO_EVENTS, NULL), word;
        words[0] = (int)(long)index * ROUNDS + i;
        clEnqueueUnmapMemObject(own, buffer, words, NO_EVENTS);
        clEnqueueReadBuffer(own, buffer, CL_TRUE, 0, sizeof word, &word, NO_EVENTS);
        clReleaseMemObject(buffer);
    }
    return NULL;
}

static void crowd(void) { run_threads(work, CROWD); }

static void callback(void)
{
    cl_event gate = clCreateUserEvent(context, NULL), done;
    clEnqueueFillBuffer(queue, new_buffer(4), &(int){1}, 4, 0, 4, 1, &gate, &done);
    clSetEventCallback(done, CL_COMPLETE, release_event, &called_back);
    clSetUserEventStatus(gate, CL_COMPLETE);
    sem_wait(&called_back);
    clFinish(queue);
}

int main(int argc, char **argv)
{
    sem_init(&turns[0], 0, 0);
    sem_init(&turns[1], 0, 0);
    sem_init(&called_back, 0, 0);
    open_queue();
    SCENARIO(alternate);
    SCENARIO(crowd);
    SCENARIO(same_address);
    SCENARIO(callback);
    return 2;
}
