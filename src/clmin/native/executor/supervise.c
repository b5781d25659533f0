/* Watches a process from outside: replays, repros and the recorded application alike.
 *
 * The report is lines of a key and values; replay/outcome.py reads it.
 */
#include "executor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>

enum { TICK_MS = 40, QUIET_TICKS = 5, KEPT_OUTPUT = 256 << 10, MAX_OUTPUT = 256 << 20, MAX_THREADS = 4096 };
enum { MAX_FOLLOWED = 4096, EVENT_STOP = 128, SYSTEM_CALL_STOP = SIGTRAP | 0x80 };
enum { MAX_PROCESSES = 512, CENSUS_MS = 400 };

enum { NOT_ENDED = -1 };

static volatile sig_atomic_t interrupts;
static bool is_traced, was_running, was_in_kernel;
static int child_events = -1;
static pid_t followed[MAX_FOLLOWED];
static size_t followed_count;

void add_bytes(struct buffer *buffer, const void *data, size_t size)
{
    if (buffer->length + size >= buffer->capacity) {
        buffer->capacity = 2 * (buffer->length + size) + 256;
        if (!(buffer->data = realloc(buffer->data, buffer->capacity))) give_up("out of memory");
    }
    if (size) memcpy(buffer->data + buffer->length, data, size);
    buffer->length += size;
}

void add_text(struct buffer *buffer, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    add_bytes(buffer, text, strlen(text));
}

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Like fork, but the child goes on only once it is being traced, where tracing is possible. */
pid_t fork_supervised(struct supervision *how)
{
    static sigset_t original_mask;
    if (child_events < 0) {
        sigset_t mask;
        sigemptyset(&mask);
        sigaddset(&mask, SIGCHLD);
        sigprocmask(SIG_BLOCK, &mask, &original_mask);
        child_events = signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
    }
    int gate[2];
    pid_t child = pipe2(gate, O_CLOEXEC) ? -1 : copy_process();
    if (child < 0) give_up("cannot start a process: %s", strerror(errno));
    if (!child) {
        close(gate[1]);
        for (char byte; read(gate[0], &byte, 1) < 0 && errno == EINTR;) {}
        close(gate[0]);
        close(child_events);
        sigprocmask(SIG_SETMASK, &original_mask, NULL);
        return 0;
    }
    long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD |
                   (how->follow_children ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : PTRACE_O_EXITKILL);
    if (!how->follow_children) setpgid(child, child);
    is_traced = !how->no_ptrace && !ptrace(PTRACE_SEIZE, child, NULL, (void *)options);
    followed[0] = child;
    followed_count = 1;
    close(gate[0]);
    close(gate[1]);
    return child;
}

static void resume(pid_t thread, int status, const struct supervision *how)
{
    int event = status >> 16, signal_number = WSTOPSIG(status);
    unsigned long born = 0;
    if ((event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK) && followed_count < MAX_FOLLOWED &&
        !ptrace(PTRACE_GETEVENTMSG, thread, NULL, &born))
        followed[followed_count++] = (pid_t)born;
    bool is_signal = !event && signal_number != SYSTEM_CALL_STOP;
    if (is_signal) note_signal(thread, signal_number, how->backtrace);
    else if (!event) note_system_call(thread);
    if (how->spin_ms && event == EVENT_STOP) was_in_kernel = was_in_kernel || is_in_kernel_code(thread);
    /* A process that job control has stopped must stay stopped. */
    if (event == EVENT_STOP && signal_number != SIGTRAP) ptrace(PTRACE_LISTEN, thread, NULL, NULL);
    else
        ptrace(is_handling_fault(thread) ? PTRACE_SYSCALL : PTRACE_CONT, thread, NULL,
               (void *)(long)(is_signal ? signal_number : 0));
}

static void report_end(pid_t process, int status, struct supervision *how)
{
    size_t index = 0;
    while (index < followed_count && followed[index] != process) index++;
    if (index == followed_count) return;
    followed[index] = followed[--followed_count];
    add_text(&how->report, "process %d\n", (int)process);
    if (WIFEXITED(status)) add_text(&how->report, "exit %d\n", WEXITSTATUS(status));
    else add_text(&how->report, "signal %d\n", WTERMSIG(status));
    report_faults(&how->report, process);
}

static void collect(pid_t child, struct supervision *how, int *child_status)
{
    struct signalfd_siginfo event;
    while (read(child_events, &event, sizeof event) > 0) {}
    int status;
    for (pid_t who; (who = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
        if (WIFSTOPPED(status)) resume(who, status, how);
        else report_end(who, status, how);
        if (who == child && !WIFSTOPPED(status)) *child_status = status;
    }
}

static void count_interrupt(int signal_number) { interrupts += signal_number == SIGINT; }

/* A daemon has left the terminal, so Ctrl-C is passed on to it; a second one kills it. */
static bool goes_on(int child_status, const struct supervision *how, const char *stopped)
{
    static int passed_on = -1;
    if (child_status == NOT_ENDED) return true;
    if (child_status || !how->traces || !followed_count) return false;
    if (!stopped && !may_still_record(followed, followed_count, how->traces)) return false;
    if (passed_on < 0) {
        fputs("clmin: the command left a process in the background; recording until it ends, or Ctrl-C\n",
              stderr);
        signal(SIGINT, count_interrupt);
        passed_on = 0;
    }
    for (size_t i = 0; passed_on < interrupts && i < followed_count; i++)
        kill(followed[i], interrupts > 1 ? SIGKILL : SIGINT);
    passed_on = interrupts;
    return true;
}

/* Keeps the end of the output, where the last words are. Returns what read returned. */
static ssize_t capture(struct supervision *how)
{
    char block[1 << 16];
    ssize_t size = read(how->output, block, sizeof block);
    if (size <= 0) return size;
    if (how->captured.length > 2 * KEPT_OUTPUT) {
        memmove(how->captured.data, how->captured.data + how->captured.length - KEPT_OUTPUT, KEPT_OUTPUT);
        how->captured.length = KEPT_OUTPUT;
    }
    add_bytes(&how->captured, block, (size_t)size);
    return size;
}

struct watch {
    int64_t elapsed_ms, moved_ms, longest_ms, counted_ms, sampled_ms, spun_ms, longest_spin_ms;
    uint32_t calls_returned;
    uint64_t cpu_ticks, output_bytes;
    int quiet_ticks;
    bool was_building; /* and builds have their own limit */
};

/* Walking /proc costs more than a short replay does, so the run's children are counted less often than it is.
 */
static const char *examine_offspring(const struct supervision *how, struct watch *watch)
{
    if (how->follow_children || watch->elapsed_ms - watch->counted_ms < CENSUS_MS) return NULL;
    watch->counted_ms = watch->elapsed_ms;
    struct census all = count_offspring(0);
    if (all.processes > MAX_PROCESSES) return "processes";
    if (all.threads > MAX_THREADS) return "threads";
    return how->memory_bytes && all.resident_bytes > how->memory_bytes ? "memory" : NULL;
}

static void interrupt_if_running(pid_t process, pid_t thread)
{
    (void)process;
    if (!is_running(thread)) return;
    was_running = true;
    ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
}

static bool is_in_call(const struct progress *progress)
{
    for (uint32_t i = 0; progress && i < progress->thread_count && i < MAX_PROGRESS_THREADS; i++)
        if (progress->threads[i].call != NO_CALL) return true;
    return !progress || !progress->thread_count; /* a repro does not say */
}

/* A compiler may be slow. Time counts only while a kernel runs, or a call waits and nothing runs at all. */
static bool has_spun_too_long(pid_t child, const struct supervision *how, struct watch *watch)
{
    bool is_idle = !was_running && is_in_call(how->progress) && count_offspring(0).processes == 1;
    if (was_in_kernel || is_idle) watch->spun_ms += watch->elapsed_ms - watch->sampled_ms;
    watch->sampled_ms = watch->elapsed_ms;
    was_in_kernel = was_running = false;
    for_each_thread(child, interrupt_if_running);
    return watch->spun_ms > how->spin_ms;
}

/* Why the run must be stopped, or NULL. */
static const char *examine(pid_t child, const struct supervision *how, struct watch *watch)
{
    if (how->progress && how->progress->calls_returned != watch->calls_returned) {
        watch->calls_returned = how->progress->calls_returned;
        if (watch->elapsed_ms - watch->moved_ms > watch->longest_ms && !watch->was_building)
            watch->longest_ms = watch->elapsed_ms - watch->moved_ms;
        if (watch->spun_ms > watch->longest_spin_ms) watch->longest_spin_ms = watch->spun_ms;
        watch->moved_ms = watch->elapsed_ms;
        watch->spun_ms = 0;
    }
    watch->was_building = how->build_ms && how->progress && how->progress->builds_in_flight;
    if (how->spin_ms && is_traced && has_spun_too_long(child, how, watch)) return "stall";
    int64_t stalled_ms = watch->elapsed_ms - watch->moved_ms;
    bool may_build = watch->was_building && stalled_ms < how->build_ms;
    if (how->stall_ms && stalled_ms > how->stall_ms && !may_build) return "stall";
    if (how->total_ms && watch->elapsed_ms > how->total_ms) return "timeout";
    if (watch->output_bytes > MAX_OUTPUT) return "output";
    if (how->owner && getppid() != how->owner) return "cancelled";
    const char *excess = examine_offspring(how, watch);
    if (excess) return excess;
    uint64_t resident, cpu_ticks;
    long threads;
    if (how->follow_children || !measure(child, &resident, &threads, &cpu_ticks)) return NULL;
    if (how->memory_bytes && resident > how->memory_bytes) return "memory";
    if (threads > MAX_THREADS) return "threads";
    bool quiet = how->find_deadlock && cpu_ticks == watch->cpu_ticks && is_waiting_for_ever(child);
    watch->cpu_ticks = cpu_ticks;
    watch->quiet_ticks = quiet && watch->moved_ms != watch->elapsed_ms ? watch->quiet_ticks + 1 : 0;
    return watch->quiet_ticks >= QUIET_TICKS ? "deadlock" : NULL;
}

static void kill_all(pid_t child, const struct supervision *how)
{
    if (!how->follow_children) kill(-child, SIGKILL);
    for (size_t i = 0; i < followed_count; i++) kill(followed[i], SIGKILL);
}

void supervise(pid_t child, struct supervision *how)
{
    int64_t started = now_us();
    struct watch watch = {0};
    const char *stopped = NULL;
    struct pollfd sources[] = {{child_events, POLLIN, 0}, {how->output, POLLIN, 0}, {how->cancel, POLLIN, 0}};
    forget_faults();
    was_running = true;
    was_in_kernel = false;
    for (int status = NOT_ENDED; collect(child, how, &status), goes_on(status, how, stopped);) {
        poll(sources, COUNT_OF(sources), TICK_MS);
        ssize_t captured = sources[1].revents ? capture(how) : -1;
        if (!captured) sources[1].fd = -1;
        if (captured > 0) watch.output_bytes += (uint64_t)captured;
        int64_t elapsed_ms = (now_us() - started) / 1000;
        if (stopped) continue;
        if (sources[2].revents) stopped = "cancelled";
        if (!stopped && elapsed_ms - watch.elapsed_ms >= TICK_MS) {
            watch.elapsed_ms = elapsed_ms;
            stopped = examine(child, how, &watch);
        }
        if (!stopped) continue;
        sources[2].fd = -1;
        kill_all(child, how);
    }
    /* What the run started goes with it. An application's children are its own business. */
    if (!how->follow_children && !kill(-child, SIGKILL))
        while (waitpid(-child, NULL, __WALL) > 0) {}
    if (!how->follow_children) end_offspring();
    for (int blocks = 0; how->output >= 0 && blocks < 64 && capture(how) > 0; blocks++) {}
    add_text(&how->report, "main %d\ntraced %d\nmicroseconds %lld\n", (int)child, is_traced,
             (long long)(now_us() - started));
    add_text(&how->report, "longest_ms %lld\nlongest_spin_ms %lld\n", (long long)watch.longest_ms,
             (long long)watch.longest_spin_ms);
    if (stopped && !strcmp(stopped, "stall"))
        add_text(&how->report, "stalled_ms %lld\n", (long long)(watch.elapsed_ms - watch.moved_ms));
    if (stopped) add_text(&how->report, "stopped %s\n", stopped);
}
