/* Remembers the faults that a process has not recovered from.
 *
 * Runtimes fault on purpose, handle it and go on, while crash handlers exit, abort or jump out. So a thread
 * is watched from each fault until its stack shows that the handler has ended, and how. */
#include "linux.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "../../common/hash.h"

/* A handler that makes this many system calls has become the program. */
enum { REMEMBERED = 256, UNWOUND = 4, PATH_BYTES = 512, SPARED_BYTES = 384, MOST_WATCHED_STOPS = 400000 };
enum handler { RUNNING, JUMPED_OUT, RETURNED };

static struct fault {
    pid_t process, thread;
    int signal_number, code, stops;
    enum handler handler;
    bool is_self_sent;
    uint64_t spared_hash;
    unsigned long long address, stack_pointer, stack_end, offset;
    char module[PATH_BYTES];
    struct buffer frames;
} faults[REMEMBERED]; /* the oldest first */
static size_t fault_count;

void forget_faults(void)
{
    while (fault_count) free(faults[--fault_count].frames.data);
}

static void read_registers(pid_t thread, unsigned long long *counter, unsigned long long *stack_pointer)
{
    union {
        uint64_t wide[64];
        uint32_t narrow[128];
    } registers = {{0}};
    struct iovec filled = {&registers, sizeof registers};
    ptrace(PTRACE_GETREGSET, thread, (void *)NT_PRSTATUS, &filled);
    /* The size of the register set tells the processors apart, also for a 32-bit child. */
    switch (filled.iov_len) {
    case 27 * 8: *counter = registers.wide[16], *stack_pointer = registers.wide[19]; break;     /* x86-64 */
    case 34 * 8: *counter = registers.wide[32], *stack_pointer = registers.wide[31]; break;     /* aarch64 */
    case 17 * 4: *counter = registers.narrow[12], *stack_pointer = registers.narrow[15]; break; /* i386 */
    case 18 * 4: *counter = registers.narrow[15], *stack_pointer = registers.narrow[13]; break; /* ARM */
    default: *counter = *stack_pointer = 0;
    }
}

static void find_mappings(struct fault *fault, unsigned long long counter)
{
    char line[PATH_BYTES + 128], access[5];
    snprintf(line, sizeof line, "/proc/%d/maps", (int)fault->thread);
    FILE *maps = fopen(line, "re");
    strcpy(fault->module, "[unmapped]");
    while (maps && fgets(line, sizeof line, maps)) {
        unsigned long long start, end, offset;
        int name = 0;
        if (sscanf(line, "%llx-%llx %4s %llx %*s %*s %n", &start, &end, access, &offset, &name) < 4) continue;
        /* After an overflow the stack pointer lies below the stack. */
        if (!fault->stack_end && end > fault->stack_pointer && access[1] == 'w') fault->stack_end = end;
        if (counter < start || counter >= end) continue;
        line[strcspn(line, "\n")] = 0;
        snprintf(fault->module, sizeof fault->module, "%.500s",
                 (size_t)name < strlen(line) ? line + name : "[anonymous]");
        fault->offset = counter - start + offset;
    }
    if (maps) fclose(maps);
}

/* A CPU driver runs a kernel from anonymous memory, or from a library in its cache, which is clmin's. */
bool is_in_kernel_code(pid_t thread)
{
    struct fault place = {.thread = thread};
    unsigned long long counter;
    read_registers(thread, &counter, &place.stack_pointer);
    find_mappings(&place, counter);
    return !strcmp(place.module, "[anonymous]") ||
           (strstr(place.module, "/clmin-") && strstr(place.module, ".so"));
}

/* When all places are taken, the oldest of the faults that matter least gives up its own. */
static struct fault *new_fault(void)
{
    if (fault_count == REMEMBERED) {
        struct fault *least = faults;
        for (struct fault *fault = faults; fault < faults + fault_count; fault++)
            if (fault->handler > least->handler) least = fault;
        free(least->frames.data);
        memmove(least, least + 1, (size_t)(faults + --fault_count - least) * sizeof *least);
    }
    return &faults[fault_count++];
}

/* A handler that raises its own signal again may return before or after that arrives on another thread. */
static bool was_raised_again(const struct fault *fault)
{
    for (const struct fault *next = fault + 1; fault->code > 0 && next < faults + fault_count; next++)
        if (next->process == fault->process && next->signal_number == fault->signal_number)
            return next->is_self_sent && next->handler == RUNNING;
    return false;
}

/* A handler runs on another stack, or below a frame of saved registers, and leaves the bytes just under the
 * interrupted code alone. The code that it jumps to runs among or above them, or writes over them. */
static bool has_jumped_out(struct fault *fault, unsigned long long stack_pointer)
{
    char bytes[SPARED_BYTES] = "";
    unsigned long long lowest = fault->stack_pointer - sizeof bytes;
    struct iovec here = {bytes, sizeof bytes}, there = {(void *)(uintptr_t)lowest, sizeof bytes};
    syscall(SYS_process_vm_readv, fault->thread, &here, 1, &there, 1, 0);
    uint64_t hash = content_hash(bytes, sizeof bytes);
    if (!fault->stops++) fault->spared_hash = hash;
    return (stack_pointer > lowest && stack_pointer < fault->stack_end) || hash != fault->spared_hash ||
           fault->stops > MOST_WATCHED_STOPS;
}

void note_signal(pid_t thread, int signal_number, bool with_backtrace)
{
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
    size_t index = 0;
    while (index < COUNT_OF(fatal) && fatal[index] != signal_number) index++;
    siginfo_t details;
    if (index == COUNT_OF(fatal) || ptrace(PTRACE_GETSIGINFO, thread, NULL, &details)) return;
    pid_t process = process_of(thread);
    unsigned long long counter, stack_pointer;
    read_registers(thread, &counter, &stack_pointer);
    for (struct fault *old = faults; old < faults + fault_count; old++)
        if (old->thread == thread && old->handler == RUNNING && old->stack_pointer != stack_pointer &&
            has_jumped_out(old, stack_pointer))
            old->handler = JUMPED_OUT;
    struct fault *fault = new_fault();
    *fault = (struct fault){process, thread, signal_number, details.si_code, .handler = RUNNING};
    fault->address = details.si_code > 0 ? (uintptr_t)details.si_addr : 0;
    fault->is_self_sent = details.si_code <= 0 && details.si_pid == process;
    fault->stack_pointer = stack_pointer;
    find_mappings(fault, counter);
    /* A handler that lets the fault happen again would only repeat the same frames. */
    if (with_backtrace && fault_count <= UNWOUND) add_backtrace(&fault->frames, process, thread);
}

void note_system_call(pid_t thread)
{
    unsigned long long counter, stack_pointer;
    read_registers(thread, &counter, &stack_pointer);
    if (!stack_pointer) return; /* the process was killed meanwhile */
    for (struct fault *fault = faults; fault < faults + fault_count; fault++) {
        if (fault->thread != thread || fault->handler != RUNNING) continue;
        if (stack_pointer == fault->stack_pointer) fault->handler = RETURNED;
        else if (has_jumped_out(fault, stack_pointer)) fault->handler = JUMPED_OUT;
    }
}

bool is_handling_fault(pid_t thread)
{
    for (const struct fault *fault = faults; fault < faults + fault_count; fault++)
        if (fault->thread == thread && fault->handler == RUNNING) return true;
    return false;
}

void report_faults(struct buffer *report, pid_t process)
{
    for (const struct fault *fault = faults; fault < faults + fault_count; fault++) {
        if (fault->process != process || (fault->handler == RETURNED && !was_raised_again(fault))) continue;
        add_text(report, "fault %d %d %d %llu %llu %llu %d %s\n", (int)fault->thread, fault->signal_number,
                 fault->code, fault->address, fault->stack_pointer, fault->offset,
                 fault->handler == JUMPED_OUT, fault->module);
        add_bytes(report, fault->frames.data, fault->frames.length);
    }
}
