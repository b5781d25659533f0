/* Windows's counterpart of LD_PRELOAD. */
#pragma once
#include <windows.h>

/* Has a process that was created with CREATE_SUSPENDED load the DLL at that absolute path, once the caller
 * resumes it: after the DLLs that its program imports, and before that program's entry point. It waits for
 * nothing, so the caller may be the process's debugger.
 *
 * Returns 0 or a Windows error code, which is ERROR_EXE_MACHINE_TYPE_MISMATCH for a 32-bit process. If the
 * DLL cannot be loaded, the process runs without it. */
DWORD inject_library(const PROCESS_INFORMATION *created, const wchar_t *path);
