/* Learns about a call from the loaded code: what it calls, and the size of its frame. */
#include "win32.h"

enum { LARGEST_FRAME = 4096, LONGEST_CHAIN = 32 };

/* What every function that makes a call has, for exceptions. MinGW's headers lack it. */
struct unwind_info {
    uint8_t version : 3, flags : 5, prologue_size, count, frame_register;
    union {
        struct {
            uint8_t offset, operation : 4, detail : 4;
        };
        uint16_t number;
    } codes[];
};
enum { PUSH, ALLOCATE_LARGE, ALLOCATE_SMALL, SAVE = 4, SAVE_FAR, SAVE_XMM = 8, SAVE_XMM_FAR };

static bool holds(const struct loaded_module *module, uintptr_t start, size_t size)
{
    const IMAGE_SECTION_HEADER *part = section_of(module->headers, start, size);
    return part && part->Characteristics & IMAGE_SCN_MEM_READ;
}

/* For an instruction with that opcode and a 32-bit displacement, the address that it names. */
static uintptr_t operand(const struct loaded_module *module, uintptr_t end, const char *opcode)
{
    int32_t displacement;
    size_t size = strlen(opcode) + sizeof displacement;
    if (!holds(module, end - size, size) || memcmp((void *)(end - size), opcode, strlen(opcode))) return 0;
    memcpy(&displacement, (void *)(end - sizeof displacement), sizeof displacement);
    return end + (uintptr_t)(intptr_t)displacement;
}

static uintptr_t pointer_at(const struct loaded_module *module, uintptr_t slot)
{
    uintptr_t pointer = 0;
    if (slot && holds(module, slot, sizeof pointer)) memcpy(&pointer, (void *)slot, sizeof pointer);
    return pointer;
}

static struct call_facts decode_call(const struct loaded_module *module, uintptr_t return_address)
{
    uintptr_t callee = operand(module, return_address, "\xe8");
    if (!callee || !holds(module, callee, 1))
        return (struct call_facts){.destination =
                                       pointer_at(module, operand(module, return_address, "\xff\x15"))};
    /* An import's stub is `jmp *slot(%rip)`. */
    uintptr_t slot = operand(module, callee + 2 + sizeof(int32_t), "\xff\x25");
    return (struct call_facts){.callee = callee, .destination = slot ? pointer_at(module, slot) : callee};
}

static size_t bytes_taken(const struct unwind_info *info)
{
    size_t bytes = 0;
    for (size_t i = 0; i < info->count; i++) {
        unsigned operation = info->codes[i].operation, detail = info->codes[i].detail;
        if (operation == PUSH) bytes += 8;
        else if (operation == ALLOCATE_SMALL) bytes += 8 * detail + 8;
        else if (operation == ALLOCATE_LARGE && detail) return LARGEST_FRAME;
        else if (operation == ALLOCATE_LARGE) bytes += 8 * (size_t)info->codes[++i].number;
        else if (operation == SAVE || operation == SAVE_XMM) i++;
        else if (operation == SAVE_FAR || operation == SAVE_XMM_FAR) i += 2;
    }
    return bytes;
}

/* The size comes from the tables alone, so a stack that the application has overwritten does no harm. */
struct call_facts examine_call(const struct loaded_module *module, struct frame frame, struct stack stack)
{
    (void)stack;
    struct call_facts facts = decode_call(module, frame.return_address);
    DWORD64 base;
    const RUNTIME_FUNCTION *part =
        frame.stack ? RtlLookupFunctionEntry(frame.return_address - 1, &base, NULL) : NULL;
    size_t size = sizeof frame.return_address;
    /* A function may be in several parts, of which each names the one before. */
    for (int left = LONGEST_CHAIN; part && left && !(part->UnwindData & 1); left--) {
        const struct unwind_info *info = (const void *)(base + part->UnwindData);
        size += bytes_taken(info);
        if (!(info->flags & UNW_FLAG_CHAININFO)) {
            facts.function = base + part->BeginAddress;
            facts.frame_size = size <= LARGEST_FRAME ? size : 0;
            break;
        }
        part = (const void *)&info->codes[(info->count + 1) & ~1];
    }
    return facts;
}

void forget_unwinder(void) {}
