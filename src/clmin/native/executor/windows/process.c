/* This process: its command line, its libraries and its state. */
#include "win32.h"

#include <fcntl.h>
#include <io.h>
#include <locale.h>

enum { LARGEST_STACK = 1 << 30, SSE_MASKS_AT = 7, SSE_FLAGS = 0x3f, REMOVALS = 20, REMOVAL_MS = 100 };

int __wgetmainargs(int *count, wchar_t ***words, wchar_t ***environment, int expands, int *new_mode);

/* Words that reach us through cmd or PowerShell come as one: in hexadecimal, with a zero after each. */
static char **decoded(int *count, char *digits)
{
    size_t size = strlen(digits) / 2;
    char **words = calloc(size + 2, sizeof *words);
    words[0] = "clmin-executor";
    for (size_t i = 0; i < size; i++)
        digits[i] = (char)strtol((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    digits[size] = 0;
    *count = 1;
    for (char *at = digits; at < digits + size; at += strlen(at) + 1) words[(*count)++] = at;
    return words;
}

char **begin_process(int *count, char **words)
{
    wchar_t **wide, **environment;
    __wgetmainargs(count, &wide, &environment, false, &(int){0});
    words = calloc((size_t)*count + 1, sizeof *words);
    for (int i = 0; i < *count; i++) words[i] = narrow(wide[i], malloc(3 * wcslen(wide[i]) + 1));
    _setmode(_fileno(stdout), _O_BINARY);
    setvbuf(stderr, NULL, _IONBF, 0);
    return *count == 3 && !strcmp(words[1], "encoded") ? decoded(count, words[2]) : words;
}

/* `clmin apply`, which must not be a debugger. */
static int start(char **variables)
{
    return run_to_its_end(&(struct launch){.words = split_at_command(variables), .variables = variables},
                          NULL);
}

/* Waits for its input to close, which happens however clmin ends. Dying replays may hold files for a while.
 */
static int remove_later(const char *directory)
{
    read_all((file_t)GetStdHandle(STD_INPUT_HANDLE), &(char){0}, 1);
    const wchar_t *path = WIDE_PATH(directory);
    for (int tries = 0; tries < REMOVALS; tries++, Sleep(REMOVAL_MS)) {
        empty_directory(directory);
        if (RemoveDirectoryW(path) || GetFileAttributesW(path) == INVALID_FILE_ATTRIBUTES) return 0;
    }
    return EXIT_FAILED;
}

int run_system_command(char **words)
{
    if (!strcmp(*words, "confine")) return confine(words + 1);
    if (!strcmp(*words, "facts")) return print_facts();
    if (!strcmp(*words, "survey")) return print_survey();
    if (!strcmp(*words, "start")) exit(start(words + 1));
    if (!strcmp(*words, "print") && words[1]) return print_file(words[1]);
    return !strcmp(*words, "remove") && words[1] ? remove_later(words[1]) : -1;
}

void *open_library(const char *path)
{
    void *library = LoadLibraryExW(WIDE_PATH(path), NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    if (!library) leave(EXIT_NO_LIBRARY, "no OpenCL library: %s: %s", path, last_error());
    return library;
}

void *open_usual_library(void)
{
    void *library = LoadLibraryW(L"OpenCL.dll");
    if (!library) leave(EXIT_NO_LIBRARY, "no OpenCL library: OpenCL.dll: %s", last_error());
    return library;
}

void close_library(void *library) { FreeLibrary(library); }

void *find_symbol(void *library, const char *name) { return (void *)GetProcAddress(library, name); }

bool path_of_code(const void *address, char path[LONGEST_PATH])
{
    HMODULE module;
    wchar_t wide[LONGEST_PATH / 3];
    DWORD how = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    if (!GetModuleHandleExW(how, address, &module) || !GetModuleFileNameW(module, wide, COUNT_OF(wide)))
        return false;
    for (char *at = narrow(wide, path); (at = strchr(at, '\\'));) *at = '/';
    return true;
}

bool get_variable(const char *name, char value[LONGEST_PATH])
{
    wchar_t wide[LONGEST_PATH / 3];
    DWORD length = GetEnvironmentVariableW(WIDE(name), wide, COUNT_OF(wide));
    return length && length < COUNT_OF(wide) && narrow(wide, value);
}

/* A driver sees the application's locale only if they share the system's C runtime, which this one is not. */
static bool set_locale(const char *name)
{
    char *(*set)(int, const char *) = (void *)GetProcAddress(LoadLibraryW(L"ucrtbase.dll"), "setlocale");
    return (set && set(LC_ALL, name)) | !!setlocale(LC_ALL, name);
}

static void set_traps(const char *names)
{
    unsigned control = __builtin_ia32_stmxcsr() & ~SSE_FLAGS;
    for (size_t i = 0; i < COUNT_OF(FP_TRAPS); i++) {
        unsigned mask = (unsigned)FP_TRAPS[i].number << SSE_MASKS_AT;
        control = strstr(names, FP_TRAPS[i].name) ? control & ~mask : control | mask;
    }
    __builtin_ia32_ldmxcsr(control);
}

/* The size of the first thread's stack is fixed when a program is linked. A fiber can have any. */
static struct {
    size_t size;
    void *caller, *fiber;
    void (*function)(void *), *argument;
    unsigned control; /* of floating point, which each fiber has for itself */
} main_stack;

static void WINAPI run_fiber(void *unused)
{
    for ((void)unused;; SwitchToFiber(main_stack.caller)) {
        __builtin_ia32_ldmxcsr(main_stack.control);
        main_stack.function(main_stack.argument);
        main_stack.control = __builtin_ia32_stmxcsr();
    }
}

void call_on_main_stack(void (*function)(void *), void *argument)
{
    if (main_stack.size && !main_stack.caller && (main_stack.caller = ConvertThreadToFiber(NULL)))
        main_stack.fiber = CreateFiberEx(0, main_stack.size, 0, run_fiber, NULL);
    if (!main_stack.fiber) return function(argument);
    main_stack.function = function;
    main_stack.argument = argument;
    main_stack.control = __builtin_ia32_stmxcsr();
    SwitchToFiber(main_stack.fiber);
    __builtin_ia32_ldmxcsr(main_stack.control);
}

static void limit_stack(uint64_t size)
{
    ULONG_PTR low, high;
    GetCurrentThreadStackLimits(&low, &high);
    if (size != high - low) main_stack.size = size < LARGEST_STACK ? size : LARGEST_STACK;
}

/* Signals and the other limits, from a trace of another system, have no counterpart. */
void set_process_state(const char *what, const char *name, const char *value)
{
    if (!strcmp(what, "env")) _wputenv_s(WIDE(name), WIDE(value));
    if (!strcmp(what, "locale") && !set_locale(value))
        fprintf(stderr, "clmin: this machine lacks the locale %s\n", value);
    if (!strcmp(what, "limit") && !strcmp(name, "stack")) limit_stack(strtoull(value, NULL, 10));
    if (!strcmp(what, "fp_traps")) set_traps(value);
}

long long memory_in_use(void)
{
    PROCESS_MEMORY_COUNTERS counters;
    if (!GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters))
        give_up("cannot measure memory: %s", last_error());
    return (long long)counters.PagefileUsage;
}

void perturb_memory(void)
{ /* Windows's heap cannot be asked to, once it is in use. */
}

void flush_streams(void)
{
    int (*flush_drivers)(FILE *) = FUNCTION_OF(L"ucrtbase.dll", "fflush");
    if (flush_drivers) flush_drivers(NULL);
    fflush(NULL);
}

/* _exit would still tell each DLL, and a driver's may be the very thing that crashes. */
_Noreturn void quit(int status)
{
    for (;;) TerminateProcess(GetCurrentProcess(), (UINT)status);
}
