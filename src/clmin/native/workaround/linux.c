/* What workarounds ask of the system, and the changes that concern only the calling thread. */
#define _GNU_SOURCE
#include "engine.h"
#include "../common/state.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <locale.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MILLISECONDS_TO_START = 60000 };

static pthread_mutex_t locks[] = {[CALLS] = PTHREAD_MUTEX_INITIALIZER, [STATE] = PTHREAD_MUTEX_INITIALIZER};

void take_lock(enum lock lock) { pthread_mutex_lock(&locks[lock]); }

void give_lock(enum lock lock) { pthread_mutex_unlock(&locks[lock]); }

void once(void (*function)(void))
{
    static pthread_once_t flag = PTHREAD_ONCE_INIT;
    pthread_once(&flag, function);
}

bool holds_in_a_copy(bool (*question)(void))
{
    int ends[2];
    bool answer = false;
    if (pipe2(ends, O_CLOEXEC)) return false;
    pid_t child = fork();
    if (!child) {
        /* What a driver says as it starts, the application is about to hear itself. */
        int nowhere = open("/dev/null", O_WRONLY);
        dup2(nowhere, STDOUT_FILENO);
        dup2(nowhere, STDERR_FILENO);
        answer = question();
        _exit(write(ends[1], &answer, sizeof answer) != sizeof answer);
    }
    close(ends[1]);
    int ready;
    while ((ready = poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, MILLISECONDS_TO_START)) < 0 &&
           errno == EINTR) {}
    if (ready <= 0 || read(ends[0], &answer, sizeof answer) != sizeof answer) answer = false;
    close(ends[0]);
    if (child > 0 && !ready) kill(child, SIGKILL);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {}
    return answer;
}

/* Versions have brackets in them, which are no sets of characters. */
bool matches(const char *pattern, const char *text)
{
    char *escaped = allocate(2 * strlen(pattern) + 1), *to = escaped;
    for (; *pattern; *to++ = *pattern++)
        if (*pattern != '*') *to++ = '\\';
    bool is_match = !fnmatch(escaped, text, 0);
    free(escaped);
    return is_match;
}

void set_environment(const char *name, const char *value)
{
    char *path = NULL, *home = getenv("HOME");
    if (value && home && !strncmp(value, "~/", 2) && asprintf(&path, "%s%s", home, value + 1) < 0) abort();
    value ? setenv(name, path ? path : value, 1) : unsetenv(name);
    free(path);
}

void raise_stack_limit(size_t bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    /* With no limit, new threads get only 2 MiB. */
    set_limit(RLIMIT_STACK,
              limit.rlim_cur > bytes && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur : bytes);
}

void keep_loaded(const void *address)
{
    Dl_info module;
    if (dladdr(address, &module)) dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void *share_file(const char *path, size_t size)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    bool fits = file >= 0 && lseek(file, 0, SEEK_END) == (off_t)size;
    void *shared = fits ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    if (file >= 0) close(file);
    return shared == MAP_FAILED ? NULL : shared;
}

struct errand {
    struct call *call;
    word result;
};

static void *run_errand(void *data)
{
    struct errand *errand = data;
    errand->result = proceed(errand->call);
    return NULL;
}

static bool needs_large_stack(unsigned function) { return rules.large_stack[function]; }

/* A thread, as a JVM or a sanitizer would not know a stack that was switched under it. */
static word on_large_stack(struct call *call)
{
    struct errand errand = {call, 0};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, LARGE_STACK_BYTES);
    if (pthread_create(&thread, &attributes, run_errand, &errand)) run_errand(&errand);
    else pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return errand.result;
}

const struct change LARGE_STACK = {needs_large_stack, on_large_stack};

static bool needs_plain_thread(unsigned function)
{
    return (rules.c_locale || rules.no_traps) && FACTS[function].role != ROLE_HOST;
}

static word on_plain_thread(struct call *call)
{
    locale_t plain = rules.c_locale ? newlocale(LC_ALL_MASK, "C", (locale_t)0) : (locale_t)0;
    locale_t usual = uselocale(plain);
    fenv_t state;
    if (rules.no_traps) feholdexcept(&state);
    word result = proceed(call);
    if (rules.no_traps) fesetenv(&state);
    uselocale(usual);
    if (plain) freelocale(plain);
    return result;
}

const struct change PLAIN_THREAD = {needs_plain_thread, on_plain_thread};
