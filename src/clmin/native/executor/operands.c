/* Builds a call's arguments. None of it uses malloc, so the driver sees the heap that a repro would. */
#include "executor.h"

enum { ARENA = 256 << 10, ALIGNMENT = 128, MAX_DEPTH = 3, LONGEST_GUARD = 1 << 30, DRY_BYTES = 1 << 16 };
enum { OUTLIVES_CALL = 1, IS_SHORT = 2, IS_ALIGNED = 4 };

static uint64_t round_up(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

static void *pages_for(uint64_t size, bool is_open)
{
    void *pages = size < SIZE_MAX / 2 ? map_pages(size ? (size_t)size : 1, is_open) : NULL;
    if (!pages) give_up("out of memory for %llu bytes", (unsigned long long)size);
    return pages;
}

void *map_zeroed(uint64_t size) { return pages_for(size, true); }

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
        unmap_pages(scratch->mappings[scratch->mapping_count].start,
                    scratch->mappings[scratch->mapping_count].size);
    scratch->used = scratch->mapping_count = scratch->binding_count = 0;
    scratch->error = scratch->room = scratch->user_data = NULL;
}

void free_scratch(struct scratch *scratch)
{
    clear_scratch(scratch);
    if (scratch->arena) unmap_pages(scratch->arena, ARENA);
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
    char path[LONGEST_PATH];
    if (!get_variable("CLMIN_BLOBS", path)) strcpy(path, ".");
    size_t length = strlen(path);
    snprintf(path + length, sizeof path - length, "/%s", name);
    file_t file = open_file(path);
    /* Device memory cannot be the target of a read. */
    void *data = file != NO_FILE && file_size(file) == size ? map_file(file, size, false) : NULL;
    if (!data) give_up("cannot read %s: %s", path, last_error());
    memcpy(to, data, size);
    unmap_file(data, size);
    close_file(file);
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
    uint64_t page = page_size(), open = round_up(size, page);
    uint64_t total = open + page + round_up(missing < LONGEST_GUARD ? missing : LONGEST_GUARD, page);
    char *pages = until_next_call(scratch, pages_for(total, false), total);
    if (open && !protect_pages(pages, (size_t)open, true)) give_up("out of memory for a guarded block");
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
