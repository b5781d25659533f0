/* Builds a call's arguments. None of it uses malloc, so the driver sees the heap that a repro would. */
#include "executor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>

enum { ARENA = 256 << 10, ALIGNMENT = 128, MAX_DEPTH = 3, LONGEST_GUARD = 1 << 30, DRY_BYTES = 1 << 16 };
enum { OUTLIVES_CALL = 1, IS_SHORT = 2, IS_ALIGNED = 4 };

static uint64_t round_up(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

static void *map_pages(uint64_t size, int protection)
{
    void *pages = MAP_FAILED;
    if (size < SIZE_MAX / 2)
        pages = mmap(NULL, size ? (size_t)size : 1, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                     -1, 0);
    if (pages == MAP_FAILED) give_up("out of memory for %llu bytes", (unsigned long long)size);
    return pages;
}

void *map_zeroed(uint64_t size) { return map_pages(size, PROT_READ | PROT_WRITE); }

static void *until_next_call(struct scratch *scratch, void *pages, uint64_t size)
{
    if (scratch && scratch->mapping_count < MAX_CALL_MAPPINGS) {
        scratch->mappings[scratch->mapping_count].start = pages;
        scratch->mappings[scratch->mapping_count++].size = (size_t)size;
    }
    return pages;
}

void *temporary(struct scratch *scratch, uint64_t size)
{
    if (size >= ARENA / 2 || scratch->used >= ARENA / 2)
        return until_next_call(scratch, map_zeroed(size), size);
    if (!scratch->arena) scratch->arena = map_zeroed(ARENA);
    char *block = scratch->arena + scratch->used;
    scratch->used += (size_t)round_up(size + 1, ALIGNMENT);
    return memset(block, 0, (size_t)size);
}

static void *permanent(uint64_t size)
{
    static __thread char *next, *end;
    if (size >= ARENA / 2) return map_zeroed(size);
    size = round_up(size + 1, ALIGNMENT);
    if ((uint64_t)(end - next) < size) end = (next = map_zeroed(ARENA)) + ARENA;
    next += size;
    return next - size;
}

void clear_scratch(struct scratch *scratch)
{
    while (scratch->mapping_count--)
        munmap(scratch->mappings[scratch->mapping_count].start,
               scratch->mappings[scratch->mapping_count].size);
    scratch->used = scratch->mapping_count = scratch->binding_count = 0;
    scratch->error = scratch->room = scratch->user_data = NULL;
}

void free_scratch(struct scratch *scratch)
{
    clear_scratch(scratch);
    if (scratch->arena) munmap(scratch->arena, ARENA);
}

/* Slot 0 takes the values that nothing reads. */
uintptr_t *take_slot(struct cursor *cursor)
{
    static __thread uintptr_t unused;
    uint32_t index = take_u32(cursor);
    if (index >= plan.slot_count) give_up("the plan has no slot %u", index);
    unused = 0;
    return index ? &plan.slots[index] : &unused;
}

char *take_address(struct cursor *cursor)
{
    uintptr_t base = *take_slot(cursor);
    return (char *)(base + (uintptr_t)take_u64(cursor));
}

static void read_blob(const char *name, char *to, size_t size)
{
    char path[512];
    snprintf(path, sizeof path, "%s/%s", getenv("CLMIN_BLOBS") ? getenv("CLMIN_BLOBS") : ".", name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    /* Device memory cannot be the target of read(). */
    void *data = file < 0 || lseek(file, 0, SEEK_END) != (off_t)size
                     ? MAP_FAILED
                     : mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED) give_up("cannot read %s: %s", path, strerror(errno));
    memcpy(to, data, size);
    munmap(data, size);
    close(file);
}

/* Pieces and stored pointers, over memory that is already zero. With `to` null they are only skipped. */
void take_content(struct cursor *cursor, char *to, uint64_t size)
{
    for (uint32_t pieces = take_u32(cursor); pieces; pieces--) {
        uint64_t offset = take_u64(cursor), length = take_u32(cursor);
        if (offset > size || length > size - offset) give_up("data lies outside its block");
        const char *blob = take_u8(cursor) ? take_string(cursor) : NULL;
        const unsigned char *data = blob ? NULL : take(cursor, length);
        if (to && data) memcpy(to + offset, data, (size_t)length);
        else if (to && !plan.dry) read_blob(blob, to + offset, (size_t)length);
    }
    for (uint32_t pointers = take_u32(cursor); pointers; pointers--) {
        uint64_t offset = take_u64(cursor);
        char *address = take_address(cursor);
        if (to && offset <= size && sizeof address <= size - offset)
            memcpy(to + offset, &address, sizeof address);
    }
}

static char *guarded(struct scratch *scratch, uint64_t size, uint64_t missing)
{
    uint64_t page = (uint64_t)getpagesize(), open = round_up(size, page);
    uint64_t total = open + page + round_up(missing < LONGEST_GUARD ? missing : LONGEST_GUARD, page);
    char *pages = until_next_call(scratch, map_pages(total, PROT_NONE), total);
    if (open && mprotect(pages, (size_t)open, PROT_READ | PROT_WRITE))
        give_up("out of memory for a guarded block");
    return pages + open - size;
}

static char *take_block(struct cursor *cursor, struct scratch *scratch)
{
    uint8_t flags = take_u8(cursor);
    uintptr_t *name = take_slot(cursor), *kept = take_slot(cursor);
    uint64_t size = take_u64(cursor), missing = take_u64(cursor), page_offset = take_u32(cursor) % 4096;
    if (size > UINT64_MAX / 2) give_up("out of memory for a block");
    char *block;
    struct scratch *owner = flags & OUTLIVES_CALL ? NULL : scratch;
    if (*kept && !plan.dry) {
        take_content(cursor, NULL, size);
        return (char *)(*name = *kept);
    }
    if (plan.dry) block = size < DRY_BYTES ? temporary(scratch, size) : NULL;
    else if (flags & IS_SHORT || (plan.flags & GUARD_PAGES && !(flags & IS_ALIGNED)))
        block = guarded(owner, size, missing);
    else if (flags & IS_ALIGNED) block = (char *)map_zeroed(size + page_offset) + page_offset;
    else block = owner ? temporary(owner, size) : permanent(size);
    take_content(cursor, block, size);
    *name = (uintptr_t)block;
    if (!owner) *kept = (uintptr_t)block;
    return block;
}

static size_t take_width(struct cursor *cursor)
{
    uint8_t width = take_u8(cursor);
    if (width > 8) give_up("a value cannot be %u bytes wide", width);
    return width ? width : sizeof(void *);
}

/* An array or a struct: each member at its natural alignment. */
static char *take_members(struct cursor *cursor, struct scratch *scratch, int depth)
{
    uint32_t count = take_u32(cursor);
    if (count > (size_t)(cursor->end - cursor->at)) give_up("the plan ends too soon");
    char *members = temporary(scratch, (uint64_t)count * 16);
    for (size_t offset = 0; count; count--) {
        size_t width = take_width(cursor);
        uint64_t value = take_operand(cursor, scratch, depth + 1);
        offset = (size_t)round_up(offset, width);
        memcpy(members + offset, &value, width);
        offset += width;
    }
    return members;
}

static char *take_room(struct cursor *cursor, struct scratch *scratch)
{
    size_t width = take_width(cursor);
    uint64_t size = (uint64_t)width * take_u32(cursor);
    uintptr_t *name = take_slot(cursor);
    struct cursor slots = take_section(cursor);
    size_t bound = (size_t)(slots.end - slots.at) / 4;
    if (size < bound * sizeof(void *)) size = bound * sizeof(void *);
    if (plan.dry) size = bound * sizeof(void *);
    bool is_named = name >= plan.slots && name < plan.slots + plan.slot_count;
    char *room = is_named ? permanent(size) : temporary(scratch, size);
    *name = (uintptr_t)room;
    if (!scratch->room) scratch->room = room;
    if (bound && scratch->binding_count < MAX_CALL_BINDINGS)
        scratch->bindings[scratch->binding_count++] = (struct binding){(uintptr_t *)room, slots};
    return room;
}

void bind_outputs(const struct scratch *scratch)
{
    for (size_t i = 0; i < scratch->binding_count; i++) {
        struct cursor slots = scratch->bindings[i].slots;
        for (const uintptr_t *value = scratch->bindings[i].array; slots.at < slots.end; value++) {
            uintptr_t *slot = take_slot(&slots);
            if (*value) *slot = *value;
        }
    }
}

static char *take_binary_room(struct cursor *cursor)
{
    uintptr_t *name = take_slot(cursor), *length = take_slot(cursor);
    const size_t *sizes = (const size_t *)*take_slot(cursor);
    uint32_t index = take_u32(cursor);
    *length = sizes && !plan.dry ? sizes[index] : 0;
    return (char *)(*name = (uintptr_t)permanent(*length));
}

uint64_t take_operand(struct cursor *cursor, struct scratch *scratch, int depth)
{
    if (depth > MAX_DEPTH) give_up("operands are nested too deeply");
    uint8_t tag = take_u8(cursor);
    switch (tag) {
    case '0': return 0;
    case 'N': return take_u64(cursor);
    case 'V': return *take_slot(cursor);
    case 'R': return (uintptr_t)take_address(cursor);
    case 'T': return (uintptr_t)take_string(cursor);
    case 'A': return (uintptr_t)take_members(cursor, scratch, depth);
    case 'B': return (uintptr_t)take_block(cursor, scratch);
    case 'O': return (uintptr_t)take_room(cursor, scratch);
    case 'P': return (uintptr_t)take_binary_room(cursor);
    case 'E': return (uintptr_t)(scratch->error = temporary(scratch, sizeof(int32_t)));
    case 'U': return (uintptr_t)scratch->user_data;
    case 'C': {
        void *function = callback_address(take_u8(cursor));
        scratch->user_data = (void *)*take_slot(cursor);
        return (uintptr_t)function;
    }
    default: give_up("unknown operand %u", tag);
    }
}
