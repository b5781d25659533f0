/* What workarounds ask of Linux and FreeBSD. */
#define _GNU_SOURCE
#include "../engine.h"
#include "../../common/state.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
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

bool copy_finds_the_driver(void)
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
        answer = machine_has_the_driver();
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
    set_limit(RLIMIT_STACK, limit.rlim_cur > (rlim_t)bytes && limit.rlim_cur != RLIM_INFINITY
                                ? limit.rlim_cur
                                : (rlim_t)bytes);
}

void keep_loaded(const void *address)
{
    Dl_info module;
    if (dladdr(address, &module)) dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

FILE *open_stream(const char *path) { return fopen(path, "rb"); }

void *share_file(const char *path, size_t size)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    bool fits = file >= 0 && lseek(file, 0, SEEK_END) == (off_t)size;
    void *shared = fits ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    if (file >= 0) close(file);
    return shared == MAP_FAILED ? NULL : shared;
}

static void *start_errand(void *errand) { return run_errand(errand), NULL; }

bool run_in_new_thread(struct errand *errand, size_t stack)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    bool has_started = !pthread_create(&thread, &attributes, start_errand, errand);
    if (has_started) pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return has_started;
}

word on_plain_thread(struct call *call)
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
