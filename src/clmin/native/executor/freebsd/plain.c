/* FreeBSD, with the plain supervisor: it sees how a process ends, and no fault inside it. */
#include "../posix/posix.h"

#include <sys/param.h>

#include <pthread_np.h>
#include <sys/cpuset.h>
#include <sys/event.h>
#include <sys/mman.h>
#include <sys/procctl.h>
#include <sys/sysctl.h>
#include <sys/user.h>

enum { SIGBUS_ON_LINUX = 7, SIGUSR1_ON_LINUX = 10, SIGUSR2_ON_LINUX = 12, SIGSYS_ON_LINUX = 31 };

bool measure(pid_t process, uint64_t *resident_bytes, long *threads, uint64_t *cpu_ticks)
{
    struct kinfo_proc about;
    int name[] = {CTL_KERN, KERN_PROC, KERN_PROC_PID, process};
    if (sysctl(name, COUNT_OF(name), &about, &(size_t){sizeof about}, NULL, 0)) return false;
    *resident_bytes = (uint64_t)about.ki_rssize * page_size();
    *threads = about.ki_numthreads;
    *cpu_ticks = about.ki_runtime;
    return true;
}

long long memory_in_use(void)
{
    uint64_t resident, unused;
    if (!measure(getpid(), &resident, &(long){0}, &unused))
        give_up("cannot measure memory: %s", last_error());
    return (long long)resident;
}

struct census count_offspring(int signal_number)
{
    struct procctl_reaper_status status;
    if (procctl(P_PID, getpid(), PROC_REAP_STATUS, &status)) return (struct census){0};
    if (signal_number)
        procctl(P_PID, getpid(), PROC_REAP_KILL, &(struct procctl_reaper_kill){.rk_sig = signal_number});
    return (struct census){.processes = status.rs_descendants};
}

int32_t thread_id(void) { return pthread_getthreadid_np(); }

void keep_to_processor(unsigned turn)
{
    cpuset_t allowed, mine;
    if (cpuset_getaffinity(CPU_LEVEL_WHICH, CPU_WHICH_PID, getppid(), sizeof allowed, &allowed)) return;
    size_t skipped = turn % (unsigned)CPU_COUNT(&allowed), processor = 0;
    while (!CPU_ISSET(processor, &allowed) || skipped--) processor++;
    CPU_SETOF(processor, &mine);
    cpuset_setaffinity(CPU_LEVEL_WHICH, CPU_WHICH_TID, -1, sizeof mine, &mine);
}

int open_memory_file(void) { return shm_open(SHM_ANON, O_RDWR, 0600); }

void adopt_orphans(void) { procctl(P_PID, getpid(), PROC_REAP_ACQUIRE, NULL); }

void signal_at_end_of_parent(int signal_number) { procctl(P_PID, 0, PROC_PDEATHSIG_CTL, &signal_number); }

int open_child_events(const sigset_t *blocked)
{
    (void)blocked;
    int events = kqueue();
    kevent(events, &(struct kevent){.ident = SIGCHLD, .filter = EVFILT_SIGNAL, .flags = EV_ADD}, 1, NULL, 0,
           NULL);
    return events;
}

void drain_child_events(int events)
{
    kevent(events, NULL, 0, &(struct kevent){0}, 1, &(struct timespec){0});
}

int number_on_linux(int signal_number)
{
    switch (signal_number) {
    case SIGBUS: return SIGBUS_ON_LINUX;
    case SIGUSR1: return SIGUSR1_ON_LINUX;
    case SIGUSR2: return SIGUSR2_ON_LINUX;
    case SIGSYS: return SIGSYS_ON_LINUX;
    default: return signal_number;
    }
}

pid_t copy_process(void) { return fork(); }

int confine(char **words)
{
    (void)words;
    give_up("FreeBSD has no Landlock");
}

/* What takes ptrace, or has no counterpart here. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
bool start_tracing(pid_t child, const struct supervision *how) { return false; }
pid_t resume(pid_t thread, int status, const struct supervision *how) { return 0; }
void report_faults(struct buffer *report, pid_t process) {}
bool may_still_record(const pid_t *processes, size_t count, const char *trace) { return false; }
bool is_spinning(bool is_in_call) { return false; }
bool is_waiting_for_ever(pid_t process) { return false; }
bool park_threads(void) { return false; }
void revive_threads(void) {}
void perturb_memory(void) {}
void volunteer_for_oom_killer(void) {}
