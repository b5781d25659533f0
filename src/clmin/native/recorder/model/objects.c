#include "objects.h"
#include "../../common/hash.h"
#include "../base/memory.h"

enum { MAX_KERNEL_ARGUMENTS = 4096 };

static struct object **table;
static size_t capacity, used;
static uint64_t last_number[KIND_COUNT];

struct name next_name(enum kind kind)
{
    struct name name = {kind, ++last_number[kind]};
    if (kind != KIND_FOREIGN) add_name(name);
    return name;
}

static struct object **slot_of(const void *address)
{
    size_t index = (size_t)((uintptr_t)address * PRIME1 >> 32) & (capacity - 1);
    while (table[index] && table[index]->address != address) index = (index + 1) & (capacity - 1);
    return &table[index];
}

struct object *find_object(const void *address) { return address && table ? *slot_of(address) : NULL; }

static bool make_room(void)
{
    if (2 * used < capacity) return true;
    size_t old_capacity = capacity, wanted = capacity ? 2 * capacity : 256;
    struct object **old = table, **larger = allocate(wanted * sizeof *table);
    if (!larger) return false;
    table = larger;
    capacity = wanted;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i]) *slot_of(old[i]->address) = old[i];
    deallocate(old);
    return true;
}

/* The record for that address. A new one has no name yet. */
struct object *place_object(const void *address)
{
    if (!make_room()) return NULL;
    struct object **slot = slot_of(address);
    if (*slot || !(*slot = allocate(sizeof **slot))) return *slot;
    (*slot)->address = address;
    used++;
    return *slot;
}

void forget_objects(void)
{
    table = NULL;
    capacity = used = 0;
}

struct region *region_of_object(const void *address)
{
    /* An image on a sub-buffer on a buffer is as deep as views go. */
    struct object *object = find_object(address);
    for (int depth = 0; object && !object->region && depth < 3; depth++) object = find_object(object->parent);
    return object ? object->region : NULL;
}

void note_retain(const void *address)
{
    struct object *object = find_object(address);
    if (object) object->references++;
}

void note_view(const void *view, const void *buffer)
{
    struct object *object = find_object(view);
    if (object) object->parent = buffer;
    note_retain(buffer);
}

void note_size(const void *buffer, size_t size)
{
    struct object *object = find_object(buffer);
    if (object) object->size = size;
}

void note_sub_buffer(const void *view, const void *buffer, const void *region)
{
    note_view(view, buffer);
    if (region) note_size(view, ((const struct cl_buffer_region *)region)->size);
}

void set_argument(struct object *kernel, size_t index, struct argument argument)
{
    if (index >= kernel->argument_count) {
        if (!(argument.region || argument.mem || argument.has_pointers) || index >= MAX_KERNEL_ARGUMENTS)
            return;
        struct argument *larger = reallocate(kernel->arguments, (index + 1) * sizeof argument);
        if (!larger) return;
        kernel->arguments = larger;
        kernel->argument_count = index + 1;
    }
    kernel->arguments[index] = argument;
}

void note_kernel_info(const void *kernel)
{
    struct object *object = find_object(kernel);
    if (object) object->follows_pointers = true;
}

void add_argument(struct object *object, struct argument argument)
{
    for (size_t i = 0; i < object->argument_count; i++) {
        struct argument *old = &object->arguments[i];
        if (old->region != argument.region || old->mem != argument.mem) continue;
        old->has_pointers |= argument.has_pointers;
        return;
    }
    set_argument(object, object->argument_count, argument);
}

void note_clone(const void *clone, const void *kernel)
{
    struct object *copy = find_object(clone), *original = find_object(kernel);
    if (copy && original) copy->follows_pointers = original->follows_pointers;
    for (size_t i = 0; copy && original && i < original->argument_count; i++)
        set_argument(copy, i, original->arguments[i]);
}
