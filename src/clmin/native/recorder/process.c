/* The process around the calls: the header, state that no call shows, fork and exit. */
#include "recorder.h"
#include "sites.h"

#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

extern char **environ;
extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*)(void *), void *, void *) __attribute__((weak));

static char session[48], path[PATH_MAX], recorded_locale[513];
static rlim_t recorded_limits[COUNT_OF(LIMITS)];
static bool recorded_as_ignored[COUNT_OF(IGNORABLE_SIGNALS)];
static int header_traps;
static __thread int traps_changed
    __attribute__((tls_model("initial-exec"))); /* from the header's, on this thread */
static bool forked_with_objects, exiting, compiles_at_launch;

/* Children inherit both values, so that they neither overwrite this trace nor lose it by changing directory.
 */
static void choose_output(void)
{
    if (*path) return;
    const char *inherited = getenv("CLMIN_SESSION"), *wanted = getenv("CLMIN_TRACE");
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (inherited && *inherited) snprintf(session, sizeof session, "%s", inherited);
    else
        snprintf(session, sizeof session, "%llx-%lx-%x", (long long)now.tv_sec, now.tv_nsec,
                 (unsigned)getpid());
    if (!wanted || !*wanted) wanted = "trace.jsonl";
    if (*wanted != '/' && !getcwd(path, sizeof path / 2)) strcpy(path, ".");
    snprintf(path + strlen(path), sizeof path / 2, "%s%s", *wanted == '/' ? "" : "/", wanted);
    setenv("CLMIN_SESSION", session, 1);
    setenv("CLMIN_TRACE", path, 1);
}

const char *session_id(void) { return session; }

const char *trace_path(void)
{
    choose_output();
    return path;
}

static void put_separator(void)
{
    char last = line->length ? line->data[line->length - 1] : '[';
    if (last != '[' && last != '{') PUT(",");
}

static void put_command(void)
{
    static char words[4096];
    int descriptor = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t size = descriptor < 0 ? 0 : read(descriptor, words, sizeof words - 1);
    if (descriptor >= 0) close(descriptor);
    for (char *at = words; at < words + size; at += strlen(at) + 1) {
        put_separator();
        put_quoted(at, strlen(at));
    }
}

static void put_environment(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        const char *value = strchr(*entry, '='), *const *prefix = RECORDED_PREFIXES;
        while (*prefix && strncmp(*entry, *prefix, strlen(*prefix))) prefix++;
        if (!*prefix || !value) continue;
        put_separator();
        put_quoted(*entry, (size_t)(value - *entry));
        PUT(":");
        put_quoted(value + 1, strlen(value + 1));
    }
}

/* Either way of having children reaped unseen makes a driver's wait for its linker fail. */
static bool is_ignored(int number)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action)) return false;
    return action.sa_handler == SIG_IGN || (number == SIGCHLD && action.sa_flags & SA_NOCLDWAIT);
}

static void put_ignored_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(IGNORABLE_SIGNALS); i++) {
        if (!(recorded_as_ignored[i] = is_ignored(IGNORABLE_SIGNALS[i].number))) continue;
        put_separator();
        put_quoted(IGNORABLE_SIGNALS[i].name, strlen(IGNORABLE_SIGNALS[i].name));
    }
}

static rlim_t current_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur > INT64_MAX ? RLIM_INFINITY : limit.rlim_cur;
}

static void put_limits(void)
{
    for (size_t i = 0; i < COUNT_OF(LIMITS); i++) {
        if ((recorded_limits[i] = current_limit(LIMITS[i].number)) == RLIM_INFINITY) continue;
        put_separator();
        put_quoted(LIMITS[i].name, strlen(LIMITS[i].name));
        PUT(":");
        put_unsigned(recorded_limits[i]);
    }
}

static const char *current_locale(void)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.@=;-";
    const char *name = setlocale(LC_ALL, NULL);
    return name && strlen(name) < sizeof recorded_locale && !name[strspn(name, plain)] ? name : "C";
}

static void put_locale(void) { put_text(strcpy(recorded_locale, current_locale())); }

static int current_traps(void)
{
    int traps = fegetexcept();
    return traps < 0 ? 0 : traps;
}

static void put_traps(int traps)
{
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(FP_TRAPS); i++) {
        if (!(traps & FP_TRAPS[i].number)) continue;
        put_text(separator);
        put_text(FP_TRAPS[i].name);
        separator = ",";
    }
}

void put_header(void)
{
    PUT("{\"clmin\":1,\"run\":");
    put_quoted(session, strlen(session));
    PUT(",\"pid\":");
    put_unsigned((uint64_t)getpid());
    PUT(",\"pointer_width\":");
    put_unsigned(8 * sizeof(void *));
    PUT(",\"blobs\":");
    put_quoted(blob_directory_name(), strlen(blob_directory_name()));
    PUT(",\"command\":[");
    put_command();
    PUT("],\"env\":{");
    put_environment();
    PUT("},\"ignored_signals\":[");
    put_ignored_signals();
    PUT("],\"limits\":{");
    put_limits();
    PUT("},\"locale\":\"");
    put_locale();
    PUT("\",\"fp_traps\":\"");
    put_traps(header_traps = current_traps());
    traps_changed = 0;
    PUT("\"");
    if (!forked_with_objects) return;
    store_line();
    PUT("{\"lossy\":\"fork: objects made before it are in the parent's trace\"");
}

/* The caller writes the value, which needs no escapes. */
static uint64_t begin_setting(const char *what, const char *name)
{
    begin_aside();
    PUT("{\"call\":\"host.set\"");
    put_context();
    PUT(",\"args\":{\"what\":");
    put_quoted(what, strlen(what));
    PUT(",\"name\":");
    put_quoted(name, strlen(name));
    PUT(",\"value\":\"");
    return mixed_key(mixed_key(content_hash(what, strlen(what)), self.number), content_hash(name, strlen(name)));
}

static void store_setting(uint64_t key)
{
    PUT("\"}");
    store_fact(key);
    end_aside();
}

static void note_changed_traps(void)
{
    int traps = current_traps();
    if ((traps ^ header_traps) == traps_changed) return;
    traps_changed = traps ^ header_traps;
    uint64_t key = begin_setting("fp_traps", "");
    put_traps(traps);
    store_setting(key);
}

/* This takes system calls, so it is done only where a driver starts threads or runs its compiler. */
void note_changed_state(void)
{
    compiles_at_launch = true;
    note_changed_traps();
    if (strcmp(recorded_locale, current_locale())) {
        uint64_t key = begin_setting("locale", "");
        put_locale();
        store_setting(key);
    }
    for (size_t i = 0; i < COUNT_OF(IGNORABLE_SIGNALS); i++) {
        if (recorded_as_ignored[i] || !(recorded_as_ignored[i] = is_ignored(IGNORABLE_SIGNALS[i].number)))
            continue;
        uint64_t key = begin_setting("ignore_signal", IGNORABLE_SIGNALS[i].name);
        store_setting(key);
    }
    for (size_t i = 0; i < COUNT_OF(LIMITS); i++) {
        rlim_t limit = current_limit(LIMITS[i].number);
        if (limit == RLIM_INFINITY || limit == recorded_limits[i]) continue;
        uint64_t key = begin_setting("limit", LIMITS[i].name);
        put_unsigned(recorded_limits[i] = limit);
        store_setting(key);
    }
}

/* Some drivers finish compiling a kernel when it is first launched. */
void note_launch(void)
{
    if (compiles_at_launch) note_changed_state();
    else note_changed_traps();
    compiles_at_launch = false;
}

void mark_event(const char *name)
{
    lock();
    if (trace_is_open()) {
        PUT("{\"call\":");
        put_quoted(name, strlen(name));
        store_fact(mixed_key(0, content_hash(name, strlen(name))));
    }
    unlock();
}

static void mark_exit(void *unused)
{
    (void)unused;
    if (!exiting) mark_event("host.exit");
    exiting = true;
}

static void mark_teardown(void)
{
    mark_exit(NULL);
    mark_event("host.teardown");
}

/* Exit handlers run last-in first-out: whatever runs after this one finds the driver's own already run. */
void note_first_return(void)
{
    static bool registered;
    if (!__atomic_load_n(&registered, __ATOMIC_RELAXED) &&
        !__atomic_exchange_n(&registered, true, __ATOMIC_RELAXED))
        atexit(mark_teardown);
}

static void after_fork_in_child(void)
{
    forked_with_objects = forked_with_objects || trace_is_open();
    forget_trace();
    forget_objects();
    forget_regions();
    forget_calls();
    forget_sites();
    forget_includes();
    forget_binaries();
    unlock();
}

__attribute__((constructor)) static void start(void)
{
    choose_output();
    pthread_atfork(lock, unlock, after_fork_in_child);
    /* The exiting thread's destructors run before any exit handler, which makes this the start of exit. */
    if (__cxa_thread_atexit_impl) __cxa_thread_atexit_impl(mark_exit, NULL, &__dso_handle);
}

__attribute__((destructor)) static void finish(void)
{
    lock();
    finish_trace();
    unlock();
}
