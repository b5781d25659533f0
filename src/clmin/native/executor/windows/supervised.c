/* Starts the supervised command, measures it and ends it. A server's runs are each in a job object. */
#include "win32.h"

#include <winternl.h>

/* How long a request may have to wait, as the debugger can wait only for its own events. */
enum { REQUEST_MS = 10, KILLED = 137, EXIT_MS = 5000 };

static struct {
    HANDLE process, job, messages, gate, owner;
    file_t output;
    const char *excess; /* that the job has reported */
} child;

static HANDLE open_parent(void)
{
    PROCESS_BASIC_INFORMATION about;
    if (NtQueryInformationProcess(GetCurrentProcess(), ProcessBasicInformation, &about, sizeof about, NULL))
        return NULL;
    return OpenProcess(SYNCHRONIZE, false, (DWORD)about.InheritedFromUniqueProcessId);
}

bool is_orphaned(void) { return child.owner && WaitForSingleObject(child.owner, 0) == WAIT_OBJECT_0; }

/* A job's limit only makes allocations fail, which must not pass for the driver's own failure. */
static void start_job(uint64_t memory_bytes)
{
    child.job = job_that_ends_with_us(memory_bytes);
    child.messages = CreateIoCompletionPort(INVALID_HANDLE_VALUE, NULL, 0, 1);
    JOBOBJECT_ASSOCIATE_COMPLETION_PORT port = {NULL, child.messages};
    SetInformationJobObject(child.job, JobObjectAssociateCompletionPortInformation, &port, sizeof port);
    AssignProcessToJobObject(child.job, child.process);
}

static const char *excess_in_job(void)
{
    DWORD message;
    while (GetQueuedCompletionStatus(child.messages, &message, &(ULONG_PTR){0}, &(OVERLAPPED *){0}, 0)) {
        if (message == JOB_OBJECT_MSG_JOB_MEMORY_LIMIT) child.excess = "memory";
        if (message == JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT) child.excess = "processes";
    }
    return child.excess;
}

/* It ends as a copy of the executor does elsewhere, when that cannot become the command. */
static void fail_to_start(const struct launch *launch, struct supervision *how, HANDLE errors)
{
    struct buffer words = {0};
    add_text(&words, "clmin-executor: cannot run %.500s: %s\n", *launch->words, last_error());
    write_all((file_t)errors, words.data, words.length);
    free(words.data);
    add_text(&how->report, "process 0\nexit %lu\n", debugged.status = EXIT_BROKEN);
    debugged.has_ended = true;
}

void start_supervised(const struct launch *launch, struct supervision *how)
{
    HANDLE streams[] = {GetStdHandle(STD_INPUT_HANDLE), GetStdHandle(STD_OUTPUT_HANDLE),
                        GetStdHandle(STD_ERROR_HANDLE)};
    child = (__typeof__(child)){.output = NO_FILE};
    debugged.first = debugged.failed = debugged.has_ended = 0;
    if (how->is_run) {
        if ((child.output = temporary_file(how->scratch)) == NO_FILE ||
            !CreatePipe(streams, &child.gate, NULL, 0))
            give_up("cannot prepare a run: %s", last_error());
        streams[1] = streams[2] = (HANDLE)child.output;
        if (!launch->is_gated) release_supervised();
    } else {
        child.owner = open_parent();
        outlast_interrupts();
    }
    PROCESS_INFORMATION created;
    how->is_traced = true;
    if (create_process(launch, streams, DEBUG_PROCESS, &created)) {
        child.process = created.hProcess;
        debugged.first = created.dwProcessId;
        if (how->is_run) start_job(how->limits.memory_bytes);
        ResumeThread(created.hThread);
        CloseHandle(created.hThread);
    } else {
        fail_to_start(launch, how, streams[2]);
    }
    if (how->is_run) CloseHandle(streams[0]);
}

static void close_once(HANDLE *handle)
{
    if (*handle) CloseHandle(*handle);
    *handle = NULL;
}

void release_supervised(void) { close_once(&child.gate); }

/* Once there is a trace, helpers that have nothing to do with OpenCL are not waited for. */
static bool may_still_record(const char *trace)
{
    for (size_t i = 0; i < debugged.process_count; i++)
        if (debugged.processes[i].uses_opencl) return true;
    return GetFileAttributesW(WIDE_PATH(trace)) == INVALID_FILE_ATTRIBUTES;
}

bool is_going_on(struct supervision *how)
{
    static LONG interrupts_before = -1;
    if (!debugged.has_ended) return true;
    if (!debugged.process_count) return false;
    /* What a run started goes with it. An application's children are its own business. */
    if (how->is_run || how->stopped) return kill_supervised(how), true;
    if (debugged.status || !how->trace || !may_still_record(how->trace)) return false;
    if (interrupts_before < 0) {
        fputs(LEFT_IN_BACKGROUND, stderr);
        interrupts_before = interrupts;
    }
    if (interrupts > interrupts_before) kill_supervised(how);
    return true;
}

bool wait_for_news(struct supervision *how)
{
    bool heeds_requests = how->is_run && !how->stopped;
    /* A process that is ended before it has begun has no events. */
    if (!answer_event(how, heeds_requests ? REQUEST_MS : TICK_MS) && !process_with_id(debugged.first))
        debugged.has_ended |= WaitForSingleObject(child.process, 0) == WAIT_OBJECT_0;
    if (how->is_run) how->output_bytes = file_size(child.output);
    return heeds_requests && has_request(0);
}

/* Leaves the thread suspended. */
static bool look_at(const struct debugged_thread *thread, struct stop *stop)
{
    *stop = (struct stop){process_with_id(thread->process), thread->id, thread->handle,
                          .registers.ContextFlags = CONTEXT_FULL};
    return SuspendThread(thread->handle) != (DWORD)-1 && GetThreadContext(thread->handle, &stop->registers);
}

static bool has_run(struct debugged_thread *thread)
{
    FILETIME unused, kernel, user;
    uint64_t before = thread->processor_time;
    if (GetThreadTimes(thread->handle, &unused, &unused, &kernel, &user))
        thread->processor_time = (uint64_t)kernel.dwLowDateTime + user.dwLowDateTime;
    return thread->processor_time != before;
}

/* A CPU driver runs a kernel from anonymous memory, or from a library in its cache, which is clmin's. */
static bool is_in_kernel_code(const struct debugged_thread *thread)
{
    struct stop stop;
    char module[LONGEST_PATH] = "";
    if (look_at(thread, &stop)) find_module_of(stop.process, stop.registers.Rip, module);
    ResumeThread(thread->handle);
    return !strcmp(module, "[anonymous]") || (strstr(module, "/clmin-") && strstr(module, "/cache/"));
}

bool is_spinning(bool is_in_call)
{
    bool was_running = false, was_in_kernel = false;
    for (struct debugged_thread *thread = debugged.threads; thread < debugged.threads + debugged.thread_count;
         thread++) {
        if (!has_run(thread)) continue;
        was_running = true;
        was_in_kernel = was_in_kernel || is_in_kernel_code(thread);
    }
    return was_in_kernel || (!was_running && is_in_call);
}

/* Nothing shows how long a thread means to wait, so a deadlock is found only as a stall. */
const char *find_excess(const struct supervision *how, int64_t elapsed_ms, bool has_moved)
{
    (void)elapsed_ms, (void)has_moved;
    uint64_t resident = 0;
    for (size_t i = 0; i < debugged.process_count; i++) {
        PROCESS_MEMORY_COUNTERS counters;
        if (GetProcessMemoryInfo(debugged.processes[i].handle, &counters, sizeof counters))
            resident += counters.WorkingSetSize;
    }
    if (how->limits.memory_bytes && resident > how->limits.memory_bytes) return "memory";
    if (debugged.process_count > MAX_PROCESSES) return "processes";
    return debugged.thread_count > MAX_THREADS ? "threads" : excess_in_job();
}

void kill_supervised(const struct supervision *how)
{
    (void)how;
    for (struct debugged_thread *thread = debugged.threads; thread < debugged.threads + debugged.thread_count;
         thread++) {
        struct stop stop;
        if (has_faults(thread->id) && !process_with_id(thread->process)->is_killed && look_at(thread, &stop))
            settle_faults(&stop);
    }
    for (struct process *process = debugged.processes; process < debugged.processes + debugged.process_count;
         process++)
        if (!process->is_killed) process->is_killed = TerminateProcess(process->handle, KILLED);
    /* These two also reach a process whose first event has yet to come. */
    if (child.job) TerminateJobObject(child.job, KILLED);
    if (!debugged.has_ended) TerminateProcess(child.process, KILLED);
}

static void capture_output(struct supervision *how)
{
    size_t size = file_size(child.output), kept = size < KEPT_OUTPUT ? size : KEPT_OUTPUT;
    char *end = map_zeroed(kept);
    if (seek_file(child.output, size - kept) && read_all(child.output, end, kept))
        add_bytes(&how->captured, end, as_plain_lines(end, kept));
    unmap_pages(end, kept);
    close_file(child.output);
}

void finish_supervised(struct supervision *how)
{
    release_processes();
    /* Its files are free only once it is quite gone. */
    if (child.process) WaitForSingleObject(child.process, EXIT_MS);
    if (child.job && !how->stopped) how->stopped = excess_in_job();
    if (how->is_run) capture_output(how);
    close_once(&child.process), close_once(&child.job), close_once(&child.messages), close_once(&child.gate);
    /* A launcher, such as the python.exe of a virtual environment, only passes on how its child ended. */
    bool is_passed_on = debugged.failed && debugged.failed_status == debugged.status;
    add_text(&how->report, "main %lu\n", is_passed_on ? debugged.failed : debugged.first);
}
