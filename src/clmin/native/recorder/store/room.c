#include "room.h"
#include "../system.h"
#include "../base/file.h"
#include "../base/text.h"
#include "ledger.h"

#include <ctype.h>

/* Shares of the bound, as divisors. What is left to others is a share of the disk's free space. */
enum { COPY = 5, DIRECTORY = 64, LEFT_TO_OTHERS = 8, EMPTY_DIRECTORY = 8 << 10 };
/* Unless a size was asked for, the disk is the application's. The size also bounds its wait for a trim. */
enum { DEFAULT_SIZE = 1 << 30, DEFAULT_SHARE = 10 };
/* More text could hold more calls than clmin reads, or than a 32-bit process can map. */
static const uint64_t MOST_TEXT = sizeof(void *) == 8 ? 3u << 29 : 1u << 28;
static const char UNITS[] = "KMGT";

uint64_t blob_bytes;
static uint64_t max_size = DEFAULT_SIZE, quota = NEVER, on_disk = NEVER, free_bytes = NEVER, file_limit = NEVER;
static bool is_size_given;

static uint64_t least(uint64_t one, uint64_t other) { return one < other ? one : other; }

static uint64_t less(uint64_t one, uint64_t other) { return one > other ? one - other : 0; }

uint64_t bound(void) { return least(max_size, least(quota, on_disk)); }

/* False if CLMIN_MAX_SIZE is there, and is no size or too small. */
bool read_max_size(void)
{
    const char *at = variable("CLMIN_MAX_SIZE");
    if (!at || !*at) return true;
    is_size_given = true;
    uint64_t size = 0;
    for (; isdigit((unsigned char)*at) && size < NEVER / 16; at++) size = 10 * size + (uint64_t)(*at - '0');
    const char *unit = *at ? strchr(UNITS, toupper((unsigned char)*at)) : NULL;
    int shift = unit ? 10 * (int)(unit - UNITS + 1) : 0;
    if (at[unit != NULL] || size > (uint64_t)INT64_MAX >> shift) return false;
    return (max_size = size << shift) >= SMALLEST_MAX_SIZE;
}

static uint64_t taken(void) { return (uint64_t)trace.reserved + blob_bytes; }

void review_bound(void)
{
    file_limit = largest_file();
    if (!find_free_space(&free_bytes)) return;
    uint64_t open = taken() + free_bytes, share = open / DEFAULT_SHARE;
    on_disk = open - open / LEFT_TO_OTHERS;
    if (!is_size_given) on_disk = least(on_disk, share > SMALLEST_MAX_SIZE ? share : SMALLEST_MAX_SIZE);
}

/* After a write was refused. If the disk seems to have room, the limit is a quota, or the number of files. */
void note_full_disk(void)
{
    review_bound();
    if (free_bytes > taken()) quota = taken();
}

static uint64_t usable(void) { return less(bound() - bound() / DIRECTORY, EMPTY_DIRECTORY); }

static uint64_t most_text(void) { return least(MOST_TEXT, file_limit); }

static uint64_t largest_copy(void) { return least(usable() / COPY, most_text() / 3); }

bool fits(uint64_t file_size, uint64_t more_blobs)
{
    /* Stand-ins can make a copy longer than what they stand for. */
    uint64_t copy = least(largest_copy(), 2 * file_size);
    return file_size <= most_text() && more_blobs <= file_limit &&
           file_size + copy + blob_bytes + more_blobs <= usable();
}

uint64_t room_for_copy(void)
{
    uint64_t unused = less(less(max_size - max_size / DIRECTORY, EMPTY_DIRECTORY), taken());
    return least(largest_copy(), least(unused, free_bytes - free_bytes / LEFT_TO_OTHERS));
}

/* After a trim: half of what is left, so that the next is as far off as this one has kept. */
uint64_t room_for_blobs(uint64_t file_size) { return less(usable(), 2 * file_size) / 2; }

/* For the data of one call, together with code. */
uint64_t most_data_at_once(void) { return usable() / 2; }

const char *why_no_room(void)
{
    if (bound() < max_size) return "the disk is too full";
    return file_limit < max_size ? "the limit on a file's size is too low"
                                 : "what the application has in use does not fit in the size limit";
}

void put_bound(void)
{
    uint64_t size = bound();
    bool is_file_full = size - size / COPY > most_text() + blob_bytes;
    if (is_file_full || size != max_size) {
        put_text(is_file_full ? "the largest size of a file" : "its share of the free space");
        return;
    }
    size_t unit = 0;
    for (; UNITS[unit] && size % 1024 == 0; size /= 1024) unit++;
    PUT("a size of ");
    put_unsigned(size);
    if (unit) put_bytes(&UNITS[unit - 1], 1);
}
