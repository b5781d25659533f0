/* Remembers where threads were when signals reached them. Runtimes handle faults and go on, so only a
 * process's death shows which of them mattered. */
#include "executor.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum { REMEMBERED = 256, REPORTED = 128, UNWOUND = 4, PATH_BYTES = 512 };

static struct fault {
    pid_t process, thread;
    int signal_number, code;
    unsigned long long address, stack_pointer, offset;
    char module[PATH_BYTES];
    struct buffer frames;
} faults[REMEMBERED];
static size_t fault_count;

void forget_faults(void) { fault_count = 0; }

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

static void find_module(struct fault *fault, unsigned long long counter)
{
    char line[PATH_BYTES + 128];
    snprintf(line, sizeof line, "/proc/%d/maps", (int)fault->thread);
    FILE *maps = fopen(line, "re");
    strcpy(fault->module, "[unmapped]");
    while (maps && fgets(line, sizeof line, maps)) {
        unsigned long long start, end, offset;
        int name = 0;
        if (sscanf(line, "%llx-%llx %*s %llx %*s %*s %n", &start, &end, &offset, &name) < 3 ||
            counter < start || counter >= end)
            continue;
        line[strcspn(line, "\n")] = 0;
        snprintf(fault->module, sizeof fault->module, "%.500s",
                 (size_t)name < strlen(line) ? line + name : "[anonymous]");
        fault->offset = counter - start + offset;
        break;
    }
    if (maps) fclose(maps);
}

void note_signal(pid_t thread, int signal_number, bool with_backtrace)
{
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
    size_t index = 0;
    while (index < COUNT_OF(fatal) && fatal[index] != signal_number) index++;
    siginfo_t details;
    if (index == COUNT_OF(fatal) || ptrace(PTRACE_GETSIGINFO, thread, NULL, &details)) return;
    struct fault *fault = &faults[fault_count++ % REMEMBERED];
    *fault =
        (struct fault){process_of(thread), thread, signal_number, details.si_code, .frames = fault->frames};
    fault->address = details.si_code > 0 ? (uintptr_t)details.si_addr : 0;
    fault->frames.length = 0;
    unsigned long long counter;
    read_registers(thread, &counter, &fault->stack_pointer);
    find_module(fault, counter);
    /* A handler that lets the fault happen again would only repeat the same frames. */
    if (with_backtrace && fault_count <= UNWOUND) add_backtrace(&fault->frames, fault->process, thread);
}

/* The last signals of the thread that the fatal one reached, newest first. */
void report_faults(struct buffer *report, pid_t process, int signal_number)
{
    pid_t thread = 0;
    for (size_t age = 1, reported = 0; age <= fault_count && age <= REMEMBERED && reported < REPORTED;
         age++) {
        const struct fault *fault = &faults[(fault_count - age) % REMEMBERED];
        if (!thread && fault->process == process && fault->signal_number == signal_number)
            thread = fault->thread;
        if (fault->thread != thread) continue;
        add_text(report, "fault %d %d %d %llu %llu %llu %s\n", (int)thread, fault->signal_number, fault->code,
                 fault->address, fault->stack_pointer, fault->offset, fault->module);
        add_bytes(report, fault->frames.data, fault->frames.length);
        reported++;
    }
}
