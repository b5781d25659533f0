/* Starts and ends the recorder, and tells it of memory that the application gives up. */
#include "win32.h"
#include "../hooks.h"

/* Every C runtime's `free` ends here. */
static BOOL WINAPI free_block(HANDLE heap, DWORD flags, void *block)
{
    if (may_be_lent(block) && block) {
        SIZE_T size = HeapSize(heap, flags, block);
        on_memory_lost(block, size == (SIZE_T)-1 ? 1 : size, false);
    }
    return HeapFree(heap, flags, block);
}

static size_t allocation_size(const char *start)
{
    MEMORY_BASIC_INFORMATION pages;
    size_t size = 0;
    while (VirtualQuery(start + size, &pages, sizeof pages) && pages.State != MEM_FREE &&
           pages.AllocationBase == start)
        size += pages.RegionSize;
    return size;
}

static BOOL WINAPI free_pages(void *start, SIZE_T size, DWORD how)
{
    if (is_any_lent()) on_memory_lost(start, size ? size : allocation_size(start), false);
    return VirtualFree(start, size, how);
}

static BOOL WINAPI unmap_view(const void *start)
{
    if (is_any_lent()) on_memory_lost(start, allocation_size(start), false);
    return UnmapViewOfFile(start);
}

static BOOL WINAPI protect_pages(void *start, SIZE_T size, DWORD protection, DWORD *earlier)
{
    if (is_any_lent() && protection == PAGE_NOACCESS) on_memory_lost(start, size, true);
    return VirtualProtect(start, size, protection, earlier);
}

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved)
{
    static const struct hook HOOKS[] = {{"HeapFree", free_block},
                                        {"VirtualFree", free_pages},
                                        {"UnmapViewOfFile", unmap_view},
                                        {"VirtualProtect", protect_pages},
                                        {0}};
    (void)module, (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) {
        on_load();
        begin_intercepting(HOOKS, L"CLMIN_TRACE");
    }
    if (reason == DLL_PROCESS_DETACH) on_unload();
    return TRUE;
}
