/* Starts the supervised command, waits for it and ends it. */
#include "posix.h"

#include <poll.h>

enum { NOT_ENDED = -1, MAX_FOLLOWED = 4096, QUIET_TICKS = 5, CENSUS_MS = 400, PROCESS_LIMIT = 8192 };
#define MAX_FILE_BYTES ((rlim_t)8 << 30)

static volatile sig_atomic_t interrupts;
static int child_events = -1;
static pid_t owner, followed[MAX_FOLLOWED];
static size_t followed_count;
static struct {
    pid_t id;
    int status, output, gate; /* descriptors, or -1 */
    int64_t counted_ms;
    uint64_t cpu_ticks;
    int quiet_ticks;
} child;

static void make_pipe(int ends[2])
{
    if (pipe2(ends, O_CLOEXEC)) give_up("cannot start a process: %s", last_error());
}

static void close_once(int *descriptor)
{
    if (*descriptor >= 0) close(*descriptor);
    *descriptor = -1;
}

/* Like fork, but the child goes on only once it is being traced, where tracing is possible. */
static pid_t fork_supervised(struct supervision *how)
{
    static sigset_t original_mask;
    if (child_events < 0) {
        sigset_t mask;
        sigemptyset(&mask);
        sigaddset(&mask, SIGCHLD);
        sigprocmask(SIG_BLOCK, &mask, &original_mask);
        child_events = open_child_events(&mask);
    }
    int gate[2];
    make_pipe(gate);
    pid_t process = copy_process();
    if (process < 0) give_up("cannot start a process: %s", last_error());
    if (!process) {
        close(gate[1]);
        read_all(gate[0], &(char){0}, 1);
        close(gate[0]);
        close(child_events);
        sigprocmask(SIG_SETMASK, &original_mask, NULL);
        return 0;
    }
    if (how->is_run) setpgid(process, process);
    how->is_traced = !how->no_ptrace && start_tracing(process, how);
    close(gate[0]);
    close(gate[1]);
    return process;
}

static void become_run(const struct launch *launch, int output)
{
    signal_at_end_of_parent(SIGKILL);
    /* One byte, unlike none, also keeps the kernel from piping the core to a crash collector. */
    lower_limit(RLIMIT_CORE, 1);
    if (sizeof(rlim_t) > 4) lower_limit(RLIMIT_FSIZE, MAX_FILE_BYTES);
    if (launch->has_own_processes) lower_limit(RLIMIT_NPROC, PROCESS_LIMIT);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    close(REQUESTS_FD);
    close(REPLIES_FD);
    if (chdir(launch->directory)) give_up("cannot enter %s: %s", launch->directory, last_error());
    for (enum channel each = 0; !launch->has_plan && each < CHANNEL_COUNT; each++) close_file(channel(each));
}

void start_supervised(const struct launch *launch, struct supervision *how)
{
    int output[2] = {-1, -1}, gate[2] = {-1, -1};
    if (how->is_run) make_pipe(output);
    if (launch->is_gated) make_pipe(gate);
    owner = getppid();
    pid_t process = fork_supervised(how);
    if (!process) {
        if (launch->is_gated) dup2(gate[0], STDIN_FILENO);
        close_once(&gate[1]);
        if (how->is_run) become_run(launch, output[1]);
        apply_variables(launch->variables);
        if (!*launch->words) {
            revive_threads();
            run_plan();
        }
        execvp(*launch->words, launch->words);
        give_up("cannot run %s: %s", *launch->words, last_error());
    }
    close_once(&output[1]);
    close_once(&gate[0]);
    child = (__typeof__(child)){.id = process, .status = NOT_ENDED, .output = output[0], .gate = gate[1]};
    followed[0] = process;
    followed_count = 1;
    if (how->is_run) {
        fcntl(child.output, F_SETFL, O_NONBLOCK);
        return;
    }
    /* The terminal sends these to the application too, and its end is what there is to report. */
    signal(SIGINT, SIG_IGN);
    signal(SIGQUIT, SIG_IGN);
}

void release_supervised(void) { close_once(&child.gate); }

bool is_orphaned(void) { return getppid() != owner; }

static void report_end(pid_t process, int status, struct supervision *how)
{
    size_t index = 0;
    while (index < followed_count && followed[index] != process) index++;
    if (index == followed_count) return;
    followed[index] = followed[--followed_count];
    add_text(&how->report, "process %d\n", (int)process);
    if (WIFEXITED(status)) add_text(&how->report, "exit %d\n", WEXITSTATUS(status));
    else add_text(&how->report, "signal %d\n", number_on_linux(WTERMSIG(status)));
    if (how->is_traced) report_faults(&how->report, process);
}

static void collect(struct supervision *how)
{
    drain_child_events(child_events);
    int status;
    for (pid_t who; (who = waitpid(-1, &status, ANY_CHILD | WNOHANG)) > 0;) {
        pid_t born = WIFSTOPPED(status) ? resume(who, status, how) : 0;
        if (born && followed_count < MAX_FOLLOWED) followed[followed_count++] = born;
        if (WIFSTOPPED(status)) continue;
        report_end(who, status, how);
        if (who == child.id) child.status = status;
    }
}

static void count_interrupt(int signal_number) { interrupts += signal_number == SIGINT; }

/* A daemon has left the terminal, so Ctrl-C is passed on to it; a second one kills it. */
bool is_going_on(struct supervision *how)
{
    static int passed_on = -1;
    collect(how);
    if (child.status == NOT_ENDED) return true;
    if (child.status || !how->trace || !followed_count) return false;
    if (!how->stopped && !may_still_record(followed, followed_count, how->trace)) return false;
    if (passed_on < 0) {
        fputs(LEFT_IN_BACKGROUND, stderr);
        signal(SIGINT, count_interrupt);
        passed_on = 0;
    }
    for (size_t i = 0; passed_on < interrupts && i < followed_count; i++)
        kill(followed[i], interrupts > 1 ? SIGKILL : SIGINT);
    passed_on = interrupts;
    return true;
}

/* Keeps the end of the output, where the last words are. Returns whether there was any. */
static bool capture(struct supervision *how)
{
    char block[1 << 16];
    ssize_t size = read(child.output, block, sizeof block);
    if (!size) close_once(&child.output);
    if (size <= 0) return false;
    if (how->captured.length > 2 * KEPT_OUTPUT) {
        memmove(how->captured.data, how->captured.data + how->captured.length - KEPT_OUTPUT, KEPT_OUTPUT);
        how->captured.length = KEPT_OUTPUT;
    }
    add_bytes(&how->captured, block, (size_t)size);
    how->output_bytes += (uint64_t)size;
    return true;
}

bool wait_for_news(struct supervision *how)
{
    int requests = how->is_run && !how->stopped ? REQUESTS_FD : -1;
    struct pollfd sources[] = {{child_events, POLLIN, 0}, {child.output, POLLIN, 0}, {requests, POLLIN, 0}};
    poll(sources, COUNT_OF(sources), TICK_MS);
    if (sources[1].revents) capture(how);
    return sources[2].revents;
}

/* Walking /proc costs more than a short replay does, so the run's children are counted less often than it is.
 */
static const char *examine_offspring(uint64_t memory_bytes, int64_t elapsed_ms)
{
    if (elapsed_ms - child.counted_ms < CENSUS_MS) return NULL;
    child.counted_ms = elapsed_ms;
    struct census all = count_offspring(0);
    if (all.processes > MAX_PROCESSES) return "processes";
    if (all.threads > MAX_THREADS) return "threads";
    return memory_bytes && all.resident_bytes > memory_bytes ? "memory" : NULL;
}

const char *find_excess(const struct supervision *how, int64_t elapsed_ms, bool has_moved)
{
    uint64_t memory_bytes = how->limits.memory_bytes, resident, cpu_ticks;
    const char *excess = examine_offspring(memory_bytes, elapsed_ms);
    long threads;
    if (excess || !measure(child.id, &resident, &threads, &cpu_ticks)) return excess;
    if (memory_bytes && resident > memory_bytes) return "memory";
    if (threads > MAX_THREADS) return "threads";
    bool quiet = how->find_deadlock && cpu_ticks == child.cpu_ticks && is_waiting_for_ever(child.id);
    child.cpu_ticks = cpu_ticks;
    child.quiet_ticks = quiet && !has_moved ? child.quiet_ticks + 1 : 0;
    return child.quiet_ticks >= QUIET_TICKS ? "deadlock" : NULL;
}

void kill_supervised(const struct supervision *how)
{
    if (how->is_run) kill(-child.id, SIGKILL);
    for (size_t i = 0; i < followed_count; i++) kill(followed[i], SIGKILL);
}

void finish_supervised(struct supervision *how)
{
    /* What the run started goes with it. An application's children are its own business. */
    if (how->is_run && !kill(-child.id, SIGKILL))
        while (waitpid(-child.id, NULL, ANY_CHILD) > 0) {}
    if (how->is_run) end_offspring();
    for (int blocks = 0; child.output >= 0 && blocks < 64 && capture(how); blocks++) {}
    close_once(&child.output);
    close_once(&child.gate);
    add_text(&how->report, "main %d\n", (int)child.id);
}
