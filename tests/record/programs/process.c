/* How a process starts, changes and ends. */
#include "scenario.h"
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

static void flush_many(int count)
{
    while (count--) clFlush(queue);
}

static void ordinary(void)
{
    open_queue();
    errno = EDOM;
    clRetainContext(context);
    printf("errno %d, descriptor %d\n", errno, dup(0));
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        if (!sigaction(number, NULL, &action)) printf("%d", action.sa_handler == SIG_DFL);
    }
    exit(7);
}

static void kill_self(cl_mem buffer, void *data) { raise(SIGKILL); }

static void killed(void)
{
    open_queue();
    flush_many(5000);
    cl_mem buffer = new_buffer(4);
    clSetMemObjectDestructorCallback(buffer, kill_self, NULL);
    clReleaseMemObject(buffer);
}

static void hang(void)
{
    create_context();
    cl_event never = clCreateUserEvent(context, NULL);
    clWaitForEvents(1, &never);
}

static void brief(void) { create_context(); }

static void forks(void)
{
    create_context();
    if (!fork()) _exit(0);
    if (!fork()) _exit(clGetPlatformIDs(1, &platform, NULL));
    while (wait(NULL) > 0) continue;
    create_queue();
}

static void execs(void)
{
    create_context();
    execl("/proc/self/exe", "process", "killed", NULL);
}

static void long_run(void)
{
    open_queue();
    flush_many(20000);
    puts("finished");
}

/* Its own log takes all that is free, in the middle of the run. */
static void fills_disk(void)
{
    open_queue();
    flush_many(5000);
    char block[4096] = "";
    int log = open("small/log", O_WRONLY | O_CREAT, 0600);
    while (write(log, block, sizeof block) > 0) continue;
    flush_many(15000);
    puts("finished");
}

static void closes_descriptors(void)
{
    open_queue();
    int own = open("own", O_RDWR | O_CREAT, 0600);
    for (int number = 600; number < 800; number++) dup2(own, number);
    flush_many(5000);
}

static void out_of_descriptors(void)
{
    open_queue();
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){800, 800});
    while (dup(0) >= 0) continue;
    char data[1000] = "data";
    clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
    flush_many(15000);
}

static void change_state(void)
{
    REQUIRE(setlocale(LC_ALL, "C.UTF-8"));
    signal(SIGUSR2, SIG_IGN);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){900, 900});
    feenableexcept(FE_DIVBYZERO);
}

static void early_state(void)
{
    change_state();
    create_context();
}

static void late_state(void)
{
    create_context();
    change_state();
    create_queue();
}

static void release_queue(void) { clReleaseCommandQueue(queue); }
static void release_context(void) { clReleaseContext(context); }

static void exit_handlers(void)
{
    atexit(release_context);
    open_queue();
    atexit(release_queue);
}

static void bad_handles(void)
{
    open_queue();
    clCreateContext((cl_context_properties[]){CL_CONTEXT_PLATFORM, 0, 0}, 1, &device, NULL, NULL, NULL);
    clCreateContextFromType(NULL, CL_DEVICE_TYPE_CUSTOM, NULL, NULL, NULL);
    clFinish(NULL);
    clCreateBuffer(context, 0, 0, NULL, &(cl_int){0});
}

static void stale_handles(void)
{
    open_queue();
    cl_mem buffer = new_buffer(4);
    clReleaseMemObject(buffer);
    clEnqueueCopyBuffer(NULL, buffer, (cl_mem)0x1234, 0, 0, 4, NO_EVENTS);
}

static void native_kernel(void)
{
    open_queue();
    clEnqueueNativeKernel(queue, (void (*)(void *))getpid, NULL, 0, 0, NULL, NULL, NO_EVENTS);
    clFinish(queue);
    cl_int clGetGLObjectInfo(cl_mem, void *, void *);
    clGetGLObjectInfo(NULL, NULL, NULL);
}

int main(int argc, char **argv)
{
    SCENARIO(ordinary);
    SCENARIO(killed);
    SCENARIO(hang);
    SCENARIO(brief);
    SCENARIO(forks);
    SCENARIO(execs);
    SCENARIO(long_run);
    SCENARIO(fills_disk);
    SCENARIO(closes_descriptors);
    SCENARIO(out_of_descriptors);
    SCENARIO(early_state);
    SCENARIO(late_state);
    SCENARIO(exit_handlers);
    SCENARIO(bad_handles);
    SCENARIO(stale_handles);
    SCENARIO(native_kernel);
    return 2;
}
