#include "host.h"
#include "../../common/named.h"
#include "../base/self.h"
#include "../base/memory.h"
#include "../base/text.h"
#include "extents.h"
#include "loans.h"
#include "regions.h"
#include "data.h"
#include "process.h"

enum { RECENT_BLOCKS = 16, MAX_TRANSFERS = 4096, MAX_KEPT_SHADOWS = 256 << 20 };

static struct region *maps;             /* a set */
static struct region *transfers, *busy; /* lists, the latest first */
static size_t transfer_count, kept_shadow_bytes;
static uint64_t sync_count, command_count;

void forget_host_memory(void)
{
    maps = transfers = busy = NULL;
    transfer_count = 0;
}

void touch(struct call *call, struct region *region)
{
    if (region && call->touched_count < COUNT_OF(call->touched))
        call->touched[call->touched_count++] = region;
}

static void put_address(struct call *call, struct region *region, const void *address)
{
    put_name(region->name, region->name_offset + (size_t)((const char *)address - region->start));
    touch(call, region);
}

static void mark_busy(struct region *region)
{
    if (!region->busy) join_list(&busy, region, BUSY);
    region->busy = true;
}

static bool host_may_write(const struct region *map)
{
    return map->writable && !map->busy && map->syncs <= sync_count;
}

static void put_new_block(struct call *call, const char *pointer, size_t size, enum access access,
                          bool has_gaps)
{
    size_t readable = readable_bytes(pointer, size);
    if (size && !readable) {
        put_invalid(pointer);
        return;
    }
    PUT("{\"size\":");
    put_unsigned(size);
    /* What lies between the rows of a read stays there, and is part of what is compared later. */
    if (access == ACCESS_READ || has_gaps) put_data_fields(pointer, readable);
    if (readable < size) {
        PUT(",\"readable\":");
        put_unsigned(readable);
    }
    bool is_transfer = access == ACCESS_WRITE && !call->blocking && !call->is_deferred;
    const struct object *queue = call->may_block && !call->blocking ? find_object(call->queue) : NULL;
    if (queue) lend_until_wait(queue->name, pointer, readable);
    bool outlives_call = size && (is_transfer || call->keeps_host_memory);
    if (outlives_call && (call->new_region = new_region(next_name(KIND_HOST), pointer, readable))) {
        call->new_region->is_transfer = is_transfer;
        PUT(",\"name\":");
        put_name(call->new_region->name, 0);
    }
    if (call->keeps_host_memory) {
        PUT(",\"page_offset\":");
        put_unsigned((uintptr_t)pointer % 4096);
    }
    if (access == ACCESS_WRITE) {
        call->read_back = pointer;
        call->read_back_size = readable;
    }
    PUT("}");
}

APART void put_host(struct call *call, const void *pointer, size_t size, enum access access, bool has_gaps)
{
    if (!pointer) {
        PUT("null");
        return;
    }
    struct region *region = containing(maps, pointer, size);
    bool is_map = region;
    if (!region && (region = svm_containing(pointer)) && (region->freed || region->name.kind != KIND_SVM))
        region = NULL;
    if (!region) region = containing(hosts, pointer, size);
    if (!region || !is_in_trace(region->own_name) || (region->is_transfer && call->keeps_host_memory)) {
        put_new_block(call, pointer, size, access, has_gaps);
        return;
    }
    put_address(call, region, pointer);
    if (is_map) mention(region->own_name);
    size_t offset = (size_t)((const char *)pointer - region->start), rest = region->size - offset;
    bool may_have_changed = is_map ? host_may_write(region) : region->watched && !region->busy;
    if (may_have_changed) store_changes(region, offset, size < rest ? size : rest);
    if (is_map && access == ACCESS_WRITE) mark_busy(region);
    if (region->is_transfer && access == ACCESS_WRITE && region->owner != call->queue) region->owner = NULL;
    if (region->is_transfer && access == ACCESS_WRITE) region->event = NULL;
}

void put_svm(struct call *call, const void *pointer, size_t size)
{
    struct region *region = svm_containing(pointer);
    /* A kernel may be given the end of a range. */
    if (!region && !size && pointer && call->role == ROLE_CHANGE)
        region = svm_containing((const char *)pointer - 1);
    if (region) put_address(call, region, pointer);
    else if (size || !pointer) put_host(call, pointer, size, ACCESS_READ, false);
    else if (call->role == ROLE_QUERY) PUT("{\"size\":0}"); /* it only asks whose memory this is */
    else put_invalid(pointer);
    if (!region && !size && readable_bytes(pointer, 1) && call->role == ROLE_CHANGE)
        mark_lossy("system SVM", "memory from malloc that a kernel uses is not recorded");
}

/* Many maps can have one address. An unmap ends the latest of its own object, and if it can of its thread. */
static struct region *map_at(const void *pointer, const void *owner)
{
    struct key key = {(uintptr_t)pointer, (uintptr_t)owner, self.number, UINT64_MAX};
    struct region *map = last_before(maps, key);
    if (map && map->start == pointer && map->owner == owner && map->key.thread == self.number) return map;
    key.thread = UINT32_MAX;
    map = last_before(maps, key);
    if (!map || map->start != pointer || map->owner != owner) map = last_starting_by(maps, pointer);
    return map && map->start == pointer ? map : NULL;
}

/* Makes it a map that an unmap can end: when it is new, and after an unmap that was refused. */
APART void restore_map(struct region *map)
{
    struct object *object = find_object(map->owner);
    add_to_set(&maps, map);
    if (object && map->writable) join_list(&object->writable_maps, map, PEERS);
}

void put_mapped(struct call *call, const void *owner, const void *pointer)
{
    struct region *map = call->mapped = map_at(pointer, owner);
    if (!map) {
        put_svm(call, pointer, 0);
        return;
    }
    if (!mention(map->own_name)) put_name(map->own_name, 0);
    else if (map->is_formal) put_svm(call, pointer, 0);
    else put_name(map->name, map->name_offset);
    /* Before the driver is called, or another thread's unmap could take the same one. */
    take_from_set(&maps, map);
    leave_list(map, PEERS);
    if (!host_may_write(map)) return;
    store_changes(map, 0, map->size);
    /* The same bytes belong to the host block of a CL_MEM_USE_HOST_PTR buffer; they need storing only once.
     */
    struct region *host = containing(hosts, pointer, map->size);
    if (host && host->shadow && map->shadow)
        memcpy(host->shadow + (map->start - host->start), map->shadow, map->size);
}

static void store_host_changes(struct region *region)
{
    if (region->watched && !region->busy) store_changes(region, 0, region->size);
}

static void hand_to_device(struct region *region)
{
    if (!region) return;
    store_host_changes(region);
    if (region->watched) mark_busy(region);
    if (region->watched && region->name.kind == KIND_SVM) join_list(&fine_blocks, region, PEERS);
}

/* Using a buffer while it is mapped is not allowed, but works where the device shares the host's memory. */
static void store_open_maps(const void *mem)
{
    const struct object *object = find_object(mem);
    for (struct region *map = object ? object->writable_maps : NULL; map; map = map->links[PEERS].next)
        if (host_may_write(map)) store_changes(map, 0, map->size);
}

/* A kernel can follow pointers into any fine-grained allocation. While nothing says that it might, only
 * those that were last made or used are compared, for the pointers that a kernel itself has stored. */
static void hand_over_arguments(const struct object *kernel)
{
    bool has_pointers = false;
    for (size_t i = 0; i < kernel->argument_count; i++) {
        const struct argument *argument = &kernel->arguments[i];
        store_open_maps(argument->mem);
        hand_to_device(argument->region);
        has_pointers |= argument->has_pointers || (argument->region && argument->region->has_pointers);
    }
    size_t compared = 0;
    for (struct region *block = fine_blocks; block; block = block->links[PEERS].next) {
        if (compared++ >= RECENT_BLOCKS && !pointed_to_count && !kernel->follows_pointers) break;
        store_host_changes(block);
    }
    /* What the device writes there must not pass for the host's doing. */
    for (struct region *block = fine_blocks; block && has_pointers; block = block->links[PEERS].next)
        if (block->is_pointed_to) mark_busy(block);
}

APART void before_command(struct call *call)
{
    struct object *kernel = find_object(call->kernel);
    for (size_t i = 0; pointers_written != call->pointers_before && i < call->touched_count; i++)
        call->touched[i]->has_pointers = true;
    if (kernel) {
        note_launch();
        hand_over_arguments(kernel);
    }
    for (size_t i = 0; !call->mapped && !call->makes_map && i < call->mem_count; i++)
        store_open_maps(call->mems[i]);
    for (size_t i = 0; i < call->touched_count; i++) hand_to_device(call->touched[i]);
    if (!call->mapped) command_count++;
}

static void refresh_shadow(struct region *region)
{
    size_t size = readable_part(region, 0, region->size);
    if (size < region->size) region->is_drivers = false;
    if (!region->shadow) region->shadow = allocate(region->size);
    if (region->shadow) memcpy(region->shadow, region->start, size);
}

APART void settle_new_region(struct call *call, bool succeeded)
{
    struct region *region = call->new_region;
    if (!succeeded || (region->is_transfer && transfer_count == MAX_TRANSFERS)) {
        discard(&hosts, region);
        return;
    }
    add_to_set(&hosts, region);
    if (region->is_transfer) {
        join_list(&transfers, region, PEERS);
        transfer_count++;
        region->owner = call->queue;
        region->event = call->new_event;
    } else {
        region->watched = true;
        watch_for_free(region->start);
        refresh_shadow(region);
    }
}

static bool is_waited_for(const struct region *transfer, const struct call *call)
{
    for (size_t i = 0; i < call->waited_event_count; i++)
        if (transfer->event && call->waited_events[i] == transfer->event) return true;
    return call->queue && call->queue == transfer->owner;
}

static void store_read(const struct region *transfer)
{
    size_t size = readable_bytes(transfer->start, transfer->size);
    PUT("{\"call\":\"host.read\"");
    put_context();
    PUT(",\"args\":{\"from\":");
    put_name(transfer->name, 0);
    PUT(",\"size\":");
    put_unsigned(size);
    PUT("},\"answer\":");
    put_hash(content_hash(transfer->start, size));
    store_step(LASTS_NOT, transfer->name, 0);
}

/* After any wait the host may own its memory again: what the device wrote is the new baseline. */
APART void after_wait(const struct call *call)
{
    sync_count++;
    end_short_loans();
    while (busy) {
        refresh_shadow(busy);
        busy->busy = false;
        leave_list(busy, BUSY);
    }
    while (transfers) {
        if (is_waited_for(transfers, call)) store_read(transfers);
        discard(&hosts, transfers);
    }
    transfer_count = 0;
}

static struct region *add_map(struct call *call, const void *owner, void *start, size_t size, uint64_t flags)
{
    struct region *map = new_region(call->result, start, size);
    if (!map) return NULL;
    map->key.owner = (uintptr_t)(map->owner = owner);
    map->key.thread = self.number;
    map->writable = flags != CL_MAP_READ;
    map->syncs = sync_count + !call->blocking;
    restore_map(map);
    return map;
}

void drop_last_map(struct object *object)
{
    if (object->last_map.shadow) kept_shadow_bytes -= object->last_map.size;
    deallocate(object->last_map.shadow);
    object->last_map.shadow = NULL;
}

void note_map(struct call *call, const void *mem, void *start, size_t offset, size_t size, uint64_t flags)
{
    struct region *map = add_map(call, mem, start, size, flags);
    struct object *object = find_object(mem);
    command_count--; /* a map changes no data */
    if (!map || !object) return;
    map->subject = object->name;
    map->owner_offset = offset;
    map->is_drivers = !region_of_object(mem);
    if (!map->writable && offset != SIZE_MAX) {
        call->read_back = start;
        call->read_back_size = size;
    }
    /* Mapping the same range again is common, and then only the changes need storing. */
    bool unchanged = object->last_map.commands == command_count;
    bool comparable =
        map->writable && !(flags & CL_MAP_WRITE_INVALIDATE_REGION) && (unchanged || call->blocking);
    if (!comparable || !object->last_map.shadow || object->last_map.offset != offset ||
        object->last_map.size != size)
        return;
    map->shadow = object->last_map.shadow;
    object->last_map.shadow = NULL;
    kept_shadow_bytes -= size;
    if (!unchanged) refresh_shadow(map);
}

void note_map_image(struct call *call, const void *image, void *start, const size_t *region,
                    const size_t *row_pitch, const size_t *slice_pitch, uint64_t flags)
{
    bool has_gaps;
    size_t size =
        extent_pixels(&has_gaps, image, region, row_pitch ? *row_pitch : 0, slice_pitch ? *slice_pitch : 0);
    note_map(call, image, start, SIZE_MAX, size, flags);
}

void note_svm_map(struct call *call, void *start, size_t size, uint64_t flags)
{
    struct region *svm = svm_containing(start);
    if (!svm) return;
    mention(call->result = next_name(KIND_MAP));
    struct region *map = add_map(call, NULL, start, size, svm->watched ? CL_MAP_READ : flags);
    if (!map) return;
    map->name = map->subject = svm->name;
    map->name_offset = (size_t)((char *)start - svm->start);
    map->is_formal = svm->watched;
}

void note_unmap(struct call *call)
{
    struct region *map = call->mapped;
    if (!map) return;
    struct object *object = find_object(map->owner);
    /* Other views of the same bytes may now be out of date. */
    if (map->writable) command_count += !object || object->parent || object->references > 1 || !map->shadow;
    if (object && map->writable) drop_last_map(object);
    bool has_room = kept_shadow_bytes + map->size <= MAX_KEPT_SHADOWS;
    if (object && map->writable && map->shadow && map->owner_offset != SIZE_MAX && has_room) {
        object->last_map.shadow = map->shadow;
        object->last_map.offset = map->owner_offset;
        object->last_map.size = map->size;
        object->last_map.commands = command_count;
        kept_shadow_bytes += map->size;
        map->shadow = NULL;
    }
    discard(&maps, map);
}
