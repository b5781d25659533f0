/* Calls OpenCL in ways that can hide a call's place. The first argument chooses one. A comment `at:NAME`
 * marks a line for the tests. */
#include "setup.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline, noclone))
static volatile int done; /* a store to it keeps the call before it from becoming a jump */

APART void flush(void)
{
    clFlush(queue); /* at:flush */
    done = 1;
}

APART cl_int finish(void) { return clFinish(queue); /* at:finish */ }

static void *finish_on_thread(void *argument) { return (void *)(size_t)clFinish(argument); }

static void release_in_callback(cl_mem gone, void *other)
{
    (void)gone;
    clReleaseMemObject(other);
}

APART void with_varying_frame(size_t size)
{
    volatile char room[size];
    room[0] = 0;
    clFlush(queue); /* at:varying */
    done = room[0];
}

/* Overwrites its saved frame pointer, or with two words its return address too. */
APART void overrun(size_t words)
{
    memset(__builtin_frame_address(0), 0x5a, words * sizeof(void *));
    flush();
    _exit(0);
}

APART void overrun_below(size_t words)
{
    overrun(words);
    done = 1;
}

static void call_plugin(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(cl_command_queue))dlsym(plugin, "work"))(queue);
    dlclose(plugin);
}

int main(int count, char **words)
{
    const char *way = count > 1 ? words[1] : "";
    create_context();
    create_queue();
    if (!strcmp(way, "callers")) {
        for (int i = 0; i < 2; i++) {
            flush(); /* at:first */
            done = 2;
            flush(); /* at:second */
        }
    } else if (!strcmp(way, "jumps")) {
        cl_int (*volatile pointer)(void) = finish;
        done = finish();  /* at:by_name */
        done = pointer(); /* at:by_pointer */
        pthread_t thread;
        pthread_create(&thread, NULL, finish_on_thread, queue);
        pthread_join(thread, NULL);
        cl_mem buffer = clCreateBuffer(context, 0, 4, NULL, NULL);
        clSetMemObjectDestructorCallback(buffer, release_in_callback,
                                         clCreateBuffer(context, 0, 4, NULL, NULL));
        clReleaseMemObject(buffer); /* at:release */
    } else if (!strcmp(way, "varying")) {
        with_varying_frame(512); /* at:large */
        with_varying_frame(16);  /* at:small */
    } else if (!strcmp(way, "overrun")) {
        overrun_below((size_t)atoi(words[2]));
    } else if (!strcmp(way, "plugins")) {
        for (int i = 2; i < count; i++) call_plugin(words[i]);
    } else if (!strcmp(way, "fork")) {
        flush();
        if (!fork()) {
            clGetPlatformIDs(1, &platform, NULL); /* at:child */
            _exit(0);
        }
        wait(NULL);
    }
    return done < 0;
}
