/* A set of scenarios for Windows; the first argument names the one to run. */
#include "../../../programs/setup.h"
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#define SCENARIO(name)                                                                                       \
    if (argc > 1 && !strcmp(argv[1], #name)) return name(), 0

static void start(void)
{
    create_context();
    create_queue();
}

static void write_block(int number)
{
    static int block[4096];
    static cl_mem buffer;
    for (int i = 0; i < 4096; i++) block[i] = number + i;
    if (!buffer) buffer = clCreateBuffer(context, 0, sizeof block, NULL, NULL);
    clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof block, block, 0, NULL, NULL);
}

static void crash(void)
{
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
    start();
    write_block(1);
    clFinish(NULL);
}

static void killed(void)
{
    start();
    TerminateProcess(GetCurrentProcess(), 9);
}

static void by_name(void)
{
    HMODULE library = LoadLibraryA("renamed.dll");
    ((int (*)(cl_uint, cl_platform_id *, cl_uint *))(void *)GetProcAddress(library, "clGetPlatformIDs"))(
        1, &platform, NULL);
    if (GetProcAddress(library, "clCreateImage") || GetLastError() != ERROR_PROC_NOT_FOUND) exit(99);
    FreeLibrary(library);
}

static void plugin(void) { LoadLibraryA("plugin.dll"); }

static void children(void)
{
    STARTUPINFOA plain = {.cb = sizeof plain};
    PROCESS_INFORMATION child;
    if (system("app.exe killed") != 9) exit(99);
    if (!CreateProcessA(NULL, "app.exe start", NULL, NULL, FALSE, 0, "NEW=1\0", NULL, &plain, &child)) exit(99);
    WaitForSingleObject(child.hProcess, INFINITE);
}

static DWORD WINAPI flush(void *for_ever)
{
    do clFlush(queue);
    while (for_ever);
    return 0;
}

static void threads(void)
{
    start();
    for (int i = 0; i < 2; i++)
        WaitForSingleObject(CreateThread(NULL, 3 << 20, flush, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL),
                            INFINITE);
}

static void busy_at_exit(void)
{
    start();
    plugin();
    CreateThread(NULL, 0, flush, &queue, 0, NULL);
    Sleep(20);
}

static void memory(void)
{
    start();
    char *pages = VirtualAlloc(NULL, 8192, MEM_COMMIT, PAGE_READWRITE), *block = calloc(1, 64);
    VirtualProtect(pages + 4096, 4096, PAGE_NOACCESS, &(DWORD){0});
    clEnqueueWriteBuffer(queue, NULL, CL_TRUE, 0, 8192, pages, 0, NULL, NULL);
    clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 64, block, NULL);
    clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 64, pages, NULL);
    free(block);
    VirtualFree(pages, 0, MEM_RELEASE);
}

static void long_run(void)
{
    start();
    for (int i = 0; i < 20000; i++) i % 200 ? (void)clFlush(queue) : write_block(i);
    TerminateProcess(GetCurrentProcess(), 9);
}

static void build(void)
{
    const char *source = "#include \"sub\\one.h\"";
    start();
    _controlfp(0, _EM_ZERODIVIDE);
    clBuildProgram(clCreateProgramWithSource(context, 1, &source, NULL, NULL), 0, NULL, getenv("OPTIONS"),
                   NULL, NULL);
    printf(" then=%d", !(_controlfp(0, 0) & _EM_ZERODIVIDE));
}

static void queues(void)
{
    __typeof__(&clCreateCommandQueue) found =
        (void *)GetProcAddress(GetModuleHandleA("OpenCL.dll"), "clCreateCommandQueue");
    create_context();
    printf("%d %d", clFinish(clCreateCommandQueue(context, device, 3, NULL)),
           clFinish(found(context, device, 3, NULL)));
}

static void variable(void)
{
    create_context();
    printf("%s", getenv("VALUE") ? getenv("VALUE") : "unset");
}

int main(int argc, char **argv)
{
    SCENARIO(start);
    SCENARIO(crash);
    SCENARIO(killed);
    SCENARIO(by_name);
    SCENARIO(plugin);
    SCENARIO(children);
    SCENARIO(threads);
    SCENARIO(busy_at_exit);
    SCENARIO(memory);
    SCENARIO(long_run);
    SCENARIO(build);
    SCENARIO(queues);
    SCENARIO(variable);
    return 99;
}
