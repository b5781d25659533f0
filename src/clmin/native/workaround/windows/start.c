/* Reads the rules as the library is loaded, and hears of the process's exit. */
#include "../../recorder/windows/win32.h"
#include "../../recorder/hooks.h"
#include "../library/library.h"
#include "system.h"

void on_exit_begun(void) { begin_exit(); }

static void CALLBACK answer(ULONG_PTR path)
{
    HMODULE loader = LoadLibraryExW((const wchar_t *)path, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    for (unsigned function = 0; function < FUNCTION_COUNT; function++)
        core_functions[function] = export_of(loader, FUNCTIONS[function].name);
    TerminateProcess(GetCurrentProcess(), machine_has_the_driver() ? DRIVER_FOUND : 0);
}

static void start(void)
{
    STARTUPINFOW started;
    GetStartupInfoW(&started);
    bool is_asked = started.lpTitle && !wcsncmp(started.lpTitle, QUESTION, wcslen(QUESTION));
    const char *given = variable(FILE_VARIABLE);
    if (given) load_rules_or_exit(given);
    /* It is not asked just here, as a driver cannot start under the loader's lock. */
    if (is_asked &&
        !(given && QueueUserAPC(answer, GetCurrentThread(), (ULONG_PTR)(started.lpTitle + wcslen(QUESTION)))))
        TerminateProcess(GetCurrentProcess(), 0);
    if (is_asked || !given) return;
    /* A child may have another directory. */
    wchar_t *wide = wide_of(given), *path = _wfullpath(NULL, wide, 0);
    if (path) SetEnvironmentVariableW(L"" FILE_VARIABLE, path);
    free(path);
    give_memory(wide);
    begin_intercepting(NULL, L"" FILE_VARIABLE);
}

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved)
{
    (void)module, (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) start();
    return TRUE;
}
