/* The names that traces give to signals, resource limits and floating-point traps. */
#ifndef CLMIN_STATE_H
#define CLMIN_STATE_H
#include <fenv.h>
#include <signal.h>
#include <sys/resource.h>

struct named_number {
    const char *name;
    int number;
};

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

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
static const struct named_number FP_TRAPS[] __attribute__((unused)) = {
    {"invalid", FE_INVALID},     {"divbyzero", FE_DIVBYZERO}, {"overflow", FE_OVERFLOW},
    {"underflow", FE_UNDERFLOW}, {"inexact", FE_INEXACT},
};
#endif
