/* The trace's files, and those that are only read. */
#include "posix.h"
#include "../../api.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static const char TRACE_START[] = "{\"clmin\"";
enum { HIGH_DESCRIPTOR = 700 };
/* A write of 2 MiB gets a huge page, which a virtual machine has usually given back to its host. */
enum { PIECE = 512 << 10 };
enum { POPULATE_WRITE = 23 }; /* madvise, since Linux 5.14 */

static struct {
    const char *path;
    int descriptor, copy;
    struct stat file;
    bool is_durable;
} trace;
/* The range being written, or all of the trace while it is copied. */
static char *view;
static size_t view_size;

bool current_directory(char *path, size_t room) { return getcwd(path, room); }

bool is_absolute(const char *path) { return *path == '/'; }

char *with_slashes(char *path) { return path; }

const char *last_component(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* A pipe must not make the application wait. */
static int open_to_read(const char *path) { return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); }

bool examine_file(const char *path, struct file_facts *facts)
{
    struct stat file;
    int descriptor = open_to_read(path);
    if (descriptor < 0) return false;
    bool is_plain = !fstat(descriptor, &file) && S_ISREG(file.st_mode);
    if (is_plain) *facts = (struct file_facts){file.st_dev, file.st_ino, (uint64_t)file.st_size};
    close(descriptor);
    return is_plain;
}

ptrdiff_t read_file(const char *path, char *content, size_t room)
{
    int descriptor = open_to_read(path);
    if (descriptor < 0) return -1;
    ssize_t size = read(descriptor, content, room);
    close(descriptor);
    return size;
}

void remove_file(const char *path) { unlink(path); }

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
    if (!has_descriptor()) trace.descriptor = moved_high(open(trace.path, O_RDWR | O_CLOEXEC));
    return trace.descriptor;
}

/* A driver that leaks descriptors has used them all, and is about to fail. The trace's own is lent. */
static int open_even_if_none_left(const char *path, int flags)
{
    int descriptor = open(path, flags | O_CLOEXEC, 0600);
    if (descriptor >= 0 || errno != EMFILE || !has_descriptor()) return descriptor;
    close(trace.descriptor);
    trace.descriptor = -1;
    return open(path, flags | O_CLOEXEC, 0600);
}

static void close_again(int descriptor)
{
    close(descriptor);
    if (trace.descriptor < 0) trace_descriptor();
}

static void sync_directory(const char *inside)
{
    static char path[LONGEST_PATH + 64];
    if (!trace.is_durable) return;
    snprintf(path, sizeof path, "%.*s", (int)(last_component(inside) - inside), inside);
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return;
    fsync(directory);
    close(directory);
}

static const char *copy_path(void)
{
    static char path[LONGEST_PATH + 32 + sizeof COPY_SUFFIX];
    return strcat(strcpy(path, trace.path), COPY_SUFFIX);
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
    return trace.is_durable && fdatasync(descriptor) ? errno : 0;
}

int claim_trace(const char *path, const char *mark, bool is_durable)
{
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0) return errno;
    char start[128] = "";
    bool held = flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
    bool has_content = pread(descriptor, start, sizeof start - 1, 0);
    bool is_old_trace = !strncmp(start, TRACE_START, strlen(TRACE_START)) && !strstr(start, mark);
    if (held || (has_content && !is_old_trace) || ftruncate(descriptor, 0)) {
        close(descriptor);
        return EEXIST;
    }
    fstat(descriptor, &trace.file);
    trace.path = path;
    trace.descriptor = moved_high(descriptor);
    trace.is_durable = is_durable;
    unlink(copy_path());
    sync_directory(path);
    return 0;
}

static int descriptor_of(enum file file) { return file == THE_TRACE ? trace_descriptor() : trace.copy; }

int reserve_file(enum file file, int64_t offset, int64_t size)
{
    int error = posix_fallocate(descriptor_of(file), offset, size);
    /* ZFS cannot promise space. */
    if (error == EINVAL || error == EOPNOTSUPP)
        error = ftruncate(descriptor_of(file), offset + size) ? errno : 0;
    return error;
}

int write_file(enum file file, const char *bytes, size_t size, int64_t offset)
{
    return write_fully(descriptor_of(file), bytes, size, offset);
}

static bool map_view(int64_t offset, size_t size, int protection)
{
    void *pages = mmap(NULL, view_size = size, protection, MAP_SHARED, trace_descriptor(), offset);
    return (view = pages == MAP_FAILED ? NULL : pages);
}

char *map_trace(int64_t offset, size_t size)
{
    size_t misalignment = (size_t)(offset % getpagesize());
    if (!map_view(offset - (int64_t)misalignment, size + misalignment, PROT_READ | PROT_WRITE)) return NULL;
    /* Both are only for speed: a write gets the pages in large pieces, and the advice spares a fault for
     * each. */
    static char zeros[PIECE];
    for (int64_t at = offset, end = offset + (int64_t)size, next; at < end; at = next) {
        next = at - at % PIECE + PIECE;
        write_fully(trace.descriptor, zeros, (size_t)((next < end ? next : end) - at), at);
    }
    madvise(view, view_size, POPULATE_WRITE);
    return view + misalignment;
}

void unmap_trace(void)
{
    if (view) unmap_pages(view, view_size);
    view = NULL;
}

int truncate_trace(int64_t size) { return ftruncate(trace_descriptor(), size) ? errno : 0; }

/* One try only: a second, at the limit on a file's size, would raise SIGXFSZ. */
void end_trace(const char *last_words, size_t size, int64_t offset)
{
    bool is_written = pwrite(trace_descriptor(), last_words, size, offset) == (ssize_t)size;
    truncate_trace(offset + (is_written ? (int64_t)size : 0));
}

void abandon_trace(void)
{
    if (has_descriptor()) close(trace.descriptor);
}

/* Some file systems cannot be mapped. */
static bool view_whole_trace(size_t size)
{
    if (map_view(0, size, PROT_READ)) return true;
    return (view = map_pages(size)) && pread(trace_descriptor(), view, size, 0) == (ssize_t)size;
}

int begin_copy(size_t size, const char **text)
{
    trace.copy =
        view_whole_trace(size) ? open_even_if_none_left(copy_path(), O_RDWR | O_CREAT | O_TRUNC) : -1;
    if (trace.copy < 0) {
        int error = errno ? errno : EIO;
        unmap_trace();
        return error;
    }
    flock(trace.copy, LOCK_EX | LOCK_NB);
    *text = view;
    return 0;
}

int end_copy(bool replaces_trace)
{
    unmap_trace();
    int error = replaces_trace && rename(copy_path(), trace.path) ? errno : 0;
    if (error || !replaces_trace) {
        close_again(trace.copy);
        unlink(copy_path());
        return error;
    }
    abandon_trace();
    fstat(trace.copy, &trace.file);
    trace.descriptor = moved_high(trace.copy);
    sync_directory(trace.path);
    return 0;
}

int write_blob_file(const char *directory, const char *path, const void *data, size_t size, bool *was_there)
{
    int descriptor = open_even_if_none_left(path, O_WRONLY | O_CREAT);
    if (descriptor < 0 && errno == ENOENT && (!mkdir(directory, 0700) || errno == EEXIST)) {
        sync_directory(directory);
        descriptor = open_even_if_none_left(path, O_WRONLY | O_CREAT);
    }
    if (descriptor < 0) return errno;
    struct stat status;
    *was_there = !fstat(descriptor, &status) && status.st_size == (off_t)size;
    int error = *was_there ? 0 : write_fully(descriptor, data, size, 0);
    close_again(descriptor);
    if (error) unlink(path);
    sync_directory(path);
    return error;
}

bool is_disk_full(int error) { return error == ENOSPC || error == EDQUOT; }

bool find_free_space(uint64_t *bytes)
{
    struct statvfs disk;
    if (statvfs(trace.path, &disk) || !disk.f_blocks) return false;
    *bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    return true;
}
