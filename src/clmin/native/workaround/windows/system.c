/* What workarounds ask of Windows. */
#include "../engine.h"
#include "../../common/inject_windows.h"
#include "system.h"

#include <errno.h>
#include <float.h>
#include <locale.h>

enum { MILLISECONDS_TO_START = 60000, LONGEST_PATH = 32768 };

NTSYSAPI BOOLEAN NTAPI RtlDllShutdownInProgress(void);
extern IMAGE_DOS_HEADER __ImageBase;
static SRWLOCK locks[] = {[CALLS] = SRWLOCK_INIT, [STATE] = SRWLOCK_INIT};

/* DLLs still make calls after the exit has ended all other threads, of which one may have held the lock. */
void take_lock(enum lock lock)
{
    if (!RtlDllShutdownInProgress()) AcquireSRWLockExclusive(&locks[lock]);
}

void give_lock(enum lock lock)
{
    if (!RtlDllShutdownInProgress()) ReleaseSRWLockExclusive(&locks[lock]);
}

void once(void (*function)(void))
{
    static INIT_ONCE flag = INIT_ONCE_STATIC_INIT;
    BOOL is_first;
    if (!InitOnceBeginInitialize(&flag, 0, &is_first, NULL) || !is_first) return;
    function();
    InitOnceComplete(&flag, 0, NULL);
}

static wchar_t *wide_of(const char *text)
{
    int count = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
    wchar_t *wide = allocate((size_t)(count + 1) * sizeof *wide);
    MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    return wide;
}

static wchar_t *file_of(HMODULE module)
{
    wchar_t *path = allocate(LONGEST_PATH * sizeof *path);
    GetModuleFileNameW(module, path, LONGEST_PATH);
    return path;
}

static HMODULE module_of(const void *address, DWORD flags)
{
    HMODULE module = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, address, &module);
    return module;
}

/* There is no fork. So the program is started again, and start.c answers before its entry point is reached.
 */
bool copy_finds_the_driver(void)
{
    /* The executor gets only rules for the driver that it runs. */
    if ((HMODULE)&__ImageBase == GetModuleHandleW(NULL)) return true;
    HMODULE loader =
        module_of(core_function(CALL_clGetPlatformIDs), GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
    wchar_t *program = file_of(NULL), *library = file_of((HMODULE)&__ImageBase), *question = file_of(loader);
    /* What a driver says as it starts, the application is about to hear itself. */
    STARTUPINFOW start = {.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES, .lpTitle = question};
    memmove(question + wcslen(QUESTION), question, (LONGEST_PATH - 1 - wcslen(QUESTION)) * sizeof *question);
    memcpy(question, QUESTION, wcslen(QUESTION) * sizeof *question);
    PROCESS_INFORMATION copy;
    DWORD status = 0;
    if (CreateProcessW(program, NULL, NULL, NULL, FALSE, CREATE_SUSPENDED | DETACHED_PROCESS, NULL, NULL,
                       &start, &copy)) {
        if (!inject_library(&copy, library) && ResumeThread(copy.hThread) != (DWORD)-1)
            WaitForSingleObject(copy.hProcess, MILLISECONDS_TO_START);
        GetExitCodeProcess(copy.hProcess, &status);
        TerminateProcess(copy.hProcess, 0);
        CloseHandle(copy.hThread);
        CloseHandle(copy.hProcess);
    }
    free(program), free(library), free(question);
    return status == DRIVER_FOUND;
}

static void *in_runtime(const wchar_t *runtime, const char *name)
{
    HMODULE module = GetModuleHandleW(runtime);
    return module ? (void *)GetProcAddress(module, name) : NULL;
}

/* Each C runtime that is loaded has a copy of the environment. One that comes later copies the process's. */
void set_environment(const char *name, const char *value)
{
    wchar_t *key = wide_of(name), *text = wide_of(value ? value : ""), *home = _wgetenv(L"USERPROFILE");
    if (home && !wcsncmp(text, L"~/", 2)) {
        wchar_t *path = allocate((wcslen(home) + wcslen(text)) * sizeof *path);
        wcscat(wcscpy(path, home), text + 1);
        free(text);
        text = path;
    }
    for (const wchar_t *const *runtime = (const wchar_t *[]){L"ucrtbase.dll", L"msvcrt.dll", NULL}; *runtime;
         runtime++) {
        int (*put)(const wchar_t *, const wchar_t *) = in_runtime(*runtime, "_wputenv_s");
        if (put) put(key, text);
    }
    SetEnvironmentVariableW(key, value ? text : NULL);
    free(key), free(text);
}

/* The size of a stack is fixed when the program is linked. */
void raise_stack_limit(size_t bytes)
{
    (void)bytes;
    if (getenv(VERBOSE_VARIABLE))
        fputs("clmin: stack_mebibytes does nothing on Windows; use large_stack\n", stderr);
}

void keep_loaded(const void *address) { module_of(address, GET_MODULE_HANDLE_EX_FLAG_PIN); }

FILE *open_stream(const char *path)
{
    wchar_t *wide = wide_of(path);
    FILE *file = _wfopen(wide, L"rbN");
    int error = errno;
    free(wide);
    errno = error;
    return file;
}

void *share_file(const char *path, size_t size)
{
    wchar_t *wide = wide_of(path);
    HANDLE file =
        CreateFileW(wide, GENERIC_READ | GENERIC_WRITE,
                    FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL, OPEN_EXISTING, 0, NULL);
    free(wide);
    if (file == INVALID_HANDLE_VALUE) return NULL;
    HANDLE mapping =
        GetFileSize(file, NULL) == size ? CreateFileMappingW(file, NULL, PAGE_READWRITE, 0, 0, NULL) : NULL;
    void *shared = mapping ? MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, size) : NULL;
    if (mapping) CloseHandle(mapping);
    CloseHandle(file);
    return shared;
}

static DWORD WINAPI start_errand(void *errand) { return run_errand(errand), 0; }

bool run_in_new_thread(struct errand *errand, size_t stack)
{
    HANDLE thread = RtlDllShutdownInProgress() ? NULL
                                               : CreateThread(NULL, stack, start_errand, errand,
                                                              STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!thread) return false;
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
    return true;
}

/* A driver sees the application's locale only if they share the system's C runtime. */
static word in_c_locale(struct call *call)
{
    int (*configure)(int) = in_runtime(L"ucrtbase.dll", "_configthreadlocale");
    char *(*set_locale)(int, const char *) = in_runtime(L"ucrtbase.dll", "setlocale");
    if (!configure || !set_locale) return proceed(call);
    int mode = configure(_ENABLE_PER_THREAD_LOCALE);
    char *usual = _strdup(set_locale(LC_ALL, NULL));
    set_locale(LC_ALL, "C");
    word result = proceed(call);
    set_locale(LC_ALL, usual);
    configure(mode);
    free(usual);
    return result;
}

word on_plain_thread(struct call *call)
{
    unsigned usual = _controlfp(0, 0);
    if (rules.no_traps) _controlfp(_MCW_EM, _MCW_EM);
    word result = rules.c_locale ? in_c_locale(call) : proceed(call);
    if (rules.no_traps) _clearfp(), _controlfp(usual, _MCW_EM);
    return result;
}
