/* Starts a command, with its variables and perhaps with a DLL of ours. */
#include "win32.h"

#include "../../common/inject_windows.h"

#define INJECTED "CLMIN_INJECT=" /* among the variables: the counterpart of LD_PRELOAD */

volatile LONG interrupts;

static BOOL WINAPI count_interrupt(DWORD kind)
{
    InterlockedIncrement(&interrupts);
    return kind == CTRL_C_EVENT || kind == CTRL_BREAK_EVENT;
}

/* The console sends them to the command too, and its end is what counts. */
void outlast_interrupts(void) { SetConsoleCtrlHandler(count_interrupt, true); }

HANDLE inheritable(HANDLE handle)
{
    HANDLE self = GetCurrentProcess(), copy = NULL;
    if (handle != INVALID_HANDLE_VALUE)
        DuplicateHandle(self, handle, self, &copy, 0, true, DUPLICATE_SAME_ACCESS);
    return copy;
}

/* As the C runtime takes it apart again: backslashes count double before a quotation mark. */
static void add_word(struct buffer *line, const char *word)
{
    bool is_quoted = !*word || strpbrk(word, " \t\n\"");
    add_text(line, "%s%s", line->length ? " " : "", is_quoted ? "\"" : "");
    for (size_t backslashes = 0;; backslashes = *word++ == '\\' ? backslashes + 1 : 0) {
        for (size_t i = 0; is_quoted && (*word == '"' || !*word) && i < backslashes + !!*word; i++)
            add_text(line, "\\");
        if (!*word) break;
        add_bytes(line, word, 1);
    }
    if (is_quoted) add_text(line, "\"");
}

static char *command_line(const struct launch *launch)
{
    struct buffer line = {0};
    char program[LONGEST_PATH];
    /* Windows would look in the directory of this process, and not in the new one's. */
    bool is_inside = launch->directory && !strncmp(*launch->words, "./", 2);
    snprintf(program, sizeof program, "%s%s", is_inside ? launch->directory : "", *launch->words + is_inside);
    for (char *at = program; (at = strchr(at, '/'));) *at = '\\';
    add_word(&line, program);
    for (char *const *word = launch->words + 1; *word; word++) add_word(&line, *word);
    add_bytes(&line, "", 1);
    return line.data;
}

static void inject(const PROCESS_INFORMATION *created, const char *library)
{
    DWORD error = inject_library(created, WIDE_PATH(library));
    SetLastError(error);
    const char *why = error == ERROR_EXE_MACHINE_TYPE_MISMATCH ? "it is a 32-bit program" : last_error();
    if (error) fprintf(stderr, "clmin: cannot load %s into the command: %s\n", library, why);
}

bool create_process(const struct launch *launch, const HANDLE streams[3], DWORD flags,
                    PROCESS_INFORMATION *created)
{
    STARTUPINFOW start = {.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES};
    start.hStdInput = inheritable(streams[0]);
    start.hStdOutput = inheritable(streams[1]);
    start.hStdError = inheritable(streams[2]);
    wchar_t *own = GetEnvironmentStringsW();
    apply_variables(launch->variables);
    /* A process that a debugger starts would get another heap than it has for the user. */
    apply_variables((char *[]){"CLMIN_INJECT", flags & DEBUG_PROCESS ? "_NO_DEBUG_HEAP=1" : NULL, NULL});
    char *line = command_line(launch);
    const wchar_t *directory = launch->directory ? WIDE_PATH(launch->directory) : NULL;
    bool is_made = CreateProcessW(NULL, WIDE(line), NULL, NULL, true, flags | CREATE_SUSPENDED, NULL,
                                  directory, &start, created);
    DWORD error = GetLastError();
    for (char *const *entry = launch->variables; is_made && *entry; entry++)
        if (!strncmp(*entry, INJECTED, strlen(INJECTED))) inject(created, *entry + strlen(INJECTED));
    SetEnvironmentStringsW(own);
    FreeEnvironmentStringsW(own);
    free(line);
    CloseHandle(start.hStdInput), CloseHandle(start.hStdOutput), CloseHandle(start.hStdError);
    SetLastError(error);
    return is_made;
}

HANDLE job_that_ends_with_us(uint64_t memory_bytes)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        .BasicLimitInformation.ActiveProcessLimit = MAX_PROCESSES,
        .BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_ACTIVE_PROCESS |
            JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION | (memory_bytes ? JOB_OBJECT_LIMIT_JOB_MEMORY : 0),
        .JobMemoryLimit = memory_bytes,
    };
    HANDLE job = CreateJobObjectW(NULL, NULL);
    if (!job || !SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits))
        give_up("cannot make a job object: %s", last_error());
    return job;
}

int run_to_its_end(const struct launch *launch, HANDLE job)
{
    HANDLE streams[] = {GetStdHandle(STD_INPUT_HANDLE), GetStdHandle(STD_OUTPUT_HANDLE),
                        GetStdHandle(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION created;
    if (!*launch->words) give_up("there is no command to run");
    for (size_t i = 0; i < COUNT_OF(streams); i++) SetHandleInformation(streams[i], HANDLE_FLAG_INHERIT, 0);
    if (!create_process(launch, streams, 0, &created))
        give_up("cannot run %s: %s", *launch->words, last_error());
    if (job) AssignProcessToJobObject(job, created.hProcess);
    outlast_interrupts();
    ResumeThread(created.hThread);
    DWORD status = EXIT_BROKEN;
    WaitForSingleObject(created.hProcess, INFINITE);
    GetExitCodeProcess(created.hProcess, &status);
    return (int)status;
}
