/* The trace file and its blobs.
 *
 * Lines are copied into a shared mapping, so they survive SIGKILL without a system call. The space is
 * reserved first, because a store into a hole on a full disk would raise SIGBUS in the application.
 */
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_WINDOW = 64 << 10, LARGEST_WINDOW = 4 << 20, LAST_WORDS = 256, HIGH_DESCRIPTOR = 700 };
enum { POPULATE_WRITE = 23 }; /* madvise, since Linux 5.14 */

static struct {
    enum { UNOPENED, OPEN, STOPPED } state;
    int descriptor;
    struct stat file;
    bool durable, unmapped; /* unmapped: each line is written with a system call */
    char *window;
    size_t window_size;
    off_t window_start, length, reserved;
} trace;
static char trace_file[PATH_MAX + 32], blob_directory[PATH_MAX + 8];
static uint64_t stored_blobs[1 << 14];

bool trace_is_open(void) { return trace.state == OPEN; }

const char *blob_directory_name(void) { return strrchr(blob_directory, '/') + 1; }

/* Out of the way of applications that expect to get the low numbers. */
static int moved_high(int descriptor)
{
    int high = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (high >= 0) close(descriptor);
    return high >= 0 ? high : descriptor;
}

static bool has_descriptor(void)
{
    struct stat now;
    return !fstat(trace.descriptor, &now) && now.st_ino == trace.file.st_ino &&
           now.st_dev == trace.file.st_dev;
}

/* A daemon closes every descriptor, and the number may then come to mean one of its own files. */
static int trace_descriptor(void)
{
    if (!has_descriptor()) trace.descriptor = moved_high(open(trace_file, O_RDWR | O_CLOEXEC));
    return trace.descriptor;
}

/* A file is ours unless a live recorder holds it, or another process of this same run wrote it. */
static int claim(const char *path)
{
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0) return -1;
    char start[128] = "";
    bool held = flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
    bool taken = held || pread(descriptor, start, sizeof start - 1, 0) < 0 || strstr(start, session_id());
    if (taken || ftruncate(descriptor, 0)) {
        close(descriptor);
        errno = EEXIST;
        return -1;
    }
    fstat(descriptor, &trace.file);
    return moved_high(descriptor);
}

static void sync_directory(const char *inside)
{
    char path[sizeof blob_directory + 32];
    snprintf(path, sizeof path, "%.*s/", (int)(strrchr(inside, '/') - inside), inside);
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return;
    fsync(directory);
    close(directory);
}

bool open_trace(void)
{
    if (trace.state != UNOPENED) return trace.state == OPEN;
    const char *wanted = trace_path();
    size_t stem = strlen(wanted);
    if (stem > 6 && !strcmp(wanted + stem - 6, ".jsonl")) stem -= 6;
    trace.descriptor = claim(strcpy(trace_file, wanted));
    /* The count tells apart the programs that one process runs through exec. */
    for (int count = 1; trace.descriptor < 0 && errno == EEXIST && count < 1000; count++) {
        snprintf(trace_file, sizeof trace_file, "%.*s.%d-%d%s", (int)stem, wanted, (int)getpid(), count,
                 wanted + stem);
        trace.descriptor = claim(trace_file);
    }
    if (trace.descriptor < 0) {
        dprintf(STDERR_FILENO, CANNOT_RECORD "%s: %s\n", wanted, strerror(errno));
        trace.state = STOPPED;
        return false;
    }
    snprintf(blob_directory, sizeof blob_directory, "%s.blobs", wanted);
    const char *durable = getenv("CLMIN_SYNC");
    trace.unmapped = trace.durable = durable && *durable && strcmp(durable, "0");
    trace.state = OPEN;
    if (trace.durable) sync_directory(wanted);
    put_header();
    store_line();
    return trace.state == OPEN;
}

static void unmap_window(void)
{
    if (trace.window) munmap(trace.window, trace.window_size);
    trace.window = NULL;
}

void cut_short(const char *cause)
{
    if (trace.state != OPEN) return;
    trace.state = STOPPED;
    unmap_window();
    char words[LAST_WORDS];
    /* The zero byte tells the reader that whatever precedes it on the line was cut off. */
    int size = snprintf(words, sizeof words, "%c{\"lossy\":\"cut short: %.100s\"}\n", 0, cause);
    if (pwrite(trace_descriptor(), words, (size_t)size, trace.length) == size) trace.length += size;
    if (ftruncate(trace.descriptor, trace.length)) return;
}

/* Going past the file size limit would raise SIGXFSZ. */
static bool is_within_limit(off_t size)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur == RLIM_INFINITY ||
           (rlim_t)size <= limit.rlim_cur;
}

static int reserve(off_t end)
{
    if ((end += LAST_WORDS) <= trace.reserved) return 0;
    int error = is_within_limit(end)
                    ? posix_fallocate(trace_descriptor(), trace.reserved, end - trace.reserved)
                    : EFBIG;
    if (!error) trace.reserved = end;
    return error;
}

static int move_window(void)
{
    unmap_window();
    size_t size = LARGEST_WINDOW;
    if (trace.length < LARGEST_WINDOW)
        size = trace.length < LARGEST_WINDOW / 16 ? FIRST_WINDOW : LARGEST_WINDOW / 16;
    int error;
    while ((error = reserve(trace.length + (off_t)size)) && size > FIRST_WINDOW) size = FIRST_WINDOW;
    if (error) return error;
    void *window = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, trace_descriptor(), trace.length);
    /* Some file systems cannot be mapped. */
    trace.unmapped = window == MAP_FAILED;
    if (trace.unmapped) return 0;
    madvise(window, size, POPULATE_WRITE); /* cheaper than a fault for each page */
    trace.window = window;
    trace.window_size = size;
    trace.window_start = trace.length;
    return 0;
}

static int write_fully(int descriptor, const char *bytes, size_t size, off_t offset)
{
    while (size) {
        ssize_t written = pwrite(descriptor, bytes, size, offset);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) return errno ? errno : EIO;
        bytes += written;
        size -= (size_t)written;
        offset += written;
    }
    return trace.durable && fdatasync(descriptor) ? errno : 0;
}

void append(const char *bytes, size_t size)
{
    while (size && trace.state == OPEN) {
        size_t used = (size_t)(trace.length - trace.window_start), part = size;
        int error = 0;
        if (trace.unmapped) {
            if (trace.durable) error = reserve(trace.length + (off_t)size);
            if (!error) error = write_fully(trace_descriptor(), bytes, size, trace.length);
        } else if (!trace.window || used == trace.window_size) {
            error = move_window();
            part = 0;
        } else {
            if (part > trace.window_size - used) part = trace.window_size - used;
            memcpy(trace.window + used, bytes, part);
        }
        if (error) {
            cut_short(strerror(error));
            return;
        }
        trace.length += (off_t)part;
        bytes += part;
        size -= part;
    }
}

void store_line(void)
{
    PUT("}\n");
    append(line->data, line->length);
    line->length = 0;
}

bool has_blob(uint64_t hash) { return stored_blobs[hash % COUNT_OF(stored_blobs)] == hash; }

static int open_blob(const char *path)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor >= 0 || errno != EMFILE || !has_descriptor()) return descriptor;
    /* A driver that leaks descriptors has used them all, and is about to fail. The trace's own is lent. */
    close(trace.descriptor);
    return open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
}

void store_blob(uint64_t hash, const void *data, size_t size)
{
    if (has_blob(hash) || trace.state != OPEN) return;
    static char path[sizeof blob_directory + 20];
    snprintf(path, sizeof path, "%s/%016llx", blob_directory, (unsigned long long)hash);
    int descriptor = open_blob(path);
    if (descriptor < 0 && errno == ENOENT && (!mkdir(blob_directory, 0700) || errno == EEXIST)) {
        if (trace.durable) sync_directory(blob_directory);
        descriptor = open_blob(path);
    }
    int error = descriptor < 0 ? errno : is_within_limit((off_t)size) ? 0 : EFBIG;
    struct stat status;
    if (!error && (fstat(descriptor, &status) || status.st_size != (off_t)size))
        error = write_fully(descriptor, data, size, 0);
    if (descriptor >= 0) close(descriptor);
    if (trace.durable) sync_directory(path);
    trace_descriptor();
    if (error) cut_short(strerror(error));
    else stored_blobs[hash % COUNT_OF(stored_blobs)] = hash;
}

/* At exit: gives back the reserved space. Exit handlers that run later are still recorded. */
void trim_trace(void)
{
    if (trace.state != OPEN) return;
    unmap_window();
    trace.unmapped = true;
    if (!ftruncate(trace_descriptor(), trace.length)) trace.reserved = trace.length;
}

/* In a forked child, which gets a trace of its own if it uses OpenCL. */
void forget_trace(void)
{
    unmap_window();
    if (trace.state == OPEN && has_descriptor()) close(trace.descriptor);
    memset(&trace, 0, sizeof trace);
}
