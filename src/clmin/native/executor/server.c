/* A worker: takes requests on standard input and answers on standard output, locally or through ssh.
 *
 * A message is a 32-bit length and then fields, each a tag byte, a 32-bit length and bytes.
 * replay/worker.py is the other end. A message that arrives during a run cancels that run.
 */
#include "executor.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

enum { MAX_WORDS = 1024, REQUESTS_FD = 110, REPLIES_FD, MAX_PROCESSES = 8192 };
#define MAX_FILE_BYTES ((rlim_t)8 << 30)

struct request {
    const char *operation, *path, *options, *directory;
    struct cursor data;
    char *words[MAX_WORDS + 1], *environment[MAX_WORDS + 1];
    size_t word_count, environment_count;
    struct supervision how;
};

static struct progress *progress;
static const char *run_directory;

static bool transfer(int descriptor, char *bytes, size_t size, bool writing)
{
    while (size) {
        ssize_t done = writing ? write(descriptor, bytes, size) : read(descriptor, bytes, size);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) return false;
        bytes += done;
        size -= (size_t)done;
    }
    return true;
}

static void add_field(struct buffer *reply, char tag, const void *data, size_t size)
{
    uint32_t length = (uint32_t)size;
    add_bytes(reply, &tag, 1);
    add_bytes(reply, &length, sizeof length);
    add_bytes(reply, data, size);
}

static void add_file_field(struct buffer *reply, char tag, int file)
{
    off_t size = lseek(file, 0, SEEK_END);
    void *data =
        size > 0 && size < INT_MAX ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    if (data != MAP_FAILED || !size) add_field(reply, tag, data, (size_t)size);
    if (data != MAP_FAILED) munmap(data, (size_t)size);
}

static bool send_reply(struct buffer *reply)
{
    uint32_t length = (uint32_t)reply->length;
    bool sent = transfer(REPLIES_FD, (char *)&length, sizeof length, true) &&
                transfer(REPLIES_FD, reply->data, length, true);
    free(reply->data);
    return sent;
}

static void parse_request(struct cursor fields, struct request *request)
{
    *request = (struct request){.operation = "", .path = "", .options = "", .directory = run_directory};
    while (fields.at < fields.end) {
        uint8_t tag = take_u8(&fields);
        if (tag == 'D') {
            request->data = take_section(&fields);
            continue;
        }
        char *text = (char *)take_string(&fields);
        if (tag == 'O') request->operation = text;
        if (tag == 'P') request->path = text;
        if (tag == 'F') request->options = text;
        if (tag == 'W') request->directory = text;
        if (tag == 'S') request->how.stall_ms = atol(text);
        if (tag == 'B') request->how.build_ms = atol(text);
        if (tag == 'K') request->how.spin_ms = atol(text);
        if (tag == 'T') request->how.total_ms = atol(text);
        if (tag == 'M') request->how.memory_bytes = strtoull(text, NULL, 10);
        if (tag == 'A' && request->word_count < MAX_WORDS) request->words[request->word_count++] = text;
        if (tag == 'E' && request->environment_count < MAX_WORDS)
            request->environment[request->environment_count++] = text;
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type;
    if (place->level) remove(path);
    return 0;
}

static void lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) || limit.rlim_max < value) return;
    setrlimit(resource, &(struct rlimit){value, value});
}

static void apply_environment(const struct request *request)
{
    for (char *const *entry = request->environment; *entry; entry++)
        (void)(strchr(*entry, '=') ? putenv(*entry) : unsetenv(*entry));
}

static _Noreturn void become_run(const struct request *request, int output)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* One byte, unlike none, also keeps the kernel from piping the core to a crash collector. */
    lower_limit(RLIMIT_CORE, 1);
    if (sizeof(rlim_t) > 4) lower_limit(RLIMIT_FSIZE, MAX_FILE_BYTES);
    if (strchr(request->options, 'p')) lower_limit(RLIMIT_NPROC, MAX_PROCESSES);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    close(REQUESTS_FD);
    close(REPLIES_FD);
    if (chdir(request->directory)) give_up("cannot enter %s: %s", request->directory, strerror(errno));
    apply_environment(request);
    if (!request->word_count) run_plan();
    if (request->data.at == request->data.end)
        for (int descriptor = PROGRESS_FD; descriptor <= RESULTS_FD; descriptor++) close(descriptor);
    execvp(request->words[0], request->words);
    give_up("cannot run %s: %s", request->words[0], strerror(errno));
}

static void report_progress(struct buffer *report)
{
    add_text(report, "exiting %u\n", progress->exiting);
    if (progress->stopped_at)
        add_text(report, "stopped_at %d %d\n", progress->stopped_at - 1, progress->stopped_status);
    for (uint32_t i = 0; i < progress->thread_count && i < MAX_PROGRESS_THREADS; i++)
        add_text(report, "thread %d %d %d\n", progress->threads[i].tid, progress->threads[i].call,
                 progress->threads[i].is_caller);
}

static void store_plan(const struct request *request)
{
    size_t plan_size = (size_t)(request->data.end - request->data.at);
    if ((lseek(RESULTS_FD, 0, SEEK_END) && ftruncate(RESULTS_FD, 0)) || lseek(PLAN_FD, 0, SEEK_SET) ||
        !transfer(PLAN_FD, (char *)request->data.at, plan_size, true) ||
        ftruncate(PLAN_FD, (off_t)plan_size))
        give_up("cannot prepare a run: %s", strerror(errno));
    memset(progress, 0, sizeof *progress);
}

static void run(struct request *request, struct buffer *reply)
{
    int output[2];
    if (pipe2(output, O_CLOEXEC)) give_up("cannot prepare a run: %s", strerror(errno));
    store_plan(request);
    struct supervision *how = &request->how;
    how->backtrace = strchr(request->options, 'b');
    how->find_deadlock = strchr(request->options, 'd');
    how->no_ptrace = strchr(request->options, 'n');
    how->output = output[0];
    how->cancel = REQUESTS_FD;
    how->progress = progress;
    pid_t child = fork_supervised(how);
    if (!child) become_run(request, output[1]);
    close(output[1]);
    fcntl(output[0], F_SETFL, O_NONBLOCK);
    supervise(child, how);
    close(output[0]);
    report_progress(&how->report);
    add_field(reply, 'R', how->report.data, how->report.length);
    add_field(reply, 'D', how->captured.data, how->captured.length);
    add_file_field(reply, 'S', RESULTS_FD);
    free(how->report.data);
    free(how->captured.data);
}

static void get_file(const char *path, struct buffer *reply)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    add_file_field(reply, 'D', file);
    close(file);
}

static void open_shared_file(int descriptor, int flags, size_t size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/shared-XXXXXX", run_directory);
    int file = mkostemp(path, flags), error = file < 0 ? errno
                                              : size   ? posix_fallocate(file, 0, (off_t)size)
                                                       : 0;
    if (error || dup2(file, descriptor) < 0)
        give_up("cannot write in %s: %s", run_directory, strerror(error ? error : errno));
    unlink(path);
    close(file);
}

/* Small and rewritten for every run, which on a disk would go through the file system's journal. */
static void open_shared_memory(int descriptor, size_t size)
{
    int file = (int)syscall(SYS_memfd_create, "clmin", 0);
    bool is_open = file >= 0 && !ftruncate(file, (off_t)size) && dup2(file, descriptor) >= 0;
    if (file >= 0) close(file);
    if (!is_open) open_shared_file(descriptor, 0, size);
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

/* A copy of a process that has loaded the driver starts several times sooner than a new one. Leaves if
 * there can be no copy. */
static void warm_up(bool (*prepare_driver)(void))
{
    /* A driver that hangs here would keep the worker from seeing its input close. */
    signal(SIGRTMAX - 2, abandon_warm_up);
    prctl(PR_SET_PDEATHSIG, SIGRTMAX - 2);
    bool can_fork = prepare_driver();
    prctl(PR_SET_PDEATHSIG, 0);
    signal(SIGRTMAX - 2, SIG_DFL);
    /* A helper process of the driver's would be ended with the first run. */
    can_fork = can_fork && !has_offspring();
    end_offspring();
    if (!can_fork) _exit(EXIT_SETUP_FAILED);
}

/* When the machine runs out of memory, the kernel should pick a replay and not the user's editor. */
void volunteer_for_oom_killer(void)
{
    int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (file < 0) return;
    transfer(file, "800", 3, true);
    close(file);
}

static void prepare(const char *directory)
{
    /* Drivers print and read on the standard descriptors. */
    dup2(STDIN_FILENO, REQUESTS_FD);
    dup2(STDOUT_FILENO, REPLIES_FD);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    int nothing = open("/dev/null", O_RDONLY);
    dup2(nothing, STDIN_FILENO);
    close(nothing);
    for (size_t i = 0; i < COUNT_OF(IGNORABLE_SIGNALS); i++) signal(IGNORABLE_SIGNALS[i].number, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    volunteer_for_oom_killer();
    lower_limit(RLIMIT_CORE, 1);
    mkdir(run_directory = directory, 0700);
    setenv("TMPDIR", directory, 1); /* for what a driver writes as it loads */
    open_shared_memory(PROGRESS_FD, sizeof *progress);
    open_shared_memory(PLAN_FD, 0);
    open_shared_file(RESULTS_FD, O_APPEND, 0);
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, PROGRESS_FD, 0);
    if (progress == MAP_FAILED) give_up("cannot map a file in %s: %s", directory, strerror(errno));
}

int serve(const char *directory, bool warm)
{
    prepare(directory);
    if (warm) warm_up(load_driver);
    struct buffer greeting = {0};
    struct utsname system;
    uname(&system);
    add_field(&greeting, 'K', system.release, strlen(system.release));
    add_field(&greeting, 'M', system.machine, strlen(system.machine));
    static struct request request;
    uint32_t size;
    for (bool open = send_reply(&greeting);
         open && transfer(REQUESTS_FD, (char *)&size, sizeof size, false);) {
        /* Mapped, not allocated: a forked run should start with the same heap whatever came before. */
        unsigned char *message = map_zeroed(size);
        if (!transfer(REQUESTS_FD, (char *)message, size, false)) break;
        parse_request((struct cursor){message, message + size}, &request);
        struct buffer reply = {0};
        bool is_run = !strcmp(request.operation, "run"), is_get = !strcmp(request.operation, "get");
        if (is_run) run(&request, &reply);
        if (is_get) get_file(request.path, &reply);
        if (!strcmp(request.operation, "put"))
            write_file(request.path, request.data.at, (size_t)(request.data.end - request.data.at),
                       strchr(request.options, 'x') ? 0700 : 0600);
        bool is_primer = !strcmp(request.operation, "prime");
        if (is_primer) {
            apply_environment(&request);
            store_plan(&request);
            warm_up(prime_driver);
        }
        if (is_run || is_get || is_primer) open = send_reply(&reply);
        if (is_run) nftw(run_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
        if (!is_primer) munmap(message, size ? size : 1); /* the environment points into a primer's */
    }
    /* The driver's exit handlers may be the very thing that crashes. */
    _exit(0);
}
