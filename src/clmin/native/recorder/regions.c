/* Follows host memory that outlives a call: SVM, maps, CL_MEM_USE_HOST_PTR and non-blocking reads. */
#include "recorder.h"

enum { OVERLAPS_SEARCHED = 16, MAX_FREED = 64, MAX_TRANSFERS = 4096, MAX_KEPT_SHADOWS = 256 << 20 };

/* Sorted by start. */
static struct set {
    struct region **items;
    size_t count;
} svms, maps, hosts, busy;
/* Recycled only as regions: a kernel may still point at one that has gone. */
static struct region *free_regions;
static size_t freed_svm_count, transfer_count, kept_shadow_bytes;
static uint64_t sync_count, command_count;

static size_t count_starting_by(const struct set *set, const void *address)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)set->items[middle]->start <= (uintptr_t)address) low = middle + 1;
        else high = middle;
    }
    return low;
}

static bool insert(struct set *set, struct region *region)
{
    struct region **items = reallocate(set->items, (set->count + 1) * sizeof region);
    if (!items) return false;
    set->items = items;
    size_t index = count_starting_by(set, region->start);
    memmove(items + index + 1, items + index, (set->count++ - index) * sizeof region);
    items[index] = region;
    return true;
}

static bool take_out(struct set *set, struct region *region)
{
    size_t index = count_starting_by(set, region->start);
    while (index && set->items[index - 1] != region && set->items[index - 1]->start == region->start) index--;
    if (!index || set->items[index - 1] != region) return false;
    memmove(set->items + index - 1, set->items + index, (set->count-- - index) * sizeof region);
    return true;
}

static struct region *new_region(struct name name, const void *start, size_t size)
{
    struct region *region = free_regions ? free_regions : allocate(sizeof *region);
    if (!region) return NULL;
    free_regions = region->next_free;
    *region = (struct region){.name = name, .start = (char *)start, .size = size};
    return region;
}

static void stop_watching(struct region *region)
{
    if (region->busy) take_out(&busy, region);
    deallocate(region->shadow);
    region->shadow = NULL;
    region->watched = region->busy = region->writable = false;
}

static void discard(struct set *set, struct region *region)
{
    if (set && !take_out(set, region)) return;
    stop_watching(region);
    *region = (struct region){.next_free = free_regions};
    free_regions = region;
}

void forget_regions(void)
{
    svms = maps = hosts = busy = (struct set){0};
    freed_svm_count = transfer_count = 0;
    end_short_loans();
}

static struct region *containing(const struct set *set, const void *address, size_t size)
{
    size_t index = count_starting_by(set, address);
    for (size_t tried = 0; index && tried < OVERLAPS_SEARCHED; tried++) {
        struct region *region = set->items[--index];
        size_t offset = (size_t)((const char *)address - region->start);
        if (offset < region->size && size <= region->size - offset) return region;
        if (set == &svms) break;
    }
    return NULL;
}

struct region *svm_containing(const void *address) { return containing(&svms, address, 0); }

bool any_svm(void) { return svms.count; }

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
    if (!region->busy) region->busy = insert(&busy, region);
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

void put_host(struct call *call, const void *pointer, size_t size, enum access access, bool has_gaps)
{
    if (!pointer) {
        PUT("null");
        return;
    }
    struct region *region = containing(&maps, pointer, size);
    bool is_map = region;
    if (!region && (region = svm_containing(pointer)) && (region->freed || region->name.kind != KIND_SVM))
        region = NULL;
    if (!region) region = containing(&hosts, pointer, size);
    if (!region || (region->is_transfer && call->keeps_host_memory)) {
        put_new_block(call, pointer, size, access, has_gaps);
        return;
    }
    put_address(call, region, pointer);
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

void put_mapped(struct call *call, const void *owner, const void *pointer)
{
    struct region *map = NULL;
    for (size_t i = count_starting_by(&maps, pointer); i && maps.items[i - 1]->start == pointer; i--)
        if (!map || maps.items[i - 1]->owner == owner) map = maps.items[i - 1];
    if (!map) {
        put_svm(call, pointer, 0);
        return;
    }
    put_name(map->name, map->name_offset);
    call->mapped = map;
    if (!host_may_write(map)) return;
    store_changes(map, 0, map->size);
    /* The same bytes belong to the host block of a CL_MEM_USE_HOST_PTR buffer; they need storing only once.
     */
    struct region *host = containing(&hosts, pointer, map->size);
    if (host && host->shadow && map->shadow)
        memcpy(host->shadow + (map->start - host->start), map->shadow, map->size);
}

static void hand_to_device(struct region *region)
{
    if (!region || !region->watched) return;
    if (!region->busy) store_changes(region, 0, region->size);
    if (region->watched) mark_busy(region);
}

/* Using a buffer while it is mapped is not allowed, but works where the device shares the host's memory. */
static void store_open_maps(const void *mem)
{
    for (size_t i = 0; mem && i < maps.count; i++) {
        struct region *map = maps.items[i];
        if (map->owner == mem && host_may_write(map)) store_changes(map, 0, map->size);
    }
}

/* What the device writes there must not pass for the host's doing. */
static void hand_over_pointed_to(void)
{
    for (size_t i = 0; i < svms.count; i++)
        if (svms.items[i]->watched && svms.items[i]->is_pointed_to) mark_busy(svms.items[i]);
}

static void hand_over_argument(struct argument argument)
{
    store_open_maps(argument.mem);
    struct region *region = argument.region;
    if (region && region->name.kind == KIND_SVM && region->watched) mark_busy(region); /* already compared */
    else hand_to_device(region);
    if (argument.has_pointers || (region && region->has_pointers)) hand_over_pointed_to();
}

void before_command(struct call *call)
{
    struct object *kernel = find_object(call->kernel);
    for (size_t i = 0; pointers_written != call->pointers_before && i < call->touched_count; i++)
        call->touched[i]->has_pointers = true;
    if (kernel) {
        note_launch();
        /* A kernel can follow pointers into any fine-grained allocation. */
        for (size_t i = 0; i < svms.count; i++)
            if (svms.items[i]->watched && !svms.items[i]->busy)
                store_changes(svms.items[i], 0, svms.items[i]->size);
        for (size_t i = 0; i < kernel->argument_count; i++) hand_over_argument(kernel->arguments[i]);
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

void settle_new_region(struct call *call, bool succeeded)
{
    struct region *region = call->new_region;
    if (!succeeded || (region->is_transfer && transfer_count == MAX_TRANSFERS) || !insert(&hosts, region)) {
        discard(NULL, region);
    } else if (region->is_transfer) {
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
    store_line();
}

/* After any wait the host may own its memory again: what the device wrote is the new baseline. */
void after_wait(const struct call *call)
{
    sync_count++;
    end_short_loans();
    for (size_t i = 0; i < busy.count; i++) {
        refresh_shadow(busy.items[i]);
        busy.items[i]->busy = false;
    }
    busy.count = 0;
    for (size_t i = hosts.count; transfer_count && i--;) {
        struct region *region = hosts.items[i];
        if (!region->is_transfer) continue;
        if (is_waited_for(region, call)) store_read(region);
        discard(&hosts, region);
        transfer_count--;
    }
}

void drop_holder(struct region *region)
{
    if (!region || region->name.kind != KIND_HOST || region->is_transfer || --region->holders) return;
    /* A released buffer lives on until its commands are over. */
    if (region->busy) lend_until_wait(region->name, region->start, region->size);
    discard(region->freed ? NULL : &hosts, region);
}

/* Its address may be handed out again, and is then other memory. Its buffers still point to the region. */
void lose_host_block(struct region *region)
{
    store_loss(region->name);
    take_out(&hosts, region);
    stop_watching(region);
    region->freed = true;
}

void lose_host_blocks(const char *start, size_t size, bool only_busy)
{
    size_t index = count_starting_by(&hosts, start + size - 1);
    for (size_t misses = 0; index && misses < OVERLAPS_SEARCHED;) {
        struct region *region = hosts.items[--index];
        if (region->start + region->size <= start) misses++;
        else if (region->watched && (region->busy || !only_busy)) lose_host_block(region);
    }
}

void note_svm(struct call *call, void *start, size_t size, uint64_t flags)
{
    for (size_t i = svms.count; freed_svm_count && i--;) {
        struct region *old = svms.items[i];
        bool overlaps = old->start < (char *)start + size && (char *)start < old->start + old->size;
        if (!old->freed || !(overlaps || freed_svm_count > MAX_FREED)) continue;
        discard(&svms, old);
        freed_svm_count--;
    }
    struct region *region = new_region(call->result, start, size);
    if (region && insert(&svms, region)) region->watched = flags & CL_MEM_SVM_FINE_GRAIN_BUFFER;
}

/* False if the address needs no name of its own, as it lies in a buffer that has one. */
bool note_device_address(struct object *buffer, const void *start)
{
    const struct region *known = containing(&svms, start, buffer->size);
    if (!start || !buffer->size || (known && !known->freed)) return false;
    /* Those of its sub-buffers give way. */
    for (size_t i = count_starting_by(&svms, (const char *)start + buffer->size - 1); i--;) {
        if (svms.items[i]->start < (const char *)start) break;
        note_svm_free(1, &svms.items[i]->start);
    }
    buffer->device_address = next_name(KIND_DEVICE_ADDRESS);
    buffer->address_on_device = start;
    note_svm(&(struct call){.result = buffer->device_address}, (void *)start, buffer->size, 0);
    return true;
}

void note_svm_free(size_t count, const void *pointers)
{
    for (size_t i = 0; i < count && is_readable((void *const *)pointers + i, sizeof(void *)); i++) {
        struct region *region = svm_containing(((void *const *)pointers)[i]);
        if (!region || region->freed) continue;
        stop_watching(region);
        region->freed = true;
        freed_svm_count++;
    }
}

static struct region *add_map(struct call *call, struct name name, void *start, size_t size, uint64_t flags)
{
    struct region *map = new_region(name, start, size);
    if (!map || !insert(&maps, map)) return NULL;
    map->writable = flags != CL_MAP_READ;
    map->syncs = sync_count + !call->blocking;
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
    struct region *map = add_map(call, call->result, start, size, flags);
    struct object *object = find_object(mem);
    command_count--; /* a map changes no data */
    if (!map || !object) return;
    map->owner = mem;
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
    struct region *svm = svm_containing(start), *map;
    if (svm && !svm->watched && (map = add_map(call, svm->name, start, size, flags)))
        map->name_offset = (size_t)((char *)start - svm->start);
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
