/* Learns about a call from the loaded code: what it calls, and the size of its frame. */
#include "posix.h"
#include "../../common/named.h"

#ifndef __x86_64__
struct call_facts examine_call(const struct loaded_module *module, struct frame frame, struct stack stack)
{
    (void)module, (void)frame, (void)stack;
    return (struct call_facts){0};
}

void forget_unwinder(void) {}
#else
enum { LARGEST_FRAME = 4096 }; /* that is stepped over; a wrapper's is far smaller */

/* For an instruction with that opcode and a 32-bit displacement, the address that it names. */
static uintptr_t operand(const struct loaded_module *module, uintptr_t end, const char *opcode)
{
    int32_t displacement;
    size_t size = strlen(opcode) + sizeof displacement;
    if (!holds(module, end - size, size, PF_R | PF_X) || memcmp((void *)(end - size), opcode, strlen(opcode)))
        return 0;
    memcpy(&displacement, (void *)(end - sizeof displacement), sizeof displacement);
    return end + (uintptr_t)(intptr_t)displacement;
}

static uintptr_t pointer_at(const struct loaded_module *module, uintptr_t slot)
{
    uintptr_t pointer = 0;
    if (slot && holds(module, slot, sizeof pointer, PF_R)) memcpy(&pointer, (void *)slot, sizeof pointer);
    return pointer;
}

static struct call_facts decode_call(const struct loaded_module *module, uintptr_t return_address)
{
    /* A linker's stub is `jmp *slot(%rip)`, perhaps after `endbr64` and `bnd`. */
    static const char *const stubs[] = {"\xff\x25", "\xf3\x0f\x1e\xfa\xff\x25",
                                        "\xf3\x0f\x1e\xfa\xf2\xff\x25"};
    uintptr_t callee = operand(module, return_address, "\xe8"), slot = 0;
    if (!callee || !holds(module, callee, 1, PF_X))
        return (struct call_facts){.destination =
                                       pointer_at(module, operand(module, return_address, "\xff\x15"))};
    for (size_t i = 0; i < COUNT_OF(stubs) && !slot; i++)
        slot = operand(module, callee + strlen(stubs[i]) + sizeof(int32_t), stubs[i]);
    return (struct call_facts){.callee = callee, .destination = slot ? pointer_at(module, slot) : callee};
}

/* libgcc's, if the process has it. Loading it would use the application's heap. */
static struct {
    int (*backtrace)(int (*)(void *, void *), void *);
    uintptr_t (*return_address)(void *), (*stack)(void *), (*function)(void *);
    uintptr_t (*general_register)(void *, int), (*enclosing_function)(uintptr_t);
} unwinder;

void forget_unwinder(void) { STORE(unwinder.backtrace, NULL); }

static int take_if_unwinder(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    *(const void **)data = info->dlpi_phdr;
    return strstr(from_linker(info).name, "/libgcc_s.so") != NULL;
}

static bool has_unwinder(void)
{
    const void *within;
    if (LOAD(unwinder.backtrace)) return true;
    if (!dl_iterate_phdr(take_if_unwinder, &within)) return false;
#define FIND(field, name) (STORE(unwinder.field, find_function(name, within)), LOAD(unwinder.field))
    return FIND(return_address, "_Unwind_GetIP") && FIND(stack, "_Unwind_GetCFA") &&
           FIND(function, "_Unwind_GetRegionStart") && FIND(general_register, "_Unwind_GetGR") &&
           FIND(enclosing_function, "_Unwind_FindEnclosingFunction") && FIND(backtrace, "_Unwind_Backtrace");
}

struct caller_search {
    uintptr_t function;
    const uintptr_t *words, *end;
};

/* It reads the unused parts of frames too. */
UNSANITIZED static int has_caller(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    const struct caller_search *search = data;
    struct loaded_module module = from_linker(info);
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_X)) continue;
        for (const uintptr_t *at = search->words; at < search->end; at++)
            if (*at - module.bias - part->p_vaddr < part->p_memsz &&
                decode_call(&module, *at).destination == search->function)
                return 1;
    }
    return 0;
}

struct climb {
    struct frame from;
    uintptr_t stack_end;
    bool has_arrived;
    size_t frame_size;
};

/* The unwinder would follow it, and an overrun reaches it before the return address. */
static bool has_wild_frame_pointer(void *context, uintptr_t stack_end)
{
    enum { RBP = 6 };
    const char *code = (const char *)LOAD(unwinder.function)(context);
    if (code && !memcmp(code, "\xf3\x0f\x1e\xfa", 4)) code += 4;    /* endbr64 */
    if (!code || memcmp(code, "\x55\x48\x89\xe5", 4)) return false; /* push %rbp; mov %rsp, %rbp */
    uintptr_t pointer = LOAD(unwinder.general_register)(context, RBP);
    return pointer < LOAD(unwinder.stack)(context) || pointer > stack_end - 2 * sizeof pointer;
}

/* Nonzero ends the backtrace. */
static int visit_frame(void *context, void *data)
{
    struct climb *climb = data;
    uintptr_t stack = LOAD(unwinder.stack)(context);
    if (stack < climb->from.stack) return has_wild_frame_pointer(context, climb->stack_end);
    if (climb->has_arrived) {
        climb->frame_size = stack - climb->from.stack;
        return 1;
    }
    climb->has_arrived =
        stack == climb->from.stack && LOAD(unwinder.return_address)(context) == climb->from.return_address;
    return !climb->has_arrived || has_wild_frame_pointer(context, climb->stack_end);
}

/* The unwinder faults on a return address that the application has overwritten. So it is asked only when one
 * that fits is in sight; that may be a stale one, so the search alone cannot decide. */
static size_t measure_frame(struct frame frame, uintptr_t function, struct stack stack)
{
    uintptr_t low = (uintptr_t)stack.low, high = (uintptr_t)stack.high;
    if (!function || frame.stack < low || frame.stack >= high) return 0;
    size_t reach = high - frame.stack < LARGEST_FRAME ? high - frame.stack : LARGEST_FRAME;
    struct caller_search search = {function, (void *)frame.stack, (void *)(frame.stack + reach)};
    struct climb climb = {.from = frame, .stack_end = high};
    int (*backtrace)(int (*)(void *, void *), void *) = LOAD(unwinder.backtrace);
    if (backtrace && dl_iterate_phdr(has_caller, &search)) backtrace(visit_frame, &climb);
    return climb.frame_size <= reach ? climb.frame_size : 0;
}

struct call_facts examine_call(const struct loaded_module *module, struct frame frame, struct stack stack)
{
    struct call_facts facts = decode_call(module, frame.return_address);
    if (!frame.stack || !has_unwinder()) return facts;
    facts.function = LOAD(unwinder.enclosing_function)(frame.return_address);
    facts.frame_size = measure_frame(frame, facts.function, stack);
    return facts;
}
#endif
