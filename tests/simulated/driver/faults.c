/* The ways in which the simulated driver misbehaves. -DFAULT=name picks one.
 *
 * The choice is made at compile time so that a failure follows from the calls and the library alone, as it
 * does with a real driver. Crashes are real faults, not raise(), so they have a code and an address. */
#include "driver.h"
#include <limits.h>
#include <pthread.h>
#include <locale.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#ifndef _WIN32
#include <dlfcn.h>
#include <sys/mman.h>
#endif

enum fault {
    FAULT_none,
    FAULT_flaky_unmap,
    FAULT_flaky_unmap_thread,
    FAULT_unbuilt_binary,
    FAULT_host_overrun,
    FAULT_unload_handler,
    FAULT_startup,
    FAULT_leak,
    FAULT_poison,
    FAULT_locale,
    FAULT_spin,
    FAULT_wrong_type,
    FAULT_lenient,
    FAULT_bit_count,
    FAULT_growth,
    FAULT_cache,
    FAULT_gpu,
};

#define JOIN(a, b) a##b
#define NAMED(name) JOIN(FAULT_, name)
static const enum fault fault = NAMED(FAULT);

enum { UNMAP_ODDS = 400, LARGE_BUFFER = 1 << 20, LEAKS_ALLOWED = 3, POISON_PATTERN_SIZE = 16 };
enum { OP_BIT_COUNT = 205, STAGING_BYTES = 2000, CACHED_BLOCKS = 300 };

static atomic_uint leaks;
static atomic_bool poisoned, has_faulted;
static pid_t owner;

/* A field of a structure that was never allocated. Inlined, so that each fault has its own address. */
static inline __attribute__((always_inline)) void read_null_field(uintptr_t offset)
{
    volatile uintptr_t address = offset;
    (void)*(volatile int *)address;
}

/* There is no generator state, so forks of one process do not all fail at the same unmap. */
static bool one_in(unsigned odds)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t bits = (time.tv_sec * 1000000000ull + time.tv_nsec) ^ (uint64_t)getpid() << 40;
    for (int round = 0; round < 3; round++) bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15ull;
    return (bits >> 32) % odds == 0;
}

/* unload_handler: SIGSEGV at exit, in a handler whose library is gone. */
void fault_on_start(void)
{
    owner = getpid();
#ifndef _WIN32
    if (fault != FAULT_unload_handler) return;
    Dl_info self;
    char path[PATH_MAX];
    dladdr(&the_platform, &self);
    const char *slash = strrchr(self.dli_fname, '/');
    int directory = slash ? slash + 1 - self.dli_fname : 0;
    snprintf(path, sizeof path, "%.*slibsimulated_probe.so", directory, self.dli_fname);
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        fprintf(stderr, "simulated driver: %s\n", dlerror());
        exit(EXIT_FAILURE);
    }
    uintptr_t page_size = sysconf(_SC_PAGESIZE);
    uintptr_t page = (uintptr_t)dlsym(library, "probe_clean_up") & -page_size;
    dlclose(library);
    /* Keep the place empty, or the crash would depend on what is loaded there next. */
    mmap((void *)page, page_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
#endif
}

/* startup: SIGSEGV in clGetExtensionFunctionAddress, the first function that a loader calls. */
void fault_on_lookup(void)
{
    if (fault == FAULT_startup) read_null_field(0x08);
}

/* locale: SIGABRT in clBuildProgram unless LC_CTYPE is "C". */
void fault_on_build(void)
{
    if (fault != FAULT_locale || !strcmp(setlocale(LC_CTYPE, NULL), "C")) return;
    fputs("simulated driver: the lexer's character table does not match the locale\n", stderr);
    abort();
}

/* bit_count: SIGSEGV in clBuildProgram on SPIR-V's OpBitCount, once a specialisation constant is set. */
void fault_on_instruction(unsigned opcode, bool is_specialised)
{
    if (fault == FAULT_bit_count && opcode == OP_BIT_COUNT && is_specialised) read_null_field(0x38);
}

/* unbuilt_binary: SIGSEGV in clCreateKernelsInProgram, in place of CL_INVALID_PROGRAM_EXECUTABLE. */
void fault_on_unbuilt_binary(void)
{
    if (fault == FAULT_unbuilt_binary) read_null_field(0x18);
}

/* leak: each fill keeps a part of the quota for good, and three of them use it all up. */
bool fault_is_out_of_quota(void)
{
    return leaks >= LEAKS_ALLOWED;
}

/* host_overrun: a read that reaches the end of a buffer copies the padding of its last line too. */
size_t fault_read_size(cl_mem buffer, size_t offset, size_t size)
{
    bool padded = !(buffer->flags & CL_MEM_USE_HOST_PTR);
    bool overruns = fault == FAULT_host_overrun && padded && offset + size == buffer->size;
    return overruns ? size + -buffer->size % LINE_SIZE : size;
}

/* poison: after a fill with a 16-byte pattern, SIGSEGV in clEnqueueCopyBuffer on any buffers. */
void fault_on_fill(size_t pattern_size)
{
    if (fault == FAULT_leak) leaks++;
    if (fault == FAULT_poison && pattern_size == POISON_PATTERN_SIZE) poisoned = true;
}

/* growth: a copy within one buffer never frees its staging block. cache: the same, but only up to a limit. */
static void keep_staging_block(void)
{
    static void *volatile latest;
    static atomic_uint kept;
    if (fault == FAULT_growth || (fault == FAULT_cache && kept++ < CACHED_BLOCKS)) latest = malloc(STAGING_BYTES);
    (void)latest;
}

void fault_on_copy(cl_command_queue queue, bool within_buffer)
{
    if (poisoned) read_null_field(0x28);
    if (within_buffer) keep_staging_block();
    if (within_buffer) queue->copied_within_buffer = true;
}

/* spin: after a copy within one buffer clFinish never returns, and is busy all the while. */
void fault_on_finish(cl_command_queue queue)
{
    while (fault == FAULT_spin && queue->copied_within_buffer) continue;
}

#ifdef _WIN32
static void touch_truncated_file(void) { read_null_field(0x58); }
static void touch_revoked_page(void) { read_null_field(0x68); }
#else
static void touch_truncated_file(void)
{
    *(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, memfd_create("staging", 0), 0) = 0;
}

static void touch_revoked_page(void)
{
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}
#endif

/* flaky_unmap: now and then, SIGBUS in the unmap of a large buffer that was mapped for writing.
 * flaky_unmap_thread: the same, but SIGSEGV on the driver's thread when the unmap's turn comes. */
void fault_on_unmap(cl_mem buffer, cl_map_flags flags, struct command *command)
{
    bool written = flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION);
    if (!written || buffer->size < LARGE_BUFFER) return;
    if (fault == FAULT_flaky_unmap && one_in(UNMAP_ODDS)) touch_truncated_file();
    if (fault == FAULT_flaky_unmap_thread && one_in(UNMAP_ODDS)) command->after = touch_revoked_page;
}

/* wrong_type: a buffer of more than a page says that it is a pipe. */
cl_mem_object_type fault_type_of(cl_mem buffer)
{
    return fault == FAULT_wrong_type && buffer->size > 4096 ? CL_MEM_OBJECT_PIPE : CL_MEM_OBJECT_BUFFER;
}

/* lenient: a fill is accepted though its pattern does not divide its offset. */
bool fault_accepts_any_offset(void)
{
    return fault == FAULT_lenient;
}

/* gpu: the device is a GPU, and like NVIDIA's it is gone in a forked child of the process that found it. */
cl_device_type fault_device_type(void)
{
    return fault == FAULT_gpu ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU;
}

bool fault_is_disconnected(void)
{
    return fault == FAULT_gpu && getpid() != owner;
}

/* gpu: SIGSEGV in clCreateContextFromType, in place of CL_INVALID_DEVICE_TYPE. */
void fault_on_context_type(cl_device_type type)
{
    if (fault == FAULT_gpu && !type) read_null_field(0x48);
}

static void fault_device(void)
{
    has_faulted = true;
}

/* gpu: a launch with an offset faults on the device. Each way to wait then has its own code, as on NVIDIA's. */
void fault_on_launch(const size_t *offset, struct command *command)
{
    if (fault == FAULT_gpu && offset && offset[0]) command->after = fault_device;
}

cl_int fault_after_launch(cl_int code)
{
    return has_faulted ? code : CL_SUCCESS;
}
