/* Remembers the faults that a process has not recovered from.
 *
 * Runtimes fault on purpose, handle it and go on, while crash handlers exit, abort or unwind. A debugger is
 * not told that a handler has returned. So when a thread faults again, unwinds or ends its process, its stack
 * shows which handlers it is still in. */
#include "win32.h"

#include "../../common/hash.h"

enum { REMEMBERED = 256, UNWOUND = 4, SPARED_BYTES = 256, DEEPEST_REGISTERS = 32 << 10, MODULE_BYTES = 512 };
enum handler { MAY_RUN, JUMPED_OUT, NEVER_ENDS };

static struct fault {
    DWORD process, thread, code;
    enum handler handler;
    bool is_mapped;
    uintptr_t detail, address, counter, stack_pointer, offset;
    uint64_t spared_hash;
    char module[MODULE_BYTES];
    struct buffer frames;
} faults[REMEMBERED]; /* the oldest first */
static size_t fault_count;

static void forget(struct fault *fault)
{
    free(fault->frames.data);
    memmove(fault, fault + 1, (size_t)(faults + --fault_count - fault) * sizeof *fault);
}

static uint64_t hash_above(const struct process *process, uintptr_t stack_pointer)
{
    char bytes[SPARED_BYTES] = "";
    read_memory(process, stack_pointer, bytes, sizeof bytes);
    return content_hash(bytes, sizeof bytes);
}

/* A handler runs below a copy of the registers, and leaves the frame of the interrupted code alone. */
static bool is_in_handler(const struct fault *fault, const struct stop *stop)
{
    static char stack[DEEPEST_REGISTERS] __attribute__((aligned(16)));
    uintptr_t top = fault->stack_pointer & ~(uintptr_t)15, now = stop->registers.Rsp & ~(uintptr_t)15;
    size_t size = now >= top ? 0 : top - now < sizeof stack ? top - now : sizeof stack;
    if (!size || hash_above(stop->process, fault->stack_pointer) != fault->spared_hash ||
        !read_memory(stop->process, top - size, stack, size))
        return false;
    for (size_t at = 0; at + sizeof(CONTEXT) <= size; at += 16) {
        const CONTEXT *saved = (const CONTEXT *)(stack + at);
        /* After a breakpoint it has the address of that instruction, and not of the next. */
        if (saved->Rsp == fault->stack_pointer && fault->counter - saved->Rip <= 1) return true;
    }
    return false;
}

/* Of the thread's open faults, forgets those whose handlers have returned. The rest become `handler`, if
 * their frames lie below `stack_limit`. */
static void review(const struct stop *stop, enum handler handler, uintptr_t stack_limit)
{
    bool is_inside = false; /* in the handler of a later one, which came within this one's */
    for (size_t i = fault_count; i--;) {
        struct fault *fault = &faults[i];
        if (fault->thread != stop->thread_id || fault->handler != MAY_RUN) continue;
        if (!(is_inside = is_inside || is_in_handler(fault, stop))) forget(fault);
        else if (fault->stack_pointer <= stack_limit) fault->handler = handler;
    }
}

void settle_faults(const struct stop *stop) { review(stop, NEVER_ENDS, UINTPTR_MAX); }

/* The first argument of RtlUnwindEx is the frame that goes on. A handler may also unwind within itself. */
void note_unwinding(const struct stop *stop) { review(stop, JUMPED_OUT, stop->registers.Rcx); }

bool has_faults(DWORD thread)
{
    for (size_t i = 0; i < fault_count; i++)
        if (faults[i].thread == thread) return true;
    return false;
}

void forget_thread(DWORD thread)
{
    for (size_t i = fault_count; i--;)
        if (faults[i].thread == thread && faults[i].handler == MAY_RUN) forget(&faults[i]);
}

/* When all places are taken, the oldest that was unwound gives up its own. Else handlers are faulting within
 * one another, and the first of those matters most. */
static struct fault *new_fault(void)
{
    struct fault *least = faults;
    while (least < faults + REMEMBERED - 1 && least->handler != JUMPED_OUT) least++;
    if (fault_count == REMEMBERED) forget(least);
    return &faults[fault_count++];
}

static void find_address(struct fault *fault, const struct process *process, const EXCEPTION_RECORD *record)
{
    MEMORY_BASIC_INFORMATION region;
    bool is_access = fault->code == EXCEPTION_ACCESS_VIOLATION || fault->code == EXCEPTION_IN_PAGE_ERROR;
    if (record->NumberParameters >= 1) fault->detail = record->ExceptionInformation[0];
    if (record->NumberParameters >= 2 && is_access) fault->address = record->ExceptionInformation[1];
    if (fault->code == EXCEPTION_STACK_OVERFLOW) fault->address = fault->stack_pointer;
    fault->is_mapped = fault->address >> 16 &&
                       VirtualQueryEx(process->handle, (void *)fault->address, &region, sizeof region) &&
                       region.State != MEM_FREE;
}

void note_exception(const struct stop *stop, const EXCEPTION_RECORD *record, bool is_fatal,
                    bool with_backtrace)
{
    review(stop, is_fatal ? NEVER_ENDS : MAY_RUN, UINTPTR_MAX);
    struct fault *fault = new_fault();
    *fault = (struct fault){stop->process->id,
                            stop->thread_id,
                            record->ExceptionCode,
                            is_fatal ? NEVER_ENDS : MAY_RUN,
                            .counter = stop->registers.Rip,
                            .stack_pointer = stop->registers.Rsp};
    fault->spared_hash = hash_above(stop->process, fault->stack_pointer);
    find_address(fault, stop->process, record);
    char module[LONGEST_PATH];
    fault->offset = find_module_of(stop->process, fault->counter, module);
    snprintf(fault->module, sizeof fault->module, "%.500s", module);
    if (with_backtrace && (is_fatal || fault_count <= UNWOUND)) add_backtrace(&fault->frames, stop);
}

bool report_faults(struct buffer *report, DWORD process)
{
    bool was_fatal = false;
    for (const struct fault *fault = faults; fault < faults + fault_count; fault++) {
        if (fault->process != process || fault->handler == MAY_RUN) continue;
        add_text(report, "exception %lu %lu %llu %d %llu %llu %llu %d %s\n", fault->thread, fault->code,
                 fault->detail, fault->is_mapped, fault->address, fault->stack_pointer, fault->offset,
                 fault->handler == JUMPED_OUT, fault->module);
        add_bytes(report, fault->frames.data, fault->frames.length);
        was_fatal |= fault->handler == NEVER_ENDS;
    }
    for (size_t i = fault_count; i--;)
        if (faults[i].process == process) forget(&faults[i]);
    return was_fatal;
}
