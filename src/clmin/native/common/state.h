/* The names that traces give to POSIX's signals and resource limits, and access to floating-point traps. */
#ifndef CLMIN_STATE_H
#define CLMIN_STATE_H
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "named.h"

static const struct named_number IGNORABLE_SIGNALS[] __attribute__((unused)) = {
    {"SIGHUP", SIGHUP},   {"SIGINT", SIGINT},   {"SIGQUIT", SIGQUIT}, {"SIGPIPE", SIGPIPE},
    {"SIGALRM", SIGALRM}, {"SIGTERM", SIGTERM}, {"SIGUSR1", SIGUSR1}, {"SIGUSR2", SIGUSR2},
    {"SIGCHLD", SIGCHLD}, {"SIGFPE", SIGFPE},   {"SIGXFSZ", SIGXFSZ},
};
static const struct named_number LIMITS[] __attribute__((unused)) = {
    {"stack", RLIMIT_STACK},
    {"nofile", RLIMIT_NOFILE},
    {"as", RLIMIT_AS},
    {"data", RLIMIT_DATA},
};

static inline void set_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    getrlimit(resource, &limit);
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    setrlimit(resource, &limit);
#ifdef __GLIBC__
    /* glibc took the size of new threads' stacks from this limit when the process started. */
    pthread_attr_t attributes;
    if (resource != RLIMIT_STACK || pthread_getattr_default_np(&attributes)) return;
    pthread_attr_setstacksize(&attributes, (size_t)limit.rlim_cur);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
#endif
}

/* musl leaves floating-point traps to the program. Few processors but x86 have them. */
#if !defined(__GLIBC__) && !defined(__BIONIC__) && !defined(__FreeBSD__)
#ifdef __x86_64__
enum { SSE_MASKS_AT = 7 };
static inline int fegetexcept(void) { return ~__builtin_ia32_stmxcsr() >> SSE_MASKS_AT & FE_ALL_EXCEPT; }
static inline int set_traps(int traps)
{
    fenv_t state;
    fegetenv(&state);
    state.__control_word = (state.__control_word | FE_ALL_EXCEPT) & ~traps;
    state.__mxcsr = (state.__mxcsr | FE_ALL_EXCEPT << SSE_MASKS_AT) & ~(traps << SSE_MASKS_AT);
    return fesetenv(&state);
}
#else
static inline int fegetexcept(void) { return 0; }
static inline int set_traps(int traps) { return traps ? -1 : 0; }
#endif
static inline int feenableexcept(int traps) { return set_traps(fegetexcept() | traps); }
static inline int fedisableexcept(int traps) { return set_traps(fegetexcept() & ~traps); }
#endif
#endif
