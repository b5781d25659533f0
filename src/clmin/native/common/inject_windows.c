#include "inject_windows.h"

#include <stdbool.h>
#include <wchar.h>

/* A new thread runs the procedures that are queued for it as soon as the loader is done. kernel32 has one
 * address in all processes of a width. */
DWORD inject_library(const PROCESS_INFORMATION *created, const wchar_t *path)
{
    HANDLE process = created->hProcess;
    BOOL is_narrow, are_we_narrow;
    if (!IsWow64Process(process, &is_narrow) || !IsWow64Process(GetCurrentProcess(), &are_we_narrow))
        return GetLastError();
    if (is_narrow != are_we_narrow) return ERROR_EXE_MACHINE_TYPE_MISMATCH;
    size_t size = (wcslen(path) + 1) * sizeof *path;
    void *copy = VirtualAllocEx(process, NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    PAPCFUNC load = (PAPCFUNC)(void *)GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "LoadLibraryW");
    bool is_queued = copy && WriteProcessMemory(process, copy, path, size, NULL) &&
                     QueueUserAPC(load, created->hThread, (ULONG_PTR)copy);
    return is_queued ? 0 : GetLastError();
}
