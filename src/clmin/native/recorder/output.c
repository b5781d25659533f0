/* The trace file.
 *
 * Lines are copied into a shared mapping, so they survive SIGKILL without a system call. The space is
 * reserved first, because a store into a hole on a full disk would raise SIGBUS in the application.
 */
#include "ledger.h"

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
/* At least this many of each fit in the bound. */
enum { WINDOWS = 32, REVIEWS = 64, CHECKPOINTS = 128, LONGEST_STRETCH = 1 << 20 };
enum { POPULATE_WRITE = 23 }; /* madvise, since Linux 5.14 */

static struct {
    enum { UNOPENED, OPEN, STOPPED } state;
    int descriptor;
    struct stat file;
    bool durable, is_exiting, unmapped; /* unmapped: each line is written with a system call */
    char *window;
    /* Lines may go up to `usable`. What is reserved beyond that can be given back when the disk is full. */
    off_t window_start, length, usable, reserved, next_checkpoint;
    uint64_t next_review; /* by the bytes of blobs */
} trace;
char trace_file[PATH_MAX + 32];
uint64_t next_line = 1;

bool trace_is_open(void) { return trace.state == OPEN; }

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

/* A driver that leaks descriptors has used them all, and is about to fail. The trace's own is lent. */
int open_even_if_none_left(const char *path, int flags)
{
    int descriptor = open(path, flags | O_CLOEXEC, 0600);
    if (descriptor >= 0 || errno != EMFILE || !has_descriptor()) return descriptor;
    close(trace.descriptor);
    trace.descriptor = -1;
    return open(path, flags | O_CLOEXEC, 0600);
}

void close_again(int descriptor)
{
    close(descriptor);
    if (trace.descriptor < 0) trace_descriptor();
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

void sync_directory(const char *inside)
{
    static char path[sizeof trace_file + 32];
    if (!trace.durable) return;
    snprintf(path, sizeof path, "%.*s/", (int)(strrchr(inside, '/') - inside), inside);
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return;
    fsync(directory);
    close(directory);
}

static const char *copy_path(void)
{
    static char path[sizeof trace_file + sizeof COPY_SUFFIX];
    return strcat(strcpy(path, trace_file), COPY_SUFFIX);
}

bool open_trace(void)
{
    if (trace.state != UNOPENED) return trace.state == OPEN;
    const char *wanted = trace_path();
    if (!read_max_size()) {
        dprintf(STDERR_FILENO, CANNOT_RECORD "%s: CLMIN_MAX_SIZE must be a size such as 32M or 2G, and at least %dM\n",
                wanted, SMALLEST_MAX_SIZE >> 20);
        trace.state = STOPPED;
        return false;
    }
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
    choose_blob_directory(trace_file);
    unlink(copy_path());
    const char *durable = getenv("CLMIN_SYNC");
    trace.unmapped = trace.durable = durable && *durable && strcmp(durable, "0");
    trace.state = OPEN;
    sync_directory(wanted);
    put_header();
    store_line();
    add_checkpoint((struct place){next_line, trace.length});
    return trace.state == OPEN;
}

static void unmap_window(void)
{
    if (trace.window) munmap(trace.window, (size_t)(trace.usable - trace.window_start));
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

int write_fully(int descriptor, const char *bytes, size_t size, off_t offset)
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

static void give_back_reserve(off_t kept)
{
    unmap_window();
    trace.usable = trace.length;
    if (trace.length + kept < trace.reserved && !ftruncate(trace_descriptor(), trace.length + kept))
        trace.reserved = trace.length + kept;
}

/* Returns the copy's length, or as `copy_what_is_needed` does. */
static off_t replace_with_copy(const char *text, uint64_t room)
{
    int copy = open_even_if_none_left(copy_path(), O_RDWR | O_CREAT | O_TRUNC);
    if (copy < 0) return -errno;
    flock(copy, LOCK_EX | LOCK_NB);
    off_t length = copy_what_is_needed(text, (size_t)trace.length, copy, room);
    if (length > 0 && trace_is_open() && !rename(copy_path(), trace_file)) {
        if (has_descriptor()) close(trace.descriptor);
        fstat(copy, &trace.file);
        trace.descriptor = moved_high(copy);
        return length;
    }
    if (length > 0) length = -errno;
    close_again(copy);
    unlink(copy_path());
    return length;
}

/* For a file system that cannot be mapped. */
static void *read_into_memory(size_t size)
{
    char *text = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (text == MAP_FAILED || pread(trace_descriptor(), text, size, 0) == (ssize_t)size) return text;
    munmap(text, size);
    return MAP_FAILED;
}

/* At every moment the file is a whole trace: the rename is atomic, and blobs are deleted only after it. */
static bool trim(uint64_t most_room)
{
    size_t size = (size_t)trace.length;
    give_back_reserve(LAST_WORDS);
    review_bound((uint64_t)trace.reserved);
    uint64_t room = room_for_copy((uint64_t)trace.reserved);
    char *text = mmap(NULL, size, PROT_READ, MAP_SHARED, trace_descriptor(), 0);
    if (text == MAP_FAILED) text = read_into_memory(size);
    off_t length = text == MAP_FAILED ? -errno : replace_with_copy(text, room < most_room ? room : most_room);
    if (text != MAP_FAILED) munmap(text, size);
    if (length <= 0) {
        cut_short(length ? strerror((int)-length) : TOO_SMALL);
        return false;
    }
    trace.length = trace.usable = trace.reserved = trace.next_checkpoint = length;
    sync_directory(trace_file);
    delete_unmarked_blobs();
    trace.next_review = 0;
    return trace_is_open();
}

/* Whether what failed is worth another try. All that is sure to be free is what the trace can give back. */
bool recover_from(int error)
{
    off_t spare = trace.reserved - trace.length;
    if ((error != ENOSPC && error != EDQUOT) || !checkpoint_count) {
        cut_short(strerror(error));
        return false;
    }
    note_full_disk((uint64_t)trace.reserved);
    return trim((uint64_t)(spare - spare / 8));
}

static off_t share_of_bound(unsigned parts, off_t most)
{
    return bound() / parts < (uint64_t)most ? (off_t)(bound() / parts) : most;
}

bool make_room_for_blob(uint64_t size)
{
    if (!trace_is_open()) return false;
    if (blob_bytes >= trace.next_review) {
        review_bound((uint64_t)trace.reserved);
        trace.next_review = blob_bytes + (uint64_t)share_of_bound(REVIEWS, LARGEST_WINDOW);
    }
    return fits((uint64_t)trace.reserved, size) || (trim(NEVER) && fits((uint64_t)trace.reserved, size));
}

static void map_window(void)
{
    trace.window_start = trace.length - trace.length % getpagesize();
    size_t size = (size_t)(trace.usable - trace.window_start);
    void *window = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, trace_descriptor(), trace.window_start);
    /* Some file systems cannot be mapped. */
    trace.unmapped = window == MAP_FAILED;
    if (trace.unmapped) return;
    /* Both are only for speed: a write gets the pages in large pieces, and the advice spares a fault for each. */
    static char zeros[LARGEST_WINDOW];
    size_t fresh = (size_t)(trace.usable - trace.length);
    write_fully(trace.descriptor, zeros, fresh < sizeof zeros ? fresh : sizeof zeros, trace.length);
    madvise(window, size, POPULATE_WRITE);
    trace.window = window;
}

static off_t window_size(void)
{
    if (trace.is_exiting) return 0;
    if (trace.length >= LARGEST_WINDOW) return share_of_bound(WINDOWS, LARGEST_WINDOW);
    return share_of_bound(WINDOWS, trace.length < LARGEST_WINDOW / 16 ? FIRST_WINDOW : LARGEST_WINDOW / 16);
}

static void make_room_for_line(size_t size)
{
    unmap_window();
    for (int trims = 0; trace_is_open(); trims++) {
        review_bound((uint64_t)trace.reserved);
        off_t window = window_size(), usable = trace.length + (off_t)size + window;
        off_t end = trace.is_exiting ? usable : usable + window + LAST_WORDS;
        if (end < trace.reserved) end = trace.reserved;
        bool has_room = fits((uint64_t)end, 0);
        int error = has_room && end > trace.reserved
                        ? posix_fallocate(trace_descriptor(), trace.reserved, end - trace.reserved)
                        : 0;
        if (has_room && !error) {
            trace.usable = usable;
            trace.reserved = end;
            if (!trace.unmapped) map_window();
            return;
        }
        /* The second trim is for a disk that has filled up since the first. */
        if (trims == 2 || !checkpoint_count) cut_short(error ? strerror(error) : TOO_SMALL);
        else if (error) recover_from(error);
        else trim(NEVER);
    }
}

/* Closes the line, and empties it. */
struct place write_line(void)
{
    PUT("}\n");
    size_t size = line->length;
    line->length = 0;
    if (trace.length + (off_t)size > trace.usable) make_room_for_line(size);
    struct place place = {next_line, trace.length};
    if (!trace_is_open()) return place;
    /* A host's step can say what a wait has just brought about, so no cut may part it from that wait. */
    static const char OF_A_CALL[] = "{\"seq\":";
    if (trace.length >= trace.next_checkpoint && size >= sizeof OF_A_CALL &&
        !memcmp(line->data, OF_A_CALL, sizeof OF_A_CALL - 1)) {
        if (checkpoint_count) add_checkpoint(place);
        trace.next_checkpoint = trace.length + share_of_bound(CHECKPOINTS, LONGEST_STRETCH);
    }
    int error = 0;
    if (trace.window) memcpy(trace.window + (trace.length - trace.window_start), line->data, size);
    else if (trace_is_open()) error = write_fully(trace_descriptor(), line->data, size, trace.length);
    if (error) cut_short(strerror(error));
    else trace.length += (off_t)size;
    next_line++;
    return place;
}

/* At exit: gives back the reserved space. Exit handlers that run later are still recorded. */
void finish_trace(void)
{
    if (trace.state != OPEN) return;
    give_back_reserve(0);
    trace.is_exiting = trace.unmapped = true;
}

/* In a forked child, which gets a trace of its own if it uses OpenCL. */
void forget_trace(void)
{
    unmap_window();
    if (trace.state == OPEN && has_descriptor()) close(trace.descriptor);
    memset(&trace, 0, sizeof trace);
    forget_ledger();
    forget_blobs();
    forget_trims();
}
