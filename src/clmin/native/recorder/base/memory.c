#include "memory.h"
#include "../../common/named.h"
#include "self.h"
#include "file.h"

/* Using malloc would recycle blocks that the driver has freed, and so hide use-after-free crashes. */
enum { HEADER = 16, SMALLEST_CLASS = 5, LARGEST_CLASS = 16, SLAB = 1 << 20 };
static void *free_lists[LARGEST_CLASS + 1];
static char *slab, *slab_end;

static size_t *capacity_of(void *block) { return (size_t *)((char *)block - HEADER); }

static char *small_block(int class)
{
    size_t size = (size_t)1 << class;
    char *block = free_lists[class];
    if (block) {
        free_lists[class] = *(void **)block;
        return memset(block, 0, size);
    }
    if ((size_t)(slab_end - slab) < size) {
        char *fresh = map_pages(SLAB);
        if (!fresh) return NULL;
        slab = fresh;
        slab_end = fresh + SLAB;
    }
    slab += size;
    return slab - size;
}

/* Zeroed memory. When there is none, the trace is cut short and the result is NULL. */
APART void *allocate(size_t size)
{
    size_t total = size + HEADER;
    char *block = NULL;
    if (total > (size_t)1 << LARGEST_CLASS) {
        block = map_pages(total);
    } else if (total > size) {
        int class = SMALLEST_CLASS;
        while ((size_t)1 << class < total) class++;
        total = (size_t)1 << class;
        block = small_block(class);
    }
    if (!block) {
        cut_short("out of memory");
        return NULL;
    }
    *(size_t *)block = total;
    return block + HEADER;
}

APART void deallocate(void *block)
{
    if (!block) return;
    size_t *start = capacity_of(block), total = *start;
    if (total > (size_t)1 << LARGEST_CLASS) {
        unmap_pages(start, total);
        return;
    }
    int class = __builtin_ctzl(total);
    *(void **)start = free_lists[class];
    free_lists[class] = start;
}

/* Keeps the old block if there is no room for the new one. */
APART void *reallocate(void *block, size_t size)
{
    size_t old = block ? *capacity_of(block) - HEADER : 0;
    if (block && size <= old) return block;
    void *larger = allocate(size + size / 2);
    if (larger && block) {
        memcpy(larger, block, old);
        deallocate(block);
    }
    return larger;
}

/* For the small arrays of every call, where a system call each time would cost more than all the rest. */
bool is_readable(const void *start, size_t size)
{
    const char *first = start, *frame = __builtin_frame_address(0);
    if (frame >= self.stack.low && first > frame && first < self.stack.high &&
        size <= (size_t)(self.stack.high - first))
        return true;
    uintptr_t page = (uintptr_t)start / SMALLEST_PAGE;
    bool in_one_page = size <= SMALLEST_PAGE - (uintptr_t)start % SMALLEST_PAGE;
    uintptr_t *remembered = &self.good_pages[page % COUNT_OF(self.good_pages)];
    if (in_one_page && page && *remembered == page) return true;
    if (readable_bytes(start, size) < size) return false;
    if (in_one_page && size) *remembered = page;
    return true;
}

/* False if the string runs into an unreadable page. */
bool string_length(const char *text, size_t *length)
{
    for (*length = 0;;) {
        size_t rest = SMALLEST_PAGE - (uintptr_t)(text + *length) % SMALLEST_PAGE;
        if (!readable_bytes(text + *length, 1)) return false;
        const char *end = memchr(text + *length, 0, rest);
        *length = end ? (size_t)(end - text) : *length + rest;
        if (end) return true;
    }
}
