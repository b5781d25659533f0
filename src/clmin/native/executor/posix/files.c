/* Memory and files. */
#include "posix.h"

#include <ftw.h>
#include <sys/mman.h>
#include <sys/stat.h>

#ifndef MAP_NORESERVE
#define MAP_NORESERVE 0
#endif

static int protection(bool is_open) { return is_open ? PROT_READ | PROT_WRITE : PROT_NONE; }

void *map_pages(size_t size, bool is_open)
{
    void *pages = mmap(NULL, size, protection(is_open), MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void unmap_pages(void *start, size_t size) { munmap(start, size); }

bool protect_pages(void *start, size_t size, bool is_open)
{
    return !mprotect(start, size, protection(is_open));
}

size_t page_size(void) { return (size_t)getpagesize(); }

file_t open_file(const char *path) { return open(path, O_RDONLY | O_CLOEXEC); }

file_t temporary_file(const char *directory)
{
    char path[LONGEST_PATH];
    snprintf(path, sizeof path, "%s/shared-XXXXXX", directory);
    int file = mkstemp(path);
    if (file >= 0) unlink(path);
    return file;
}

void close_file(file_t file) { close((int)file); }

static bool transfer(file_t file, char *bytes, size_t size, bool writing)
{
    while (size) {
        ssize_t done = writing ? write((int)file, bytes, size) : read((int)file, bytes, size);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) return false;
        bytes += done;
        size -= (size_t)done;
    }
    return true;
}

bool read_all(file_t file, void *bytes, size_t size) { return transfer(file, bytes, size, false); }

bool write_all(file_t file, const void *bytes, size_t size)
{
    return transfer(file, (char *)bytes, size, true);
}

size_t file_size(file_t file)
{
    struct stat status;
    return fstat((int)file, &status) ? 0 : (size_t)status.st_size;
}

bool seek_file(file_t file, size_t offset) { return lseek((int)file, (off_t)offset, SEEK_SET) >= 0; }

bool empty_file(file_t file) { return !file_size(file) || (!ftruncate((int)file, 0) && seek_file(file, 0)); }

void *map_file(file_t file, size_t size, bool is_shared)
{
    void *start = mmap(NULL, size, is_shared ? PROT_READ | PROT_WRITE : PROT_READ,
                       is_shared ? MAP_SHARED : MAP_PRIVATE, (int)file, 0);
    return start == MAP_FAILED ? NULL : start;
}

void unmap_file(void *start, size_t size) { munmap(start, size); }

void write_file(const char *path, const void *data, size_t size, bool is_program)
{
    char name[LONGEST_PATH + 100];
    if (snprintf(name, sizeof name, "%s.XXXXXX", path) >= (int)sizeof name) give_up("a path is too long");
    for (char *slash = name; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(name, 0700);
        *slash = '/';
    }
    int file = mkstemp(name);
    if (file < 0 || !write_all(file, data, size) || fchmod(file, is_program ? 0700 : 0600) || close(file) ||
        rename(name, path))
        give_up("cannot write %s: %s", path, last_error());
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type;
    if (place->level) remove(path);
    return 0;
}

void empty_directory(const char *path) { nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

bool print_to(file_t file) { return dup2((int)file, STDOUT_FILENO) >= 0; }

size_t as_plain_lines(char *text, size_t size)
{
    (void)text;
    return size;
}

const char *last_error(void) { return strerror(errno); }
