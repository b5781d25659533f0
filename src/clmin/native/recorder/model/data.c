#include "data.h"
#include "../system.h"
#include "../base/file.h"
#include "../base/memory.h"
#include "../base/text.h"
#include "../store/room.h"
#include "../store/blobs.h"
#include "../store/output.h"
#include "regions.h"

enum { INLINE_BYTES = 256, WORD = 8, COMPARED_AT_ONCE = 4096, BRIDGED_GAP = 64, MAX_WRITES = 512 };

uint64_t pointers_written;
static bool was_refused; /* some of the data of the call being recorded */

static bool is_zero(const char *data, size_t size)
{
    return !size || (!*data && !memcmp(data, data + 1, size - 1));
}

APART static void put_blobs(const char *data, size_t size)
{
    PUT(",\"blobs\":[");
    for (size_t done = 0; done < size; done += BLOB_BYTES) {
        size_t part = size - done < BLOB_BYTES ? size - done : BLOB_BYTES;
        if (done) PUT(",");
        if (is_zero(data + done, part)) {
            PUT("null");
            continue;
        }
        uint64_t hash = content_hash(data + done, part);
        bool is_stored = use_blob(hash);
        if (!is_stored) {
            /* Hashing and writing a private copy keeps them in step if another thread is still writing. */
            static char copy[BLOB_BYTES];
            hash = content_hash(memcpy(copy, data + done, part), part);
            is_stored = store_blob(hash, copy, part);
        }
        if (is_stored) put_hash(hash);
        else PUT("null");
        was_refused |= !is_stored;
    }
    PUT("]");
}

/* Contents can be done without, but zeros in place of code would make a failure of their own. */
void note_refused_data(const struct call *call)
{
    if (!was_refused) return;
    was_refused = false;
    if (call->takes_code) cut_short(why_no_room());
    else mark_lossy(DROPPED "part of a call's data", "there is room for half of the size limit");
}

/* Addresses of SVM differ in a replay, so words that hold one are listed by name. */
APART static void put_pointers(const char *data, size_t size)
{
    bool any = false;
    for (size_t at = 0; at + sizeof(void *) <= size; at += sizeof(void *)) {
        char *address = (char *)(uintptr_t)load_bytes((const unsigned char *)data + at, sizeof(void *));
        struct region *target = address ? svm_containing(address) : NULL;
        if (!target || !is_in_trace(target->name)) continue;
        put_text(any ? ",\"" : ",\"pointers\":{\"");
        put_unsigned(at);
        PUT("\":");
        put_name(target->name, (size_t)(address - target->start));
        pointers_written++;
        note_pointer_to(target);
        any = true;
    }
    if (any) PUT("}");
}

void put_data_fields(const char *data, size_t size)
{
    if (is_zero(data, size)) return;
    if (size <= INLINE_BYTES) {
        PUT(",\"hex\":");
        put_hex(data, size);
    } else {
        put_blobs(data, size);
    }
    if (svms) put_pointers(data, size);
}

static void store_write(struct region *region, size_t offset, size_t size)
{
    memcpy(region->shadow + offset, region->start + offset, size);
    begin_aside();
    PUT("{\"call\":\"host.write\"");
    put_context();
    PUT(",\"args\":{\"to\":");
    put_name(region->name, region->name_offset + offset);
    PUT(",\"data\":{\"size\":");
    put_unsigned(size);
    uint64_t before = pointers_written;
    put_data_fields(region->shadow + offset, size);
    region->has_pointers |= pointers_written != before;
    PUT("}}");
    /* Where in an image its map lies is not known here, so a write to one replaces none. */
    uint64_t key = mixed_key(mixed_key(0, region->owner_offset + region->name_offset + offset), size);
    mention(region->own_name);
    store_step(LASTS_AS_CONTENTS, region->subject, region->owner_offset == SIZE_MAX ? 0 : key);
    end_aside();
}

static bool differs(const struct region *region, size_t at, size_t size, size_t end)
{
    return memcmp(region->start + at, region->shadow + at, size < end - at ? size : end - at);
}

static size_t next_change(const struct region *region, size_t at, size_t end)
{
    while (at < end && !differs(region, at, BLOB_BYTES, end)) at += BLOB_BYTES;
    while (at < end && !differs(region, at, COMPARED_AT_ONCE, end)) at += COMPARED_AT_ONCE;
    while (at < end && !differs(region, at, WORD, end)) at += WORD;
    return at;
}

/* A driver keeps a map readable for as long as it exists, so only the first look need be thorough. */
size_t readable_part(const struct region *region, size_t offset, size_t size)
{
    bool is_trusted = region->is_drivers && region->shadow && is_mapped(region->start + offset, size);
    return is_trusted ? size : readable_bytes(region->start + offset, size);
}

/* Whole words are stored, so that a pointer is never split. */
void store_changes(struct region *region, size_t offset, size_t size)
{
    if (!region->shadow) {
        /* Unchanged bytes may be leftovers that a replay would not have, so the first time is whole. */
        size = readable_bytes(region->start, region->size);
        if (size < region->size) region->is_drivers = false;
        if (size && (region->shadow = allocate(region->size))) store_write(region, 0, size);
        return;
    }
    size_t at = offset - offset % WORD, end = offset + readable_part(region, offset, size), gap = BRIDGED_GAP;
    if (end < offset + size && region->name.kind == KIND_HOST) {
        lose_host_block(region);
        return;
    }
    for (size_t writes = 1; (at = next_change(region, at, end)) < end; writes++) {
        /* Changes scattered all over would take a line each; wider and wider gaps are bridged. */
        if (writes % MAX_WRITES == 0) gap *= 16;
        size_t stop = at + WORD;
        while (stop < end && differs(region, stop, gap, end)) stop += gap;
        if (stop > end) stop = end;
        while (stop > at + WORD && stop % WORD == 0 && !differs(region, stop - WORD, WORD, end)) stop -= WORD;
        store_write(region, at, stop - at);
        at = stop;
    }
}
