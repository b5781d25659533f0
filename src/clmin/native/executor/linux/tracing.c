/* Follows the supervised command with ptrace. */
#include "linux.h"

#include <sys/ptrace.h>
#include <sys/signalfd.h>

enum { EVENT_STOP = 128, SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

static pid_t traced;
static bool was_running, was_in_kernel;

int open_child_events(const sigset_t *blocked) { return signalfd(-1, blocked, SFD_CLOEXEC | SFD_NONBLOCK); }

void drain_child_events(int events)
{
    struct signalfd_siginfo event;
    while (read(events, &event, sizeof event) > 0) {}
}

int number_on_linux(int signal_number) { return signal_number; }

bool start_tracing(pid_t child, const struct supervision *how)
{
    forget_faults();
    traced = child;
    was_running = true;
    was_in_kernel = false;
    long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD |
                   (how->is_run ? PTRACE_O_EXITKILL : PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK);
    return !ptrace(PTRACE_SEIZE, child, NULL, (void *)options);
}

pid_t resume(pid_t thread, int status, const struct supervision *how)
{
    int event = status >> 16, signal_number = WSTOPSIG(status);
    unsigned long born = 0;
    if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK)
        ptrace(PTRACE_GETEVENTMSG, thread, NULL, &born);
    bool is_signal = !event && signal_number != SYSTEM_CALL_STOP;
    if (is_signal) note_signal(thread, signal_number, how->backtrace);
    else if (!event) note_system_call(thread);
    if (how->limits.spin_ms && event == EVENT_STOP)
        was_in_kernel = was_in_kernel || is_in_kernel_code(thread);
    /* A process that job control has stopped must stay stopped. */
    if (event == EVENT_STOP && signal_number != SIGTRAP) ptrace(PTRACE_LISTEN, thread, NULL, NULL);
    else
        ptrace(is_handling_fault(thread) ? PTRACE_SYSCALL : PTRACE_CONT, thread, NULL,
               (void *)(long)(is_signal ? signal_number : 0));
    return (pid_t)born;
}

static void interrupt_if_running(pid_t process, pid_t thread)
{
    (void)process;
    if (!is_running(thread)) return;
    was_running = true;
    ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
}

bool is_spinning(bool is_in_call)
{
    bool has_spun = was_in_kernel || (!was_running && is_in_call && count_offspring(0).processes == 1);
    was_in_kernel = was_running = false;
    for_each_thread(traced, interrupt_if_running);
    return has_spun;
}
