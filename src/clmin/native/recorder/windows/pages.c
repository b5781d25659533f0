/* Gets pages, and tells whether the application's can be read. */
#include "win32.h"

void *map_pages(size_t size) { return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void unmap_pages(void *start, size_t size)
{
    (void)size;
    VirtualFree(start, 0, MEM_RELEASE);
}

size_t readable_bytes(const void *start, size_t size)
{
    MEMORY_BASIC_INFORMATION pages;
    size_t done = 0;
    while (done < size && VirtualQuery((const char *)start + done, &pages, sizeof pages) &&
           pages.State == MEM_COMMIT && !(pages.Protect & (PAGE_NOACCESS | PAGE_EXECUTE | PAGE_GUARD)))
        done = (uintptr_t)pages.BaseAddress + pages.RegionSize - (uintptr_t)start;
    return done < size ? done : size;
}

bool is_mapped(const void *start, size_t size) { return readable_bytes(start, size) == size; }

const char *find_bytes(const char *text, size_t size, const char *wanted)
{
    size_t length = strlen(wanted);
    for (const char *end = text + size; (text = memchr(text, *wanted, (size_t)(end - text))); text++)
        if ((size_t)(end - text) >= length && !memcmp(text, wanted, length)) return text;
    return NULL;
}
