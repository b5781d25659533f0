/* Answers the debug events of the supervised command and of all that it starts. */
#include "win32.h"

#define WX86_BREAKPOINT 0x4000001FUL /* a 32-bit loader's greeting */
#define FATAL_APP_EXIT 0x40000015UL  /* stands for abort() */

struct debugged debugged;

struct process *process_with_id(DWORD id)
{
    for (size_t i = 0; i < debugged.process_count; i++)
        if (debugged.processes[i].id == id) return &debugged.processes[i];
    return NULL;
}

static struct debugged_thread *thread_with_id(DWORD id)
{
    for (size_t i = 0; i < debugged.thread_count; i++)
        if (debugged.threads[i].id == id) return &debugged.threads[i];
    return NULL;
}

static void add_thread(const DEBUG_EVENT *event, HANDLE handle)
{
    if (debugged.thread_count < COUNT_OF(debugged.threads))
        debugged.threads[debugged.thread_count++] =
            (struct debugged_thread){event->dwThreadId, event->dwProcessId, handle, 0};
}

static void remove_thread(struct debugged_thread *thread)
{
    if (!thread) return;
    forget_thread(thread->id);
    *thread = debugged.threads[--debugged.thread_count];
}

static void add_process(const DEBUG_EVENT *event)
{
    const CREATE_PROCESS_DEBUG_INFO *about = &event->u.CreateProcessInfo;
    if (about->hFile) CloseHandle(about->hFile);
    if (debugged.process_count == COUNT_OF(debugged.processes)) return;
    struct process *process = &debugged.processes[debugged.process_count++];
    *process = (struct process){event->dwProcessId, event->dwThreadId, .handle = about->hProcess};
    /* ntdll has one address in all processes. */
    add_breakpoint(process, AT_END, FUNCTION_OF(L"ntdll.dll", "NtTerminateProcess"));
    add_breakpoint(process, AT_UNWINDING, FUNCTION_OF(L"ntdll.dll", "RtlUnwindEx"));
    work_around_wine(process);
    add_thread(event, about->hThread);
}

static void report_end(struct process *process, DWORD status, struct supervision *how)
{
    add_text(&how->report, "process %lu\nmain_thread %lu\n", process->id, process->main_thread);
    if (process->is_killed) add_text(&how->report, "signal 9\n");
    else add_text(&how->report, "windows_exit %lu\n", status);
    if (report_faults(&how->report, process->id))
        debugged.failed = process->id, debugged.failed_status = status;
    for (size_t i = debugged.thread_count; i--;)
        if (debugged.threads[i].process == process->id) remove_thread(&debugged.threads[i]);
    if (process->id == debugged.first) debugged.has_ended = true, debugged.status = status;
    *process = debugged.processes[--debugged.process_count];
}

/* Many a C runtime's abort() only exits with 3, as any program may. */
static void note_library(struct process *process, char *module)
{
    static const char *const ways_to_abort[] = {"abort", "_assert", "_wassert"};
    char path[LONGEST_PATH];
    find_module_of(process, (uintptr_t)module, path);
    const char *name = _strlwr(strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
    process->uses_opencl |= !strncmp(name, "opencl", strlen("opencl"));
    if (strcmp(name, "msvcrt.dll") && strcmp(name, "ucrtbase.dll")) return;
    for (size_t i = 0; i < COUNT_OF(ways_to_abort); i++)
        add_breakpoint(process, AT_ABORT, find_export(process, module, ways_to_abort[i]));
    set_breakpoints(process, AT_ABORT, true);
}

static void go_on_at(struct stop *stop, const char *address)
{
    stop->registers.Rip = (uintptr_t)address;
    SetThreadContext(stop->thread, &stop->registers);
}

/* Each of ours serves once. Another thread may have reached it meanwhile. */
static bool pass_breakpoint(struct stop *stop, char *address, bool with_backtrace)
{
    struct process *process = stop->process;
    for (struct breakpoint *each = process->breakpoints; each < process->breakpoints + BREAKPOINTS; each++) {
        if (each->address != address) continue;
        set_breakpoint(process, each, false);
        go_on_at(stop, address);
        if (each->purpose == AT_UNWINDING) note_unwinding(stop);
        if (each->purpose == AT_END) settle_faults(stop);
        if (each->purpose == AT_ABORT)
            note_exception(stop, &(EXCEPTION_RECORD){.ExceptionCode = FATAL_APP_EXIT}, true, with_backtrace);
        return true;
    }
    /* Windows itself greets a debugger so, and shows it a damaged heap before raising that. */
    char module[LONGEST_PATH];
    find_module_of(process, (uintptr_t)address, module);
    if (!strstr(_strlwr(module), "/ntdll.dll")) return false;
    go_on_at(stop, address + 1);
    return true;
}

/* Programs raise others of their own, as C++ does for each throw. Those matter only if nothing handles them.
 */
static bool is_fault(DWORD code) { return code >> 28 == 0xC || code == EXCEPTION_BREAKPOINT; }

/* With none, there is no second chance: Wine drops the thread, and may even report success. */
static bool has_room_for_handler(const struct stop *stop)
{
    MEMORY_BASIC_INFORMATION stack;
    return !VirtualQueryEx(stop->process->handle, (void *)stop->registers.Rsp, &stack, sizeof stack) ||
           stop->registers.Rsp - (uintptr_t)stack.AllocationBase > 3 * page_size();
}

static DWORD answer_exception(struct process *process, const DEBUG_EVENT *event, bool with_backtrace)
{
    const EXCEPTION_RECORD *record = &event->u.Exception.ExceptionRecord;
    DWORD code = record->ExceptionCode;
    bool is_fatal = !event->u.Exception.dwFirstChance;
    /* Closing a bad handle raises its exception only under a debugger. */
    if (!is_fatal && (code == WX86_BREAKPOINT || code == EXCEPTION_INVALID_HANDLE)) return DBG_CONTINUE;
    struct debugged_thread *thread = thread_with_id(event->dwThreadId);
    if (!thread || !(is_fatal || is_fault(code))) return DBG_EXCEPTION_NOT_HANDLED;
    struct stop stop = {process, thread->id, thread->handle, .registers.ContextFlags = CONTEXT_FULL};
    if (!GetThreadContext(thread->handle, &stop.registers)) return DBG_EXCEPTION_NOT_HANDLED;
    if (!is_fatal && code == EXCEPTION_BREAKPOINT &&
        pass_breakpoint(&stop, record->ExceptionAddress, with_backtrace))
        return DBG_CONTINUE;
    bool is_hopeless = !has_room_for_handler(&stop);
    note_exception(&stop, record, is_fatal || is_hopeless, with_backtrace);
    if (is_hopeless) TerminateProcess(process->handle, code);
    /* These two show how a handler ends, if it does not return. */
    set_breakpoints(process, AT_END, !is_fatal);
    set_breakpoints(process, AT_UNWINDING, !is_fatal);
    return DBG_EXCEPTION_NOT_HANDLED;
}

bool answer_event(struct supervision *how, DWORD milliseconds)
{
    DEBUG_EVENT event;
    if (!WaitForDebugEvent(&event, milliseconds)) return false;
    DWORD answer = event.dwDebugEventCode == EXCEPTION_DEBUG_EVENT ? DBG_EXCEPTION_NOT_HANDLED : DBG_CONTINUE;
    if (event.dwDebugEventCode == CREATE_PROCESS_DEBUG_EVENT) add_process(&event);
    if (event.dwDebugEventCode == LOAD_DLL_DEBUG_EVENT && event.u.LoadDll.hFile)
        CloseHandle(event.u.LoadDll.hFile);
    struct process *process = process_with_id(event.dwProcessId);
    switch (process ? event.dwDebugEventCode : 0) {
    case CREATE_THREAD_DEBUG_EVENT: add_thread(&event, event.u.CreateThread.hThread); break;
    case EXIT_THREAD_DEBUG_EVENT: remove_thread(thread_with_id(event.dwThreadId)); break;
    case EXIT_PROCESS_DEBUG_EVENT: report_end(process, event.u.ExitProcess.dwExitCode, how); break;
    case LOAD_DLL_DEBUG_EVENT: note_library(process, event.u.LoadDll.lpBaseOfDll); break;
    case EXCEPTION_DEBUG_EVENT: answer = answer_exception(process, &event, how->backtrace); break;
    }
    ContinueDebugEvent(event.dwProcessId, event.dwThreadId, answer);
    return true;
}

/* Those that are left go on by themselves, as they were before they got our breakpoints. */
void release_processes(void)
{
    for (; debugged.process_count; debugged.process_count--) {
        struct process *process = &debugged.processes[debugged.process_count - 1];
        for (size_t i = 0; i < BREAKPOINTS; i++) set_breakpoint(process, &process->breakpoints[i], false);
        DebugActiveProcessStop(process->id);
    }
}
