"""The functions that a repro may need, and the headers that declare what it uses."""

import re

from clmin.api.answers import ELEMENTS, FLOATS
from clmin.plan.steps import (
    AMPLE_BYTES,
    AMPLE_ROUNDS,
    BUILD_LOG_MARKS,
    CALLBACK_WAIT_SECONDS,
    GROWING,
    LEAST_BYTES,
    LEAST_BYTES_A_ROUND,
    LEAST_ROUNDS,
)
from clmin.render.c.unit import Unit
from clmin.render.draft import helpers_used
from clmin.render.system import System
from clmin.render.withholding import MISSING

_SURELY_GRANTED = 256 << 20


def _expect(kind: str, is_near: bool) -> str:
    ctype, load = (
        ("cl_ushort", "from_half") if kind == "half" else (f"cl_{kind}".replace("byte", "uchar"), "")
    )
    wide, shown = ("long long", "%lld") if ELEMENTS[kind][0] == "i" else ("unsigned long long", "%llu")
    if kind in FLOATS:
        wide, shown = "double", "%.17g" if kind == "double" else "%.9g"
    head = f"static void expect_{kind}s{'_near' * is_near}("
    limits = f",\n{' ' * len(head)}double tolerance, double slack" * is_near
    got, wanted = (f"{load}({value})" if load else value for value in ("pair[0]", "pair[1]"))
    return f"""
{head}const void *result, size_t first, const void *expected, size_t count{limits})
{{
    for (size_t i = 0; i < count; i++) {{
        {ctype} pair[2];
        memcpy(&pair[0], (const char *)result + (first + i) * sizeof *pair, sizeof *pair);
        memcpy(&pair[1], (const char *)expected + i * sizeof *pair, sizeof *pair);
        {wide} got = {got}, wanted = {wanted};
        if ({"is_near(got, wanted, tolerance, slack)" if is_near else "got == wanted"}) continue;
        fprintf(stderr, "wrong result: element %zu is {shown}, expected {shown}\\n", first + i, got, wanted);
        _Exit(FAILED);
    }}
}}"""


# A helper comes after those that it uses. They leave through _Exit, because exit handlers can crash.
_HELPERS = {
    "CHECK": r"""
#define CHECK(status) check(status, __LINE__)
static void check(cl_int status, int line)
{
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "setup failed: error %d at line %d\n", status, line);
    _Exit(SETUP_FAILED);
}""",
    "require": r"""
static void require(int condition, const char *what)
{
    if (condition) return;
    fprintf(stderr, "setup failed: %s\n", what);
    _Exit(SETUP_FAILED);
}""",
    "watch": r"""
static cl_int watch(const char *function, cl_int status)
{
    if (status != WATCHED_ERROR) return status;
    fprintf(stderr, "%s returned %s\n", function, WATCHED_ERROR_NAME);
    _Exit(FAILED);
}""",
    "CL": """
/* OpenCL is loaded at run time, so that it can be unloaded. */
#define CL(function) ((__typeof__(function) *)look_up(#function))
static void *library;
static void *look_up(const char *name)
{
    if (!library) library = dlopen(OPENCL_LIBRARY, RTLD_NOW);
    require(library != NULL, OPENCL_LIBRARY);
    void *function = dlsym(library, name);
    require(function != NULL, name);
    return function;
}""",
    "unload_opencl": """
static void unload_opencl(void)
{
    if (library) dlclose(library);
    library = NULL;
}""",
    "find_platform": r"""
static cl_platform_id find_platform(const char *name, cl_uint fallback)
{
    cl_platform_id platforms[16] = {NULL};
    char names[16][128] = {""};
    cl_uint count = 0;
    CHECK(clGetPlatformIDs(16, platforms, &count));
    cl_uint chosen = fallback < count && fallback < 16 ? fallback : 0;
    for (cl_uint i = count < 16 ? count : 16; i-- > 0;) {
        clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof names[i] - 1, names[i], NULL);
        if (strcmp(names[i], name) == 0) chosen = i;
    }
    fprintf(stderr, "platform: %s\n", names[chosen]);
    return platforms[chosen];
}""",
    "find_extension": """
static void *find_extension(cl_platform_id platform, const char *name)
{
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    require(function != NULL, name);
    return function;
}""",
    "EXTENSION": """
#define EXTENSION(platform, name) ((name##_type)find_extension(platform, #name))""",
    "is_before": """
static int is_before(cl_platform_id platform, const char *extension, cl_version revision)
{
    cl_device_id devices[64] = {NULL};
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 64, devices, NULL);
    for (int i = 0; i < 64 && devices[i]; i++) {
        cl_name_version has[256] = {{0, ""}};
        clGetDeviceInfo(devices[i], CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof has, has, NULL);
        for (int j = 0; j < 256; j++)
            if (strcmp(has[j].name, extension) == 0 && has[j].version < revision) return 1;
    }
    return 0;
}""",
    "allocate": """
/* Zeroed memory at the start of a page, which leaves the driver's heap as it is. */
static void *allocate(size_t size)
{
    void *pages = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED, "mmap");
    return pages;
}""",
    "allocate_guarded": """
/* Zeroed memory that is followed by `guard` unreadable bytes, or more. */
static void *allocate_guarded(size_t size, size_t guard)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), readable = (size + page - 1) / page * page;
    char *pages = allocate(readable + guard);
    require(mprotect(pages + readable, guard, PROT_NONE) == 0, "mprotect");
    return pages + readable - size;
}""",
    "take_away": """
/* Stands for the application's freeing of the block. */
static void take_away(void *block, size_t size)
{
    size_t before = (size_t)block % (size_t)sysconf(_SC_PAGESIZE);
    require(mprotect((char *)block - before, before + size, PROT_NONE) == 0, "mprotect");
}""",
    "load_file": """
static void load_file(void *to, size_t size, const char *path)
{
    FILE *file = fopen(path, "rb");
    for (size_t loaded = 0; loaded < size;) {
        char chunk[4096]; /* the system refuses to read into some device mappings */
        size_t count = size - loaded < sizeof chunk ? size - loaded : sizeof chunk;
        require(file && fread(chunk, count, 1, file) == 1, path);
        memcpy((char *)to + loaded, chunk, count);
        loaded += count;
    }
    if (file) fclose(file);
}""",
    "load_text": """
static const char *load_text(size_t size, const char *path)
{
    char *text = calloc(size + 1, 1);
    require(text != NULL, "calloc");
    load_file(text, size, path);
    return text;
}""",
    "need_withheld": rf"""
static void need_withheld(const char *path)
{{
    struct stat facts;
    if (stat(path, &facts) == 0) return;
    fprintf(stderr, "setup failed: %s %s\n", path,
            "{MISSING}");
    _Exit(SETUP_FAILED);
}}""",
    "is_near": """
static int is_near(double got, double wanted, double tolerance, double slack)
{
    if (!isfinite(wanted)) return got == wanted || (isnan(got) && isnan(wanted));
    return fabs(got - wanted) <= fmax(tolerance * fabs(wanted), slack);
}""",
    "from_half": """
static double from_half(cl_ushort bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return (bits >> 15 ? -1 : 1) * (exponent < 31 ? size : fraction ? NAN : INFINITY);
}""",
    **{f"expect_{kind}s": _expect(kind, False) for kind in ELEMENTS if kind not in FLOATS},
    **{f"expect_{kind}s_near": _expect(kind, True) for kind in ELEMENTS},
    "EXPECT": r"""
#define EXPECT(expected, status) expect_status(status, expected, #expected)
static void expect_status(cl_int status, cl_int expected, const char *name)
{
    if (status == expected) return;
    fprintf(stderr, "wrong result: the call gave %d, expected %s (%d)\n", status, name, expected);
    _Exit(FAILED);
}""",
    "with_log": rf"""
static cl_int with_log(cl_program program, cl_int status)
{{
    cl_device_id devices[64] = {{NULL}};
    size_t size = 0;
    if (status == CL_SUCCESS || !program) return status;
    clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL);
    if (clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, 0, NULL, &size)) return status;
    char *log = calloc(size + 1, 1);
    clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, size, log, NULL);
    fprintf(stderr, "{BUILD_LOG_MARKS[0]}\n%s\n{BUILD_LOG_MARKS[1]}\n", log);
    free(log);
    return status;
}}""",
    "capture_output": r"""
/* The output goes to a file, so that it can be checked. */
static int captured, real_output, real_errors;
static void capture_output(int errors_too)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/output-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    require((captured = mkstemp(path)) >= 0 && unlink(path) == 0, "mkstemp");
    real_output = dup(1), real_errors = dup(2);
    dup2(captured, 1);
    if (errors_too) dup2(1, 2);
}

/* Prints it after all, and returns it between two newlines. */
static char *end_capture(void)
{
    fflush(NULL);
    size_t size = (size_t)lseek(1, 0, SEEK_END);
    char *text = calloc(size + 3, 1);
    dup2(real_output, 1), dup2(real_errors, 2);
    require(text && pread(captured, text + 1, size, 0) == (ssize_t)size, "pread");
    fwrite(text + 1, 1, size, stdout);
    fflush(stdout);
    text[0] = text[size + 1] = '\n';
    return text;
}""",
    "expect_line": r"""
static void expect_line(const char *output, const char *line)
{
    if (strstr(output, line)) return;
    fprintf(stderr, "wrong result: the output lacks this line:%s", line);
    _Exit(FAILED);
}""",
    "fail_if_matches": r"""
static void fail_if_matches(const char *output, const char *pattern)
{
    regex_t compiled;
    require(regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) == 0, "regcomp");
    if (regexec(&compiled, output, 0, NULL, 0) != 0) return;
    fprintf(stderr, "wrong result: the output matches\n");
    _Exit(FAILED);
}""",
    "set_limit": """
static void set_limit(int resource, unsigned long long value)
{
    struct rlimit limit;
    require(getrlimit(resource, &limit) == 0, "getrlimit");
    limit.rlim_cur = value < (unsigned long long)limit.rlim_max ? (rlim_t)value : limit.rlim_max;
    require(setrlimit(resource, &limit) == 0, "setrlimit");
}""",
    "set_stack_limit": """
/* New threads take their stack size from the limit that the process started with, unless told. */
static void set_stack_limit(unsigned long long bytes)
{
    set_limit(RLIMIT_STACK, bytes);
#ifdef __GLIBC__
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (bytes <= 1u << 30 && pthread_attr_setstacksize(&attributes, (size_t)bytes) == 0)
        pthread_setattr_default_np(&attributes);
#endif
}""",
    "memory_in_use": """
/* Private and shared pages, less what malloc holds free. */
static long long memory_in_use(void)
{
    long long shared = 0, data = 0, unused = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    require(statm && fscanf(statm, "%*d %*d %lld %*d %*d %lld", &shared, &data) == 2, "/proc/self/statm");
    fclose(statm);
#if __GLIBC__ == 2 && __GLIBC_MINOR__ >= 33
    unused = (long long)mallinfo2().fordblks;
#endif
    return (shared + data) * sysconf(_SC_PAGESIZE) - unused;
}""",
    "seconds_now": """
static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}""",
    "expect_steady": rf"""
/* Measures whenever the rounds have doubled. Exits when the time is up, or sooner if memory grows fast. */
static void expect_steady(long long rounds, double seconds)
{{
    static long long round, growing, before;
    static double start;
    round++;
    if (round & (round - 1)) return;
    long long now = memory_in_use(), grown = now - before;
    before = now;
    if (round == 1) start = seconds_now();
    if (round == 1) return;
    fprintf(stderr, "round %lld: %lld bytes more in each round\n", round, grown / (round / 2));
    growing = grown >= {LEAST_BYTES_A_ROUND} * (round / 2) ? growing + 1 : 0;
    double overdue = seconds_now() - start - seconds;
    int is_clear = growing >= 3 && grown >= {LEAST_BYTES};
    int is_last = 2 * round > rounds || (overdue >= 0 && (is_clear || round >= {AMPLE_ROUNDS})) ||
                  (overdue >= 1 && round >= {LEAST_ROUNDS});
    if ((is_last && is_clear) || (growing >= 2 && grown >= {AMPLE_BYTES >> 20} << 20)) {{
        fprintf(stderr, "{GROWING}\n");
        _Exit(FAILED);
    }}
    if (is_last) _Exit(0);
}}""",
    "start_thread": """
static pthread_t start_thread(void *(*run)(void *), size_t stack_size)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_size) pthread_attr_setstacksize(&attributes, stack_size);
    pthread_t thread;
    require(pthread_create(&thread, &attributes, run, NULL) == 0, "pthread_create");
    return thread;
}""",
    "wait_for": """
static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0 && errno == EINTR) continue;
}""",
    "wait_briefly_for": f"""
/* Gives up in the end, because a driver may call back late or never. */
static void wait_briefly_for(sem_t *semaphore)
{{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += {CALLBACK_WAIT_SECONDS};
    while (sem_timedwait(semaphore, &deadline) != 0 && errno == EINTR) continue;
}}""",
    "take_own_processor": """
/* Threads that wake each other tend to share a processor, where their calls can never overlap. */
static void take_own_processor(void)
{
    static atomic_uint taken;
    static _Thread_local int has_one;
    cpu_set_t allowed;
    if (has_one) return;
    has_one = 1;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    int skip = (int)((getpid() + atomic_fetch_add(&taken, 1)) % CPU_COUNT(&allowed));
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && skip-- != 0) CPU_CLR(cpu, &allowed);
    sched_setaffinity(0, sizeof allowed, &allowed);
}""",
    "meet": """
/* Spins until all have arrived, so that their next calls start together. */
static void meet(atomic_ulong *arrived, unsigned long threads)
{
    take_own_processor();
    unsigned long all = (atomic_fetch_add(arrived, 1) / threads + 1) * threads;
    for (unsigned long spins = 0; atomic_load(arrived) < all; spins++)
        if (spins > 20000) sched_yield();
}""",
}

_ISO_HEADERS = {
    "errno.h": "errno",
    "float.h": "_controlfp",
    "locale.h": "setlocale",
    "malloc.h": "mallinfo2",
    "math.h": "isnan INFINITY NAN",
    "stdatomic.h": "atomic_ulong atomic_flag",
    "stdint.h": "uintptr_t",
    "stdio.h": "fprintf fopen setvbuf",
    "stdlib.h": "_Exit atexit calloc _putenv",
    "string.h": "memcpy memset strcmp strlen strstr",
}
# A strict compiler hides these unless it is asked for them.
_SYSTEM_HEADERS = {
    "dispatch/dispatch.h": "dispatch_semaphore_t",
    "dlfcn.h": "dlopen",
    "fenv.h": "feenableexcept fenv_t",
    "pthread.h": "pthread_t pthread_attr_t",
    "regex.h": "regcomp",
    "sched.h": "sched_yield",
    "semaphore.h": "sem_t",
    "signal.h": "SIG_IGN",
    "stdlib.h": "putenv mkstemp",
    "sys/mman.h": "mmap",
    "sys/resource.h": "setrlimit getrusage",
    "sys/stat.h": "stat",
    "time.h": "timespec",
    "unistd.h": "sysconf execv getpid dup2",
}
# In this order, as the last needs the one before.
_WINDOWS_HEADERS = {
    "fcntl.h": "_O_RDWR",
    "io.h": "_dup",
    "windows.h": "DWORD GetCurrentProcess GetProcAddress GetTickCount64 HANDLE LONG Sleep VirtualAlloc",
    "psapi.h": "GetProcessMemoryInfo",
}
_FROWNED_ON_BY_MSVC = frozenset(("fopen", "_open", "_controlfp"))
_TEXT_OR_WORD = re.compile(r'"(?:[^"\\]|\\.)*+"|/\*.*?\*/|([A-Za-z_]\w*)', re.DOTALL)


def words_in(code: str) -> set[str]:
    """Identifiers, but not what strings and comments say."""
    return set(_TEXT_OR_WORD.findall(code))


def helpers_for(words: set[str], unit: Unit) -> list[str]:
    """The helpers that the code uses, with an empty line before each. Adds their words to `words`."""
    system, unloads = unit.subject.system, unit.survey.unloads
    words |= {"CL"} if unloads else set()
    found = helpers_used({**_HELPERS, **unit.dialect.helpers}, words, words_in)
    if unloads:
        found = [re.sub(r"\b(cl[A-Z]\w+)\(", r"CL(\1)(", code) for code in found]
    # Only Linux has the flag, and only a block that may exceed the machine's memory needs it.
    if unit.largest_allocation > _SURELY_GRANTED and system in (System.LINUX, System.ANDROID):
        wider = "MAP_ANONYMOUS | MAP_NORESERVE,\n                       -1"
        found = [code.replace("MAP_ANONYMOUS, -1", wider) for code in found]
    return [code.replace("OPENCL_LIBRARY", f'"{system.library}"') for code in found]


def includes_for(words: set[str], system: System) -> tuple[list[str], list[str]]:
    """Returns the definitions that must come before any header, and the include lines."""

    def needed(headers: dict[str, str]) -> list[str]:
        return [header for header, names in headers.items() if not words.isdisjoint(names.split())]

    if system is System.WINDOWS:
        switches = ["_CRT_SECURE_NO_WARNINGS"] * (not words.isdisjoint(_FROWNED_ON_BY_MSVC))
    else:
        switches = ["_GNU_SOURCE"] * bool(needed(_SYSTEM_HEADERS))
    headers = [*sorted({*needed(_ISO_HEADERS), *needed(_SYSTEM_HEADERS)}), *needed(_WINDOWS_HEADERS)]
    return [f"#define {name}" for name in switches], [f"#include <{header}>" for header in headers]
