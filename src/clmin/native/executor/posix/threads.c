/* Threads and time. */
#include "posix.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <time.h>

struct thread {
    pthread_t handle;
    void (*function)(void *), *argument;
};
struct semaphore {
    sem_t posix;
};

static void *run_thread(void *data)
{
    struct thread *thread = data;
    thread->function(thread->argument);
    return NULL;
}

struct thread *start_thread(void (*function)(void *), void *argument, size_t stack)
{
    struct thread *thread = map_zeroed(sizeof *thread);
    *thread = (struct thread){.function = function, .argument = argument};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    size_t least = (size_t)PTHREAD_STACK_MIN;
    if (stack) pthread_attr_setstacksize(&attributes, stack < least ? least : stack);
    int error = pthread_create(&thread->handle, &attributes, run_thread, thread);
    pthread_attr_destroy(&attributes);
    return error ? NULL : thread;
}

void join_thread(struct thread *thread) { pthread_join(thread->handle, NULL); }

struct semaphore *make_semaphores(size_t count)
{
    struct semaphore *all = map_zeroed((uint64_t)count * sizeof *all);
    for (size_t i = 0; i < count; i++) sem_init(&all[i].posix, 0, 0);
    return all;
}

void raise_semaphore(struct semaphore *all, size_t index) { sem_post(&all[index].posix); }

void lower_semaphore(struct semaphore *all, size_t index, int most_seconds)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += most_seconds;
    sem_t *semaphore = &all[index].posix;
    while ((most_seconds ? sem_timedwait(semaphore, &limit) : sem_wait(semaphore)) && errno == EINTR) {}
}

void yield_processor(void) { sched_yield(); }

void sleep_for(uint32_t milliseconds)
{
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

int64_t microseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}
