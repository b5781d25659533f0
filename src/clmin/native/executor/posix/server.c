/* A server's descriptors, and the server as the original of which runs are copies. */
#include "posix.h"

#include <sys/stat.h>

#include "../../common/state.h"

file_t channel(enum channel which) { return FIRST_CHANNEL_FD + (int)which; }

void lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) || limit.rlim_max < value) return;
    setrlimit(resource, &(struct rlimit){value, value});
}

/* What is small, and rewritten for every run, would on a disk go through the file system's journal. */
static void open_channel(enum channel which, const char *directory, bool is_small, off_t size)
{
    int file = is_small ? open_memory_file() : -1, error = 0;
    if (file >= 0) error = ftruncate(file, size) ? errno : 0;
    else if ((file = (int)temporary_file(directory)) < 0) error = errno;
    else if (size) error = posix_fallocate(file, 0, size);
    if (error || dup2(file, (int)channel(which)) < 0)
        give_up("cannot write in %s: %s", directory, strerror(error ? error : errno));
    close(file);
}

void become_server(const char *directory, file_t *requests, file_t *replies)
{
    *requests = dup2(STDIN_FILENO, REQUESTS_FD);
    *replies = dup2(STDOUT_FILENO, REPLIES_FD);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    int nothing = open("/dev/null", O_RDONLY);
    dup2(nothing, STDIN_FILENO);
    close(nothing);
    for (size_t i = 0; i < COUNT_OF(IGNORABLE_SIGNALS); i++) signal(IGNORABLE_SIGNALS[i].number, SIG_DFL);
    adopt_orphans();
    volunteer_for_oom_killer();
    lower_limit(RLIMIT_CORE, 1);
    mkdir(directory, 0700);
    setenv("TMPDIR", directory, 1); /* for what a driver writes as it loads */
    open_channel(PROGRESS, directory, true, sizeof(struct progress));
    open_channel(PLAN, directory, true, 0);
    open_channel(RESULTS, directory, false, 0);
}

bool read_request_size(uint32_t *size) { return read_all(REQUESTS_FD, size, sizeof *size); }

void apply_variables(char *const *entries)
{
    for (; *entries; entries++) (void)(strchr(*entries, '=') ? putenv(*entries) : unsetenv(*entries));
}

void wait_for_release(void) { read_all(STDIN_FILENO, &(char){0}, 1); }

/* Collects those that have ended. */
bool has_offspring(void)
{
    pid_t ended;
    while ((ended = waitpid(-1, NULL, ANY_CHILD | WNOHANG)) > 0) {}
    return !ended;
}

void end_offspring(void)
{
    while (has_offspring() && count_offspring(SIGKILL).processes) waitpid(-1, NULL, ANY_CHILD);
}

static void abandon_warm_up(int signal_number)
{
    (void)signal_number;
    alarm(2); /* in case the driver was stopped while it held a lock that this needs */
    end_offspring();
    _exit(EXIT_SETUP_FAILED);
}

static bool load_driver(void)
{
    uint64_t unused;
    long threads = 0;
    return count_platforms() && measure(getpid(), &unused, &threads, &unused) && threads == 1;
}

static bool prime_driver(void)
{
    run_primer();
    return park_threads();
}

/* A copy of a process that has loaded the driver starts several times sooner than a new one. */
void warm_up(bool is_primed)
{
    /* A driver that hangs here would keep the worker from seeing its input close. */
    signal(SIGRTMAX - 2, abandon_warm_up);
    signal_at_end_of_parent(SIGRTMAX - 2);
    bool can_fork = is_primed ? prime_driver() : load_driver();
    signal_at_end_of_parent(0);
    signal(SIGRTMAX - 2, SIG_DFL);
    /* A helper process of the driver's would be ended with the first run. */
    can_fork = can_fork && !has_offspring();
    end_offspring();
    if (!can_fork) _exit(EXIT_SETUP_FAILED);
}
