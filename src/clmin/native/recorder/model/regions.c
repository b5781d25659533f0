#include "regions.h"
#include "../base/memory.h"
#include "loans.h"

enum { OVERLAPS_SEARCHED = 16, MAX_FREED = 64 };

struct region *svms, *hosts, *fine_blocks;
size_t pointed_to_count;
/* Recycled only as regions: a kernel may still point at one that has gone. */
static struct region *free_regions;
static struct {
    struct region *region;
    uint64_t serial;
} freed_svms[MAX_FREED];
static size_t freed_svm_count;

struct region *new_region(struct name name, const void *start, size_t size)
{
    static uint64_t serial;
    struct region *region = free_regions ? free_regions : allocate(sizeof *region);
    if (!region) return NULL;
    free_regions = region->next_free;
    *region = (struct region){.name = name, .own_name = name, .subject = name, .start = (char *)start, .size = size};
    region->key = (struct key){.start = (uintptr_t)start, .serial = ++serial};
    return region;
}

static void stop_watching(struct region *region)
{
    leave_list(region, BUSY);
    leave_list(region, PEERS);
    pointed_to_count -= region->watched && region->is_pointed_to;
    deallocate(region->shadow);
    region->shadow = NULL;
    region->watched = region->busy = region->writable = false;
}

void discard(struct region **set, struct region *region)
{
    take_from_set(set, region);
    forget_name(region->own_name);
    stop_watching(region);
    *region = (struct region){.next_free = free_regions};
    free_regions = region;
}

void forget_regions(void)
{
    svms = hosts = fine_blocks = NULL;
    memset(freed_svms, 0, sizeof freed_svms);
    pointed_to_count = 0;
    end_short_loans();
}

struct region *containing(struct region *set, const void *address, size_t size)
{
    struct region *region = last_starting_by(set, address);
    for (size_t tried = 1; region; tried++, region = last_before(set, region->key)) {
        size_t offset = (size_t)((const char *)address - region->start);
        if (offset < region->size && size <= region->size - offset && !region->is_formal) return region;
        if (set == svms || tried == OVERLAPS_SEARCHED) break;
    }
    return NULL;
}

struct region *svm_containing(const void *address) { return containing(svms, address, 0); }

void note_pointer_to(struct region *svm)
{
    pointed_to_count += svm->watched && !svm->is_pointed_to;
    svm->is_pointed_to = true;
}

void drop_holder(struct region *region)
{
    if (!region || region->name.kind != KIND_HOST || region->is_transfer || --region->holders) return;
    /* A released buffer lives on until its commands are over. */
    if (region->busy) {
        lend_until_wait(region->name, region->start, region->size);
        retire_name(region->name);
        region->own_name.number = 0; /* the loan has it now */
    }
    discard(&hosts, region);
}

/* Its address may be handed out again, and is then other memory. Its buffers still point to the region. */
void lose_host_block(struct region *region)
{
    store_loss(region->name);
    take_from_set(&hosts, region);
    stop_watching(region);
    region->freed = true;
}

void lose_host_blocks(const char *start, size_t size, bool only_busy)
{
    struct region *region = last_starting_by(hosts, start + size - 1);
    for (size_t misses = 0; region && misses < OVERLAPS_SEARCHED; region = last_before(hosts, region->key)) {
        if (region->start + region->size <= start) misses++;
        else if (region->watched && (region->busy || !only_busy)) lose_host_block(region);
    }
}

void note_svm(struct call *call, void *start, size_t size, uint64_t flags)
{
    struct region *region = last_starting_by(svms, (char *)start + size - 1), *earlier;
    for (; region && region->start + region->size > (char *)start; region = earlier) {
        earlier = last_before(svms, region->key);
        if (region->freed) discard(&svms, region);
    }
    if (!(region = new_region(call->result, start, size))) return;
    add_to_set(&svms, region);
    region->watched = flags & CL_MEM_SVM_FINE_GRAIN_BUFFER;
    if (region->watched) join_list(&fine_blocks, region, PEERS);
}

/* The latest to be freed keep their names. */
static void free_svm(struct region *region)
{
    if (!region || region->freed) return;
    stop_watching(region);
    region->freed = true;
    size_t slot = freed_svm_count++ % MAX_FREED;
    struct region *oldest = freed_svms[slot].region;
    if (oldest && oldest->key.serial == freed_svms[slot].serial) discard(&svms, oldest);
    freed_svms[slot].region = region;
    freed_svms[slot].serial = region->key.serial;
}

/* False if the address needs no name of its own, as it lies in a buffer that has one. */
bool note_device_address(struct object *buffer, const void *start)
{
    const struct region *known = containing(svms, start, buffer->size);
    if (!start || !buffer->size || (known && !known->freed)) return false;
    /* Those of its sub-buffers give way. */
    struct region *part = last_starting_by(svms, (const char *)start + buffer->size - 1);
    for (; part && part->start >= (const char *)start; part = last_before(svms, part->key)) free_svm(part);
    buffer->device_address = next_name(KIND_DEVICE_ADDRESS);
    buffer->address_on_device = start;
    note_svm(&(struct call){.result = buffer->device_address}, (void *)start, buffer->size, 0);
    return true;
}

void note_svm_free(size_t count, const void *pointers)
{
    for (size_t i = 0; i < count && is_readable((void *const *)pointers + i, sizeof(void *)); i++)
        free_svm(svm_containing(((void *const *)pointers)[i]));
}
