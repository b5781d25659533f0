/* Copies a process together with its threads, so that every run can start from a driver that has already
 * built a program. The first build in a process costs several times what a later one does.
 *
 * Each thread is parked for good in a signal handler. In a copy, a new thread takes over its stack and its
 * thread-local storage, and returns from that handler. */
#undef _FORTIFY_SOURCE /* which forbids a jump to another stack */
#include "linux.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <sys/syscall.h>

enum { MOST_THREADS = 512, PATIENCE_MS = 2000, FIRST_STACK = 16 << 10 };
enum { PARKING_SIGNAL = SIGSYS }; /* Mesa's threads block nearly every other */

static struct parked {
    sigjmp_buf place;
    void *storage;
} parked[MOST_THREADS];
static unsigned arrived, parked_count;

static void *thread_storage(void)
{
#if defined(__x86_64__)
    return (void *)pthread_self();
#elif defined(__aarch64__)
    return __builtin_thread_pointer();
#else
    return NULL;
#endif
}

static void park(int signal_number)
{
    (void)signal_number;
    struct parked *me = &parked[__atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED)];
    me->storage = thread_storage();
    if (sigsetjmp(me->place, 0)) return;
    __atomic_add_fetch(&parked_count, 1, __ATOMIC_RELEASE);
    for (;;) syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

static void ask_to_park(pid_t process, pid_t thread)
{
    if (thread != process) syscall(SYS_tgkill, process, thread, PARKING_SIGNAL);
}

bool park_threads(void)
{
    uint64_t unused;
    long threads = 0;
    if (!measure(getpid(), &unused, &threads, &unused) || threads > MOST_THREADS / 2 || !thread_storage())
        return false;
    struct sigaction parking = {.sa_handler = park, .sa_flags = SA_RESTART}, usual;
    sigfillset(&parking.sa_mask);
    sigaction(PARKING_SIGNAL, &parking, &usual);
    for_each_thread(getpid(), ask_to_park);
    for (int waited = 0; waited < PATIENCE_MS && measure(getpid(), &unused, &threads, &unused); waited++) {
        if (__atomic_load_n(&parked_count, __ATOMIC_ACQUIRE) == (unsigned long)threads - 1)
            return !sigaction(PARKING_SIGNAL, &usual, NULL);
        usleep(1000);
    }
    return false;
}

/* fork() would hand the parked threads' stacks to new ones. */
pid_t copy_process(void) { return parked_count ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork(); }

static int revive(void *thread) { siglongjmp(((struct parked *)thread)->place, 1); }

void revive_threads(void)
{
    int shared = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
    for (struct parked *thread = parked; thread < parked + parked_count; thread++) {
        char *stack = map_zeroed(FIRST_STACK);
        if (clone(revive, stack + FIRST_STACK, shared | CLONE_SETTLS, thread, NULL, thread->storage, NULL) <
            0)
            give_up("cannot copy the driver's threads");
    }
}
