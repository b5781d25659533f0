/* What the files for Windows share. */
#pragma once
#define WIN32_LEAN_AND_MEAN
#define _WIN32_WINNT 0x0602
#include "../executor.h"

#include <malloc.h>
#include <wchar.h>
#include <windows.h>

#include <psapi.h>

/* These last until the calling function returns. */
#define WIDE(text) widen(text, alloca(sizeof(wchar_t) * (strlen(text) + 1)))
#define WIDE_PATH(text) with_backslashes(WIDE(text))
#define NARROW(text) narrow(text, alloca(3 * wcslen(text) + 1))
/* Of a module that is loaded; or NULL. */
#define FUNCTION_OF(module, name)                                                                            \
    (GetModuleHandleW(module) ? (void *)GetProcAddress(GetModuleHandleW(module), name) : NULL)

/* files.c */
wchar_t *widen(const char *text, wchar_t *room);
wchar_t *with_backslashes(wchar_t *path);
char *narrow(const wchar_t *text, char *room);
void make_directories(wchar_t *path);

/* launch.c */
/* Takes the three standard handles, and leaves the process suspended. Returns false with the last error set.
 */
bool create_process(const struct launch *launch, const HANDLE streams[3], DWORD flags,
                    PROCESS_INFORMATION *created);
HANDLE inheritable(HANDLE handle); /* a copy */
int run_to_its_end(const struct launch *launch, HANDLE job);
HANDLE job_that_ends_with_us(uint64_t memory_bytes);
void outlast_interrupts(void);
extern volatile LONG interrupts;

/* server.c */
bool has_request(DWORD milliseconds);

/* debugger.c */
enum { BREAKPOINTS = 8 };
struct process {
    DWORD id, main_thread;
    HANDLE handle;
    bool uses_opencl, is_killed;
    struct breakpoint {
        enum purpose { AT_ABORT = 1, AT_END, AT_UNWINDING } purpose;
        char *address, original;
        bool is_set;
    } breakpoints[BREAKPOINTS];
};
struct debugged_thread {
    DWORD id, process;
    HANDLE handle;
    uint64_t processor_time;
};
extern struct debugged {
    struct process processes[2 * MAX_PROCESSES];
    struct debugged_thread threads[2 * MAX_THREADS];
    size_t process_count, thread_count;
    DWORD first, failed; /* the process that was started, and the last one that a fault ended */
    DWORD status, failed_status;
    bool has_ended; /* the first */
} debugged;
bool answer_event(struct supervision *how, DWORD milliseconds); /* whether there was one */
struct process *process_with_id(DWORD id);
void release_processes(void);

/* memory.c: of another process */
bool read_memory(const struct process *process, uintptr_t address, void *bytes, size_t size);
/* Returns the offset in it. Code outside any file is [anonymous] or [unmapped]. */
uintptr_t find_module_of(const struct process *process, uintptr_t address, char path[LONGEST_PATH]);
char *find_export(const struct process *process, char *module, const char *name); /* or NULL */
void add_breakpoint(struct process *process, enum purpose purpose, char *address);
void set_breakpoints(struct process *process, enum purpose purpose, bool is_set);
void set_breakpoint(struct process *process, struct breakpoint *breakpoint, bool is_set);
void work_around_wine(const struct process *process);

/* faults.c */
struct stop {
    struct process *process;
    DWORD thread_id;
    HANDLE thread;
    CONTEXT registers;
};
void note_exception(const struct stop *stop, const EXCEPTION_RECORD *record, bool is_fatal,
                    bool with_backtrace);
void note_unwinding(const struct stop *stop);
void settle_faults(const struct stop *stop); /* the thread will never leave the handlers that it is in */
bool has_faults(DWORD thread);
void forget_thread(DWORD thread);
bool report_faults(struct buffer *report, DWORD process); /* and forgets them; whether one was fatal */

/* backtrace.c */
void add_backtrace(struct buffer *text, const struct stop *stop);

/* confine.c and machine.c */
int confine(char **words);
int print_facts(void);
int print_survey(void);
int print_file(const char *path);
