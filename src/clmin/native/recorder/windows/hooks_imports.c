/* Gets between the application and the loader, by changing the imports of every module, present and to come.
 * The workaround library uses this too.
 *
 * Imports go by their names, and a hook calls on through this DLL's own imports. So if both libraries are in
 * a process, the later one stands before the earlier. */
#include "win32.h"
#include "../../common/inject_windows.h"
#include "../hooks.h"

#include <winternl.h>

enum { MODULE_LOADED = 1, STARTS_SUSPENDED = 1 };

struct notice {
    ULONG flags;
    const UNICODE_STRING *path, *name;
    void *module;
};
struct process_parameters {
    char others[0x80];
    const wchar_t *environment;
};
typedef void NTAPI listener(ULONG reason, const struct notice *notice, void *data);
typedef NTSTATUS NTAPI registrar(ULONG flags, listener *listen, void *data, void **cookie);

static NTSTATUS(NTAPI *real_create_process)(HANDLE *, HANDLE *, ACCESS_MASK, ACCESS_MASK, void *, void *,
                                            ULONG, ULONG, struct process_parameters *, void *, void *);
static void(NTAPI *real_exit)(UINT);
static const struct hook *more_hooks;
static const wchar_t *own_path, *needed_variable;

static bool has_variable(const wchar_t *block)
{
    size_t length = wcslen(needed_variable);
    for (; *block; block += wcslen(block) + 1)
        if (!_wcsnicmp(block, needed_variable, length) && block[length] == L'=') return true;
    return false;
}

/* Every way to start a program ends here. As with LD_PRELOAD, a child with a new environment is left alone.
 */
static NTSTATUS NTAPI create_process(HANDLE *process, HANDLE *thread, ACCESS_MASK process_access,
                                     ACCESS_MASK thread_access, void *process_attributes,
                                     void *thread_attributes, ULONG flags, ULONG thread_flags,
                                     struct process_parameters *parameters, void *details, void *attributes)
{
    NTSTATUS status =
        real_create_process(process, thread, process_access, thread_access, process_attributes,
                            thread_attributes, flags, thread_flags, parameters, details, attributes);
    if (NT_SUCCESS(status) && thread_flags & STARTS_SUSPENDED && parameters &&
        (!parameters->environment || has_variable(parameters->environment)))
        inject_library(&(PROCESS_INFORMATION){.hProcess = *process, .hThread = *thread}, own_path);
    return status;
}

/* The program's own exit handlers have run by now, but with the driver still whole. */
static void NTAPI exit_process(UINT status)
{
    keep_other_threads_out();
    on_exit_begun();
    real_exit(status);
}

static BOOL WINAPI free_library(HMODULE library)
{
    before_library_closes(library);
    BOOL is_freed = FreeLibrary(library);
    DWORD error = GetLastError();
    after_library_closed();
    SetLastError(error);
    return is_freed;
}

static FARPROC WINAPI look_up(HMODULE library, const char *name);

static void *hook_for(const char *name)
{
    static const struct hook HOOKS[] = {{"GetProcAddress", look_up},
                                        {"FreeLibrary", free_library},
                                        {"NtCreateUserProcess", create_process},
                                        {"ExitProcess", exit_process},
                                        {"RtlExitUserProcess", exit_process},
                                        {0}};
    const struct hook *hook = HOOKS;
    while (hook->name && strcmp(hook->name, name)) hook++;
    if (!hook->name && more_hooks)
        for (hook = more_hooks; hook->name && strcmp(hook->name, name);) hook++;
    return hook->function;
}

static bool is_opencl(const char *name, const void *real)
{
    return name[0] == 'c' && name[1] == 'l' && name[2] >= 'A' && name[2] <= 'Z' &&
           (function_number(name) >= 0 || export_of(module_base(real), "clGetPlatformIDs"));
}

static bool is_of_application(const void *module)
{
    return !export_of(module, "clGetExtensionFunctionAddress") &&
           !export_of(module, "clIcdGetPlatformIDsKHR");
}

static FARPROC WINAPI look_up(HMODULE library, const char *name)
{
    void *real = (void *)GetProcAddress(library, name);
    if (!real || IS_INTRESOURCE(name)) return (FARPROC)real;
    if (is_opencl(name, real) && !is_in_driver() && is_of_application(module_base(CALLER())))
        return (FARPROC)on_function_found(library, name, real);
    /* Another DLL may have a function of the same name as the system's. */
    void *hook = hook_for(name);
    bool is_systems =
        hook && (library == GetModuleHandleW(L"kernel32.dll") || library == GetModuleHandleW(L"ntdll.dll"));
    return (FARPROC)(is_systems ? hook : real);
}

static void overwrite(void **slot, void *function)
{
    MEMORY_BASIC_INFORMATION pages;
    DWORD usual;
    if (!function || function == *slot || !VirtualQuery(slot, &pages, sizeof pages)) return;
    bool has_code = pages.Protect >= PAGE_EXECUTE;
    if (!VirtualProtect(slot, sizeof *slot, has_code ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE, &usual))
        return;
    STORE(*slot, function);
    VirtualProtect(slot, sizeof *slot, usual, &usual);
}

static bool is_system_library(const char *name)
{
    return !_strnicmp(name, "kernel", 6) || !_strnicmp(name, "ntdll.", 6) ||
           !_strnicmp(name, "api-ms-win-core-", 16);
}

static void change_imports(void *module)
{
    char *base = module;
    const IMAGE_OPTIONAL_HEADER *header = &headers_of(module)->OptionalHeader;
    DWORD place = header->DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    /* The system's own GetProcAddress and FreeLibrary lead from the one of these to the other. */
    bool is_core = export_of(module, "GetProcAddress"), is_application = is_of_application(module);
    if (header->Magic != IMAGE_NT_OPTIONAL_HDR_MAGIC || !place) return;
    for (const IMAGE_IMPORT_DESCRIPTOR *from = (void *)(base + place); from->Name; from++) {
        void **slot = (void *)(base + from->FirstThunk);
        bool is_systems =
            is_core ? !_stricmp(base + from->Name, "ntdll.dll") : is_system_library(base + from->Name);
        for (const uintptr_t *entry = (void *)(base + from->OriginalFirstThunk);
             from->OriginalFirstThunk && *entry; entry++, slot++) {
            if (IMAGE_SNAP_BY_ORDINAL(*entry)) continue;
            const char *name = (const char *)((const IMAGE_IMPORT_BY_NAME *)(base + *entry))->Name;
            if (is_systems) overwrite(slot, hook_for(name));
            else if (is_application && is_opencl(name, *slot))
                overwrite(slot, on_function_found(NULL, name, *slot));
        }
    }
}

EXPORT const char clmin_intercepts = 1;

/* Our hooks may lead into a library like this one that came earlier, which must not lead back. */
static bool change_earlier_imports(void *module, void *unused)
{
    (void)unused;
    if (!export_of(module, "clmin_intercepts")) change_imports(module);
    return false;
}

/* The loader tells of a module once its imports are bound, and before any of its code runs. */
static void NTAPI on_notice(ULONG reason, const struct notice *notice, void *unused)
{
    (void)unused;
    if (reason == MODULE_LOADED) change_imports(notice->module);
}

/* As the DLL is loaded. */
void begin_intercepting(const struct hook *more, const wchar_t *variable_of_children)
{
    HMODULE ntdll = GetModuleHandleW(L"ntdll.dll");
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (void *)OWN_MODULE, &(HMODULE){0});
    note_main_thread();
    own_path = file_of(OWN_MODULE);
    more_hooks = more;
    needed_variable = variable_of_children;
    real_create_process = (void *)GetProcAddress(ntdll, "NtCreateUserProcess");
    real_exit = (void *)GetProcAddress(ntdll, "RtlExitUserProcess");
    visit_modules(change_earlier_imports, NULL);
    ((registrar *)export_of(ntdll, "LdrRegisterDllNotification"))(0, on_notice, NULL, &(void *){0});
}
