/* launch DLL COMMAND-LINE: runs that with the DLL in it, and exits with the low byte of its status. */
#include "common/inject_windows.h"

int wmain(int argc, wchar_t **argv)
{
    PROCESS_INFORMATION child;
    DWORD status = 98;
    if (argc != 3 || !CreateProcessW(NULL, argv[2], NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL,
                                     &(STARTUPINFOW){.cb = sizeof(STARTUPINFOW)}, &child))
        return 97;
    if (inject_library(&child, argv[1])) TerminateProcess(child.hProcess, status);
    ResumeThread(child.hThread);
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
    return status & 0xff;
}
