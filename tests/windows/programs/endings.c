/* Ends in the way that its argument names. It uses no OpenCL. */
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static char *closed_page;
static volatile int zero;

static int read_at(uintptr_t address) { return *(volatile int *)(address + (uintptr_t)zero); }

static DWORD WINAPI read_null(void *unused) { return (void)unused, (DWORD)read_at(8); }

static void fail_fast(int reason) { __asm__ volatile("int $0x29" : : "c"(reason)); }

static int recurse(int depth)
{
    volatile char frame[512] = {(char)depth};
    return zero ? 0 : recurse(depth + 1) + frame[0];
}

/* As a JVM does for its safepoints. */
static LONG WINAPI open_page(EXCEPTION_POINTERS *exception)
{
    if (exception->ExceptionRecord->ExceptionInformation[1] != (uintptr_t)closed_page)
        return EXCEPTION_CONTINUE_SEARCH;
    VirtualAlloc(closed_page, 1, MEM_COMMIT, PAGE_READWRITE);
    return EXCEPTION_CONTINUE_EXECUTION;
}

static LONG WINAPI exit_instead(EXCEPTION_POINTERS *exception) { exit(!!exception); }

static LONG WINAPI abort_instead(EXCEPTION_POINTERS *exception) { (void)exception, abort(); }

static LONG WINAPI fault_again(EXCEPTION_POINTERS *exception)
{
    return exception->ExceptionRecord->ExceptionCode == EXCEPTION_ACCESS_VIOLATION
               ? 7 / zero
               : EXCEPTION_CONTINUE_SEARCH;
}

/* As a JVM's does while it writes its log. */
static LONG WINAPI probe_and_exit(EXCEPTION_POINTERS *exception)
{
    static int has_begun;
    if (has_begun++) return EXCEPTION_CONTINUE_SEARCH;
    for (int i = 0; i < 300; i++) IsBadReadPtr((void *)16, 4);
    exit(!!exception);
}

static LONG WINAPI fault_for_ever(EXCEPTION_POINTERS *exception) { return read_at(!exception); }

static void recover_from_a_fault(void)
{
    closed_page = VirtualAlloc(NULL, 1, MEM_RESERVE, PAGE_READWRITE);
    AddVectoredExceptionHandler(0, open_page);
    read_at((uintptr_t)closed_page);
}

static int run_again(const char *program, const char *way, DWORD milliseconds)
{
    char line[MAX_PATH + 32];
    snprintf(line, sizeof line, "\"%s\" %s", program, way);
    PROCESS_INFORMATION child;
    DWORD status = 0;
    CreateProcessA(NULL, line, NULL, NULL, FALSE, 0, NULL, NULL, &(STARTUPINFOA){.cb = sizeof(STARTUPINFOA)},
                   &child);
    if (!WaitForSingleObject(child.hProcess, milliseconds)) GetExitCodeProcess(child.hProcess, &status);
    return (int)status;
}

int main(int count, char **words)
{
#define IS(name) !strcmp(words[1], name)
    if (IS("words"))
        for (int i = 2; i < count; i++) printf("[%s]\n", words[i]);
    if (IS("null")) read_null(NULL);
    if (IS("thread")) WaitForSingleObject(CreateThread(NULL, 0, read_null, NULL, 0, NULL), INFINITE);
    if (IS("stack")) return recurse(0);
    if (IS("divide")) return 7 / zero;
    if (IS("heap")) RaiseException(0xC0000374, EXCEPTION_NONCONTINUABLE, 0, NULL);
    if (IS("fail_fast")) fail_fast(2);
    if (IS("fast_abort")) fail_fast(7);
    if (IS("abort")) abort();
    if (IS("assert")) assert(count == 99);
    if (IS("three")) return 3;
    if (IS("recovers") || IS("recovers_and_fails") || IS("recovers_and_divides")) recover_from_a_fault();
    if (IS("recovers_and_fails")) return 1;
    if (IS("recovers_and_divides")) return 7 / zero;
    if (IS("handler_exits")) AddVectoredExceptionHandler(0, exit_instead), read_null(NULL);
    if (IS("handler_aborts")) AddVectoredExceptionHandler(0, abort_instead), read_null(NULL);
    if (IS("handler_faults")) AddVectoredExceptionHandler(0, fault_again), read_null(NULL);
    if (IS("handler_probes")) AddVectoredExceptionHandler(0, probe_and_exit), read_null(NULL);
    if (IS("handler_recurses")) AddVectoredExceptionHandler(0, fault_for_ever), read_null(NULL);
    if (IS("unwinds")) return IsBadReadPtr((void *)8, 4);
    if (IS("launcher")) return run_again(words[0], "null", INFINITE);
    if (IS("leaves_a_child")) return run_again(words[0], "sleeps", 0);
    if (IS("sleeps")) Sleep(INFINITE);
    for (char *block; IS("grows") && (block = malloc(16 << 20)); Sleep(20))
        memset(block, 1, 16 << 20), printf("%p\n", block);
    return 0;
}
