/* Converts between Windows's texts and the recorder's, in memory that the application never sees. */
#include "win32.h"

enum { LONGEST_NAME = 32768 };

static HANDLE own_heap(void)
{
    static HANDLE heap; /* made by the first use, which is as the DLL is loaded */
    return heap ? heap : (heap = HeapCreate(0, 0, 0));
}

void *take_memory(size_t size) { return HeapAlloc(own_heap(), HEAP_ZERO_MEMORY, size); }

void give_memory(void *block)
{
    if (block) HeapFree(own_heap(), 0, block);
}

char *utf8_of(const wchar_t *text)
{
    int size = text ? WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL) : 0;
    char *narrow = size ? take_memory((size_t)size) : NULL;
    if (narrow) WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, size, NULL, NULL);
    return narrow;
}

/* A path in an application's build options may be in its code page. */
wchar_t *wide_of(const char *text)
{
    UINT page = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0) ? CP_UTF8 : CP_ACP;
    int count = MultiByteToWideChar(page, 0, text, -1, NULL, 0);
    wchar_t *wide = count ? take_memory((size_t)count * sizeof *wide) : NULL;
    if (wide) MultiByteToWideChar(page, 0, text, -1, wide, count);
    return wide;
}

char *with_slashes(char *path)
{
    for (char *at = path; (at = strchr(at, '\\'));) *at = '/';
    return path;
}

wchar_t *file_of(HMODULE module)
{
    wchar_t *path = take_memory(LONGEST_NAME * sizeof *path);
    if (path) GetModuleFileNameW(module, path, LONGEST_NAME);
    return path;
}
