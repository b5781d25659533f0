/* The process and its threads. */
#include "posix.h"
#include "../../common/state.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

_Static_assert(COUNT_OF(IGNORABLE_SIGNALS) <= MAX_SIGNALS && COUNT_OF(LIMITS) <= MAX_LIMITS, "too many");

extern char **environ;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void take_mutex(void) { pthread_mutex_lock(&mutex); }

bool try_mutex(void) { return !pthread_mutex_trylock(&mutex); }

void release_mutex(void) { pthread_mutex_unlock(&mutex); }

struct stack thread_stack(void)
{
    pthread_attr_t attributes;
    void *low = NULL;
    size_t size = 0;
    if (get_own_attributes(&attributes)) return (struct stack){0};
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    return (struct stack){low, (char *)low + size};
}

void call_at_thread_end(void (*function)(void *))
{
    static pthread_key_t key;
    static bool has_key;
    if (!has_key) has_key = !pthread_key_create(&key, function);
    if (has_key) pthread_setspecific(key, &key);
}

uint64_t process_id(void) { return (uint64_t)getpid(); }

uint64_t nanoseconds_of_calendar(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

int64_t coarse_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000 + (uint32_t)now.tv_nsec / 1000000;
}

char **environment(void) { return environ; }

const char *variable(const char *name) { return getenv(name); }

void set_variable(const char *name, const char *value) { setenv(name, value, 1); }

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vdprintf(STDERR_FILENO, format, arguments);
    va_end(arguments);
}

const char *signal_name(size_t index)
{
    return index < COUNT_OF(IGNORABLE_SIGNALS) ? IGNORABLE_SIGNALS[index].name : NULL;
}

/* Either way of having children reaped unseen makes a driver's wait for its linker fail. */
bool is_signal_ignored(size_t index)
{
    int number = IGNORABLE_SIGNALS[index].number;
    struct sigaction action;
    if (sigaction(number, NULL, &action)) return false;
    return action.sa_handler == SIG_IGN || (number == SIGCHLD && action.sa_flags & SA_NOCLDWAIT);
}

const char *limit_name(size_t index) { return index < COUNT_OF(LIMITS) ? LIMITS[index].name : NULL; }

static uint64_t limit_on(int resource)
{
    struct rlimit limit;
    bool is_limited = !getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY;
    return is_limited && limit.rlim_cur <= INT64_MAX ? limit.rlim_cur : NO_LIMIT;
}

uint64_t current_limit(size_t index) { return limit_on(LIMITS[index].number); }

/* Going past it would raise SIGXFSZ. */
uint64_t largest_file(void) { return limit_on(RLIMIT_FSIZE); }

int current_traps(void)
{
    int traps = fegetexcept();
    return traps < 0 ? 0 : traps;
}
