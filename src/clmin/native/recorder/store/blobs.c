#include "blobs.h"
#include "../system.h"
#include "../base/memory.h"
#include "ledger.h"
#include "room.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { DISK_BLOCK = 4096, HASH_DIGITS = 16, FIRST_CAPACITY = 64 };

static struct blob {
    uint64_t hash;
    uint32_t call;   /* the last that used it */
    uint16_t blocks; /* 0 for one that an earlier recording left, which is not ours to count or delete */
    bool exists;
    enum { UNMARKED, TRIED, MARKED } __attribute__((packed)) mark;
} *table;
static size_t capacity, count;
static uint32_t this_call = 1;
static uint64_t this_calls_bytes;
static char directory[LONGEST_PATH + 48];

void choose_blob_directory(const char *path) { snprintf(directory, sizeof directory, "%s.blobs", path); }

const char *blob_directory_name(void) { return last_component(directory); }

void forget_blobs(void)
{
    table = NULL;
    capacity = count = blob_bytes = 0;
    end_of_call_data();
}

static uint64_t bytes_of(const struct blob *blob) { return (uint64_t)blob->blocks * DISK_BLOCK; }

static struct blob *slot_of(uint64_t hash)
{
    size_t index = (size_t)hash & (capacity - 1);
    while (table[index].exists && table[index].hash != hash) index = (index + 1) & (capacity - 1);
    return &table[index];
}

static bool rebuild_table(size_t wanted)
{
    struct blob *old = table, *fresh = allocate(wanted * sizeof *fresh);
    size_t old_capacity = capacity;
    if (!fresh) return false;
    table = fresh;
    capacity = wanted;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].exists) *slot_of(old[i].hash) = old[i];
    deallocate(old);
    return true;
}

static const char *path_of(uint64_t hash)
{
    static char path[sizeof directory + HASH_DIGITS + 2];
    snprintf(path, sizeof path, "%s/%016llx", directory, (unsigned long long)hash);
    return path;
}

/* Until this, the blobs of the lines being written are in no file, and so are held here. */
void end_of_call_data(void)
{
    this_call += this_calls_bytes > 0;
    this_calls_bytes = 0;
}

bool has_room_in_call(uint64_t bytes) { return this_calls_bytes + bytes <= most_data_at_once(); }

/* False if it has yet to be stored. */
bool use_blob(uint64_t hash)
{
    struct blob *blob = table ? slot_of(hash) : NULL;
    if (!blob || !blob->exists) return false;
    if (blob->call == this_call) return true;
    if (!has_room_in_call(bytes_of(blob))) return false;
    this_calls_bytes += bytes_of(blob);
    blob->call = this_call;
    return true;
}

uint64_t size_on_disk(size_t size) { return (size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK; }

/* Returns an error code. */
int write_blob(uint64_t hash, const void *data, size_t size)
{
    bool was_there = false;
    int error = write_blob_file(directory, path_of(hash), data, size, &was_there);
    if (error) return error;
    if (4 * count >= 3 * capacity && !rebuild_table(capacity ? 2 * capacity : FIRST_CAPACITY)) return ENOMEM;
    uint64_t bytes = was_there ? 0 : size_on_disk(size);
    *slot_of(hash) = (struct blob){hash, this_call, (uint16_t)(bytes / DISK_BLOCK), true, UNMARKED};
    count++;
    blob_bytes += bytes;
    this_calls_bytes += bytes;
    return 0;
}

/* All but those of the call being recorded, whose size it returns. */
uint64_t unmark_blobs(void)
{
    for (size_t i = 0; i < capacity; i++) table[i].mark = table[i].call == this_call ? MARKED : UNMARKED;
    return this_calls_bytes;
}

static struct blob *next_in_list(const char **at, const char *end)
{
    const char *quote = memchr(*at, '"', (size_t)(end - *at));
    if (!quote) return NULL;
    *at = quote + HASH_DIGITS + 2;
    return slot_of(strtoull(quote + 1, NULL, 16));
}

/* Marks all that a JSON list names, and returns what that adds; or none, if that is more than `room`: NEVER. */
uint64_t mark_blobs(const char *list, size_t size, uint64_t room)
{
    const char *start = memchr(list, '[', size), *end = list + size, *at = start;
    uint64_t added = 0;
    for (struct blob *blob; (blob = next_in_list(&at, end));)
        if (blob->mark == UNMARKED) blob->mark = TRIED, added += bytes_of(blob);
    at = start;
    for (struct blob *blob; (blob = next_in_list(&at, end));)
        if (blob->mark == TRIED) blob->mark = added <= room ? MARKED : UNMARKED;
    return added <= room ? added : NEVER;
}

void delete_unmarked_blobs(void)
{
    for (struct blob *blob = table; blob < table + capacity; blob++) {
        if (!blob->exists || blob->mark == MARKED) continue;
        if (blob->blocks) remove_file(path_of(blob->hash));
        blob_bytes -= bytes_of(blob);
        blob->exists = false;
        count--;
    }
    if (table) rebuild_table(capacity);
}
