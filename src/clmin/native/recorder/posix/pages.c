/* Gets pages, and tells whether the application's can be read. */
#include "posix.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POPULATE_READ = 22 }; /* madvise, since Linux 5.14 */

static void *map_with(size_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void *map_pages(size_t size) { return map_with(size, PROT_READ | PROT_WRITE); }

void unmap_pages(void *start, size_t size) { real_munmap(start, size); }

/* Emulators accept any advice without looking, so the method is tried on a page known to be bad. */
static bool populate_is_trustworthy(void)
{
    static int verdict;
    if (!verdict) {
        void *closed = map_with(SMALLEST_PAGE, PROT_NONE), *open = map_with(SMALLEST_PAGE, PROT_READ);
        bool works = closed && open && madvise(closed, SMALLEST_PAGE, POPULATE_READ) &&
                     !madvise(open, SMALLEST_PAGE, POPULATE_READ);
        verdict = works ? 1 : -1;
        if (closed) unmap_pages(closed, SMALLEST_PAGE);
        if (open) unmap_pages(open, SMALLEST_PAGE);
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
        done += SMALLEST_PAGE - (uintptr_t)(start + done) % SMALLEST_PAGE;
    close(ends[0]);
    close(ends[1]);
    return done < size ? done : size;
}

size_t readable_bytes(const void *start, size_t size)
{
    uintptr_t address = (uintptr_t)start, misalignment = address % (uintptr_t)getpagesize();
    if (size > UINTPTR_MAX - address) size = UINTPTR_MAX - address;
    if (!size || address < SMALLEST_PAGE) return 0;
    if (populate_is_trustworthy() &&
        !madvise((void *)(address - misalignment), size + misalignment, POPULATE_READ))
        return size;
    return probe_pages(start, size);
}

bool is_mapped(const void *start, size_t size)
{
    uintptr_t misalignment = (uintptr_t)start % (uintptr_t)getpagesize();
    return !msync((char *)start - misalignment, size + misalignment, MS_ASYNC);
}

const char *find_bytes(const char *text, size_t size, const char *wanted)
{
    return memmem(text, size, wanted, strlen(wanted));
}
