"""repro.c on Windows, for MinGW and for Microsoft's compiler."""

from clmin.plan.steps import CALLBACK_WAIT_SECONDS
from clmin.render.c.dialect import Dialect

_HELPERS = {
    "CL": """
/* OpenCL is loaded at run time, so that it can be unloaded. */
#define CL(function) ((__typeof__(function) *)look_up(#function))
static HMODULE library;
static void *look_up(const char *name)
{
    if (!library) library = LoadLibraryA(OPENCL_LIBRARY);
    require(library != NULL, OPENCL_LIBRARY);
    void *function = (void *)GetProcAddress(library, name);
    require(function != NULL, name);
    return function;
}""",
    "unload_opencl": """
static void unload_opencl(void)
{
    if (library) FreeLibrary(library);
    library = NULL;
}""",
    "allocate": """
/* Zeroed memory at the start of a page, which leaves the driver's heap as it is. */
static void *allocate(size_t size)
{
    void *pages = VirtualAlloc(NULL, size + 1, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    require(pages != NULL, "VirtualAlloc");
    return pages;
}""",
    "allocate_guarded": """
/* Zeroed memory that is followed by `guard` unreadable bytes, or more. */
static void *allocate_guarded(size_t size, size_t guard)
{
    size_t readable = (size / 4096 + 1) * 4096;
    char *pages = VirtualAlloc(NULL, readable + guard, MEM_RESERVE, PAGE_NOACCESS);
    require(pages && VirtualAlloc(pages, readable, MEM_COMMIT, PAGE_READWRITE), "VirtualAlloc");
    return pages + readable - size;
}""",
    "take_away": """
/* Stands for the application's freeing of the block. */
static void take_away(void *block, size_t size)
{
    DWORD before;
    require(VirtualProtect(block, size, PAGE_NOACCESS, &before), "VirtualProtect");
}""",
    "capture_output": r"""
/* The output goes to a file, so that it can be checked. */
static int captured, real_output, real_errors;
static void capture_output(int errors_too)
{
    captured = _open(_tempnam(NULL, "output"), _O_CREAT | _O_EXCL | _O_RDWR | _O_TEMPORARY, 0600);
    require(captured >= 0, "_open");
    real_output = _dup(1), real_errors = _dup(2);
    _dup2(captured, 1);
    if (errors_too) _dup2(1, 2);
}

/* Prints it after all, and returns it between two newlines. A driver may have another C runtime's buffers. */
static char *end_capture(void)
{
    FARPROC flush = GetProcAddress(GetModuleHandleA("ucrtbase.dll"), "fflush");
    if (flush) ((int (*)(FILE *))(void *)flush)(NULL);
    fflush(NULL);
    long size = _lseek(captured, 0, SEEK_END);
    char *text = calloc((size_t)size + 3, 1);
    _dup2(real_output, 1), _dup2(real_errors, 2);
    _lseek(captured, 0, SEEK_SET);
    require(text && (size = _read(captured, text + 1, (unsigned)size)) >= 0, "_read");
    fwrite(text + 1, 1, (size_t)size, stdout);
    fflush(stdout);
    text[0] = text[size + 1] = '\n';
    return text;
}""",
    "fail_if_matches": r"""
static void fail_if_matches(const char *output, const char *text)
{
    if (!strstr(output, text)) return;
    fprintf(stderr, "wrong result: the output matches\n");
    _Exit(FAILED);
}""",
    "memory_in_use": """
static long long memory_in_use(void)
{
    PROCESS_MEMORY_COUNTERS counters;
    require(GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters), "GetProcessMemoryInfo");
    return (long long)counters.PagefileUsage;
}""",
    "seconds_now": """
static double seconds_now(void) { return (double)GetTickCount64() / 1000; }""",
    "start_thread": """
static HANDLE start_thread(LPTHREAD_START_ROUTINE run, size_t stack_size)
{
    HANDLE thread = CreateThread(NULL, stack_size, run, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    require(thread != NULL, "CreateThread");
    return thread;
}""",
    "take_own_processor": """
/* Threads that wake each other tend to share a processor, where their calls can never overlap. */
static void take_own_processor(void)
{
    static LONG taken;
    static _Thread_local int has_one;
    DWORD_PTR allowed, all;
    if (has_one++ || !GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all)) return;
    DWORD_PTR left = allowed;
    for (LONG skip = InterlockedIncrement(&taken); skip > 0; skip--)
        if (!(left &= left - 1)) left = allowed;
    SetThreadAffinityMask(GetCurrentThread(), left & ~(left - 1));
}""",
    "meet": """
/* Spins until all have arrived, so that their next calls start together. */
static void meet(volatile LONG *arrived, LONG threads)
{
    take_own_processor();
    LONG all = (InterlockedExchangeAdd(arrived, 1) / threads + 1) * threads;
    for (unsigned long spins = 0; *arrived < all; spins++)
        if (spins > 20000) SwitchToThread();
}""",
}

WINDOWS = Dialect(
    helpers=_HELPERS,
    prologue=("setvbuf(stderr, NULL, _IONBF, 0);",),
    has_weak_symbols=False,
    has_regular_expressions=False,
    putenv="_putenv",
    ignore_signal="",
    set_limit="",
    set_stack_limit="",
    set_traps="_controlfp(_MCW_EM & ~({traps}), _MCW_EM);",
    trap_names={
        "invalid": "_EM_INVALID",
        "divbyzero": "_EM_ZERODIVIDE",
        "overflow": "_EM_OVERFLOW",
        "underflow": "_EM_UNDERFLOW",
        "inexact": "_EM_INEXACT",
    },
    sleep="Sleep({milliseconds});",
    thread_type="HANDLE",
    thread_head="static DWORD WINAPI {name}(void *unused)",
    thread_end="return (void)unused, 0;",
    join="WaitForSingleObject({thread}, INFINITE);",
    counter_type="LONG",
    once=("static LONG called;", "if (InterlockedExchange(&called, 1)) return;"),
    semaphore_type="HANDLE",
    make_semaphore="{semaphore} = CreateSemaphoreA(NULL, 0, MAXLONG, NULL);",
    post="ReleaseSemaphore({semaphore}, 1, NULL);",
    wait="WaitForSingleObject({semaphore}, INFINITE);",
    wait_briefly=f"WaitForSingleObject({{semaphore}}, {CALLBACK_WAIT_SECONDS * 1000});",
)
