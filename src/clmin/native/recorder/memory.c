/* The recorder's own memory, and reading the application's without faulting. */
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* Using malloc would recycle blocks that the driver has freed, and so hide use-after-free crashes. */
enum { HEADER = 16, SMALLEST_CLASS = 5, LARGEST_CLASS = 16, SLAB = 1 << 20, PAGE = 4096 };
enum { POPULATE_READ = 22 }; /* madvise, since Linux 5.14 */
static void *free_lists[LARGEST_CLASS + 1];
static char *slab, *slab_end;

static void *map_pages(size_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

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
        char *fresh = map_pages(SLAB, PROT_READ | PROT_WRITE);
        if (!fresh) return NULL;
        slab = fresh;
        slab_end = fresh + SLAB;
    }
    slab += size;
    return slab - size;
}

/* Zeroed memory. When there is none, the trace is cut short and the result is NULL. */
void *allocate(size_t size)
{
    size_t total = size + HEADER;
    char *block = NULL;
    if (total > (size_t)1 << LARGEST_CLASS) {
        block = map_pages(total, PROT_READ | PROT_WRITE);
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

void deallocate(void *block)
{
    if (!block) return;
    size_t *start = capacity_of(block), total = *start;
    if (total > (size_t)1 << LARGEST_CLASS) {
        munmap(start, total);
        return;
    }
    int class = __builtin_ctzl(total);
    *(void **)start = free_lists[class];
    free_lists[class] = start;
}

/* Keeps the old block if there is no room for the new one. */
void *reallocate(void *block, size_t size)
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

/* Emulators accept any advice without looking, so the method is tried on a page known to be bad. */
static bool populate_is_trustworthy(void)
{
    static int verdict;
    if (!verdict) {
        void *closed = map_pages(PAGE, PROT_NONE), *open = map_pages(PAGE, PROT_READ);
        bool works =
            closed && open && madvise(closed, PAGE, POPULATE_READ) && !madvise(open, PAGE, POPULATE_READ);
        verdict = works ? 1 : -1;
        if (closed) munmap(closed, PAGE);
        if (open) munmap(open, PAGE);
    }
    return verdict > 0;
}

/* The kernel reads the byte for us, and reports a fault as an error. */
static size_t probe_pages(const char *start, size_t size)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK)) return size;
    size_t done = 0;
    for (char byte; done < size && write(ends[1], start + done, 1) == 1 && read(ends[0], &byte, 1) == 1;)
        done += PAGE - (uintptr_t)(start + done) % PAGE;
    close(ends[0]);
    close(ends[1]);
    return done < size ? done : size;
}

size_t readable_bytes(const void *start, size_t size)
{
    uintptr_t address = (uintptr_t)start, misalignment = address % (uintptr_t)getpagesize();
    if (size > UINTPTR_MAX - address) size = UINTPTR_MAX - address;
    if (!size || address < PAGE) return 0;
    if (populate_is_trustworthy() &&
        !madvise((void *)(address - misalignment), size + misalignment, POPULATE_READ))
        return size;
    return probe_pages(start, size);
}

/* Does not visit each page, and so cannot tell whether they have been protected. */
bool is_mapped(const void *start, size_t size)
{
    uintptr_t misalignment = (uintptr_t)start % (uintptr_t)getpagesize();
    return !msync((char *)start - misalignment, size + misalignment, MS_ASYNC);
}

/* For the small arrays of every call, where a system call each time would cost more than all the rest. */
bool is_readable(const void *start, size_t size)
{
    const char *first = start, *frame = __builtin_frame_address(0);
    if (frame >= self.stack_low && first > frame && first < self.stack_high &&
        size <= (size_t)(self.stack_high - first))
        return true;
    uintptr_t page = (uintptr_t)start / PAGE;
    bool in_one_page = size <= PAGE - (uintptr_t)start % PAGE;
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
        size_t rest = PAGE - (uintptr_t)(text + *length) % PAGE;
        if (!readable_bytes(text + *length, 1)) return false;
        size_t found = strnlen(text + *length, rest);
        *length += found;
        if (found < rest) return true;
    }
}
