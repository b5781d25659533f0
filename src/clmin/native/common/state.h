/* The names that traces give to POSIX's signals and resource limits, and access to floating-point traps. */
#ifndef CLMIN_STATE_H
#define CLMIN_STATE_H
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

/* musl leaves floating-point traps to the program. Few processors but x86 have them. */
#if !defined(__GLIBC__) && !defined(__BIONIC__)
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
