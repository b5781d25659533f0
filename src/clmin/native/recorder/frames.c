/* Learns about a call from the loaded code: its module, what it calls, and the size of its frame. */
#include "sites.h"

#include <link.h>

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

static struct loaded_module from_linker(const struct dl_phdr_info *info)
{
    const char *name = info->dlpi_name ? info->dlpi_name : "";
    return (struct loaded_module){info->dlpi_addr, name, info->dlpi_phdr, info->dlpi_phnum, NULL, 0};
}

static bool holds(const struct loaded_module *module, uintptr_t start, size_t size, unsigned flags)
{
    const ElfW(Phdr) *part = module->headers;
    for (size_t left = module->header_count; left--; part++) {
        uintptr_t offset = start - module->bias - part->p_vaddr;
        if (part->p_type == PT_LOAD && offset < part->p_memsz)
            return size <= part->p_memsz - offset && (part->p_flags & flags) == flags;
    }
    return false;
}

static void find_build_id(struct loaded_module *module)
{
    const ElfW(Phdr) *part = module->headers;
    for (size_t left = module->header_count; left--; part++) {
        uintptr_t at = module->bias + part->p_vaddr, end = at + part->p_memsz;
        uintptr_t padding = part->p_align == 8 ? 7 : 3;
        if (part->p_type != PT_NOTE || !holds(module, at, part->p_memsz, PF_R)) continue;
        while (at + sizeof(ElfW(Nhdr)) <= end) {
            const ElfW(Nhdr) *note = (const void *)at;
            uintptr_t data = ((uintptr_t)(note + 1) + note->n_namesz + padding) & ~padding;
            if (data > end || note->n_descsz > end - data) break;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4)) {
                module->build_id = (const void *)data;
                module->build_id_size = note->n_descsz;
            }
            at = (data + note->n_descsz + padding) & ~padding;
        }
    }
}

struct module_search {
    uintptr_t code;
    struct loaded_module *found;
};

static int take_if_holder(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct module_search *search = data;
    *search->found = from_linker(info);
    if (!holds(search->found, search->code, 1, PF_X)) return 0;
    find_build_id(search->found);
    return 1;
}

/* False for generated code, such as a JVM's. */
bool find_module(uintptr_t code, struct loaded_module *module)
{
    return dl_iterate_phdr(take_if_holder, &(struct module_search){code, module});
}

#ifndef __x86_64__
struct call_facts examine_call(const struct loaded_module *module, struct frame frame)
{
    (void)module, (void)frame;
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
__attribute__((no_sanitize("thread", "address"))) static int has_caller(struct dl_phdr_info *info,
                                                                        size_t size, void *data)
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
    bool has_arrived;
    size_t frame_size;
};

/* The unwinder would follow it, and an overrun reaches it before the return address. */
static bool has_wild_frame_pointer(void *context)
{
    enum { RBP = 6 };
    const char *code = (const char *)LOAD(unwinder.function)(context);
    if (code && !memcmp(code, "\xf3\x0f\x1e\xfa", 4)) code += 4;    /* endbr64 */
    if (!code || memcmp(code, "\x55\x48\x89\xe5", 4)) return false; /* push %rbp; mov %rsp, %rbp */
    uintptr_t pointer = LOAD(unwinder.general_register)(context, RBP);
    return pointer < LOAD(unwinder.stack)(context) ||
           pointer > (uintptr_t)self.stack_high - 2 * sizeof pointer;
}

/* Nonzero ends the backtrace. */
static int visit_frame(void *context, void *data)
{
    struct climb *climb = data;
    uintptr_t stack = LOAD(unwinder.stack)(context);
    if (stack < climb->from.stack) return has_wild_frame_pointer(context);
    if (climb->has_arrived) {
        climb->frame_size = stack - climb->from.stack;
        return 1;
    }
    climb->has_arrived =
        stack == climb->from.stack && LOAD(unwinder.return_address)(context) == climb->from.return_address;
    return !climb->has_arrived || has_wild_frame_pointer(context);
}

/* The unwinder faults on a return address that the application has overwritten. So it is asked only when one
 * that fits is in sight; that may be a stale one, so the search alone cannot decide. */
static size_t measure_frame(struct frame frame, uintptr_t function)
{
    uintptr_t low = (uintptr_t)self.stack_low, high = (uintptr_t)self.stack_high;
    if (!function || frame.stack < low || frame.stack >= high) return 0;
    size_t reach = high - frame.stack < LARGEST_FRAME ? high - frame.stack : LARGEST_FRAME;
    struct caller_search search = {function, (void *)frame.stack, (void *)(frame.stack + reach)};
    struct climb climb = {.from = frame};
    int (*backtrace)(int (*)(void *, void *), void *) = LOAD(unwinder.backtrace);
    if (backtrace && dl_iterate_phdr(has_caller, &search)) backtrace(visit_frame, &climb);
    return climb.frame_size <= reach ? climb.frame_size : 0;
}

struct call_facts examine_call(const struct loaded_module *module, struct frame frame)
{
    struct call_facts facts = decode_call(module, frame.return_address);
    if (!frame.stack || !has_unwinder()) return facts;
    facts.function = LOAD(unwinder.enclosing_function)(frame.return_address);
    facts.frame_size = measure_frame(frame, facts.function);
    return facts;
}
#endif
