/* The trace's files, and those that are only read. */
#include "win32.h"
#include "../../api.h"

#include <errno.h>

static const char TRACE_START[] = "{\"clmin\"";
enum { VIEW_ALIGNMENT = 64 << 10, LARGEST_WRITE = 1 << 30, MOST_ZEROS = 256 << 10 };
enum { QUOTA_EXCEEDED = 1295 }; /* which MinGW's headers lack */
enum { TRIES_TO_RENAME = 50, MILLISECONDS_BETWEEN_TRIES = 20 };
/* That nobody else may write a trace is what tells other recorders that it is in use. */
enum {
    READ_WRITE = GENERIC_READ | GENERIC_WRITE,
    WITH_READERS = FILE_SHARE_READ | FILE_SHARE_DELETE,
    WITH_ALL = WITH_READERS | FILE_SHARE_WRITE
};

static struct {
    const char *path;
    HANDLE files[THE_COPY + 1];
    bool is_durable;
} trace;
/* The range being written, or all of the trace while it is copied. */
static char *view;

static int last_error(void)
{
    switch (GetLastError()) {
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
    case QUOTA_EXCEEDED: return ENOSPC;
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: return ENOENT;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_WRITE_PROTECT: return EROFS;
    case ERROR_SHARING_VIOLATION: return EBUSY;
    case ERROR_NOT_ENOUGH_MEMORY: return ENOMEM;
    default: return EIO;
    }
}

static bool is_separator(char letter) { return letter == '/' || letter == '\\'; }

bool current_directory(char *path, size_t room)
{
    static wchar_t wide[LONGEST_PATH];
    return GetCurrentDirectoryW(LONGEST_PATH, wide) - 1 < LONGEST_PATH &&
           WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, (int)room, NULL, NULL) && with_slashes(path);
}

bool is_absolute(const char *path) { return is_separator(*path) || (*path && path[1] == ':'); }

const char *last_component(const char *path)
{
    const char *start = path + strlen(path);
    while (start > path && !is_separator(start[-1])) start--;
    return start;
}

/* In the form that has no limit of 260 letters. It lasts for this call and the next. */
static wchar_t *system_path(const char *path)
{
    enum { ROOM = 3 * LONGEST_PATH, BEFORE = 8 };
    static wchar_t rooms[2][BEFORE + ROOM];
    static int turn;
    wchar_t *wide = wide_of(path), *full = rooms[turn ^= 1] + BEFORE;
    DWORD length = wide ? GetFullPathNameW(wide, ROOM, full, NULL) : 0;
    give_memory(wide);
    if (!length || length >= ROOM) return wcscpy(full, L"");
    if (full[1] == L':') return memcpy(full - 4, L"\\\\?\\", 4 * sizeof *full);
    bool is_shared = full[2] != L'?' && full[2] != L'.';
    return is_shared ? memcpy(full - 6, L"\\\\?\\UNC", 7 * sizeof *full) : full;
}

/* Or NULL. */
static HANDLE open_path(const char *path, DWORD access, DWORD sharing, DWORD disposition)
{
    DWORD flags = trace.is_durable && access & GENERIC_WRITE ? FILE_FLAG_WRITE_THROUGH : 0;
    HANDLE file = CreateFileW(system_path(path), access, sharing, NULL, disposition, flags, NULL);
    return file == INVALID_HANDLE_VALUE ? NULL : file;
}

static bool describe_file(const char *path, BY_HANDLE_FILE_INFORMATION *facts)
{
    HANDLE file = open_path(path, GENERIC_READ, WITH_ALL, OPEN_EXISTING);
    if (!file) return false;
    bool is_plain = GetFileType(file) == FILE_TYPE_DISK && GetFileInformationByHandle(file, facts);
    CloseHandle(file);
    return is_plain;
}

bool examine_file(const char *path, struct file_facts *facts)
{
    BY_HANDLE_FILE_INFORMATION file;
    if (!describe_file(path, &file)) return false;
    *facts = (struct file_facts){file.dwVolumeSerialNumber,
                                 (uint64_t)file.nFileIndexHigh << 32 | file.nFileIndexLow,
                                 (uint64_t)file.nFileSizeHigh << 32 | file.nFileSizeLow};
    return true;
}

bool module_time(const struct loaded_module *module, uint64_t *nanoseconds)
{
    BY_HANDLE_FILE_INFORMATION file;
    if (!describe_file(module->name, &file)) return false;
    *nanoseconds = nanoseconds_of(file.ftLastWriteTime);
    return true;
}

ptrdiff_t read_file(const char *path, char *content, size_t room)
{
    HANDLE file = open_path(path, GENERIC_READ, WITH_ALL, OPEN_EXISTING);
    DWORD size;
    if (!file) return -1;
    bool is_read = ReadFile(file, content, (DWORD)room, &size, NULL);
    CloseHandle(file);
    return is_read ? (ptrdiff_t)size : -1;
}

void remove_file(const char *path) { DeleteFileW(system_path(path)); }

static const char *copy_path(void)
{
    static char path[LONGEST_PATH + 32 + sizeof COPY_SUFFIX];
    return strcat(strcpy(path, trace.path), COPY_SUFFIX);
}

static int write_fully(HANDLE file, const char *bytes, size_t size, int64_t offset)
{
    for (DWORD written; size; bytes += written, size -= written, offset += written) {
        OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
        if (!WriteFile(file, bytes, size < LARGEST_WRITE ? (DWORD)size : LARGEST_WRITE, &written, &place))
            return last_error();
        if (!written) return EIO;
    }
    return trace.is_durable && !FlushFileBuffers(file) ? last_error() : 0;
}

static int resize(HANDLE file, int64_t size)
{
    return SetFilePointerEx(file, (LARGE_INTEGER){.QuadPart = size}, NULL, FILE_BEGIN) && SetEndOfFile(file)
               ? 0
               : last_error();
}

int claim_trace(const char *path, const char *mark, bool is_durable)
{
    trace.is_durable = is_durable;
    HANDLE file = open_path(path, READ_WRITE, WITH_READERS, OPEN_ALWAYS);
    if (!file) return last_error() == EBUSY ? EEXIST : last_error();
    char start[128] = "";
    DWORD size;
    bool has_content = !ReadFile(file, start, sizeof start - 1, &size, NULL) || size;
    bool is_old_trace = !strncmp(start, TRACE_START, strlen(TRACE_START)) && !strstr(start, mark);
    if ((has_content && !is_old_trace) || resize(file, 0)) {
        CloseHandle(file);
        return EEXIST;
    }
    trace.path = path;
    trace.files[THE_TRACE] = file;
    remove_file(copy_path());
    return 0;
}

/* A larger size alone promises no space in a compressed folder, or on a share. The copy is never mapped. */
int reserve_file(enum file file, int64_t offset, int64_t size)
{
    static char zeros[MOST_ZEROS];
    int error = 0;
    for (int64_t done = 0; file == THE_TRACE && done < size && !error; done += MOST_ZEROS)
        error = write_file(file, zeros, (size_t)(size - done < MOST_ZEROS ? size - done : MOST_ZEROS),
                           offset + done);
    if (error) resize(trace.files[file], offset);
    return error;
}

int write_file(enum file file, const char *bytes, size_t size, int64_t offset)
{
    return write_fully(trace.files[file], bytes, size, offset);
}

/* The view alone keeps the mapping, so that the file can be shortened as soon as that has gone. */
static bool map_view(int64_t offset, size_t size, DWORD access)
{
    HANDLE mapping = CreateFileMappingW(trace.files[THE_TRACE], NULL, PAGE_READWRITE, 0, 0, NULL);
    if (!mapping) return false;
    view = MapViewOfFile(mapping, access, (DWORD)(offset >> 32), (DWORD)offset, size);
    CloseHandle(mapping);
    return view;
}

char *map_trace(int64_t offset, size_t size)
{
    size_t misalignment = (size_t)(offset % VIEW_ALIGNMENT);
    return map_view(offset - (int64_t)misalignment, size + misalignment, FILE_MAP_WRITE) ? view + misalignment
                                                                                         : NULL;
}

void unmap_trace(void)
{
    if (view) UnmapViewOfFile(view);
    view = NULL;
}

int truncate_trace(int64_t size) { return resize(trace.files[THE_TRACE], size); }

void end_trace(const char *last_words, size_t size, int64_t offset)
{
    truncate_trace(offset + (write_file(THE_TRACE, last_words, size, offset) ? 0 : (int64_t)size));
}

void abandon_trace(void) { CloseHandle(trace.files[THE_TRACE]); }

int begin_copy(size_t size, const char **text)
{
    if (!map_view(0, size, FILE_MAP_READ) ||
        !(trace.files[THE_COPY] = open_path(copy_path(), READ_WRITE, WITH_READERS, CREATE_ALWAYS))) {
        int error = last_error();
        unmap_trace();
        return error;
    }
    *text = view;
    return 0;
}

/* An open file cannot be replaced, and a virus scanner opens each that has just been closed. */
static int replace_trace(void)
{
    DWORD flags = MOVEFILE_REPLACE_EXISTING | (trace.is_durable ? MOVEFILE_WRITE_THROUGH : 0);
    for (int tries = 1; !MoveFileExW(system_path(copy_path()), system_path(trace.path), flags); tries++) {
        if (tries == TRIES_TO_RENAME) return last_error();
        Sleep(MILLISECONDS_BETWEEN_TRIES);
    }
    return 0;
}

int end_copy(bool replaces_trace)
{
    unmap_trace();
    int error = 0;
    if (replaces_trace) {
        abandon_trace();
        error = replace_trace();
        trace.files[THE_TRACE] =
            error ? open_path(trace.path, READ_WRITE, WITH_READERS, OPEN_EXISTING) : trace.files[THE_COPY];
        if (!error) return 0;
    }
    CloseHandle(trace.files[THE_COPY]);
    remove_file(copy_path());
    return error;
}

int write_blob_file(const char *directory, const char *path, const void *data, size_t size, bool *was_there)
{
    HANDLE file = open_path(path, READ_WRITE, WITH_ALL, OPEN_ALWAYS);
    if (!file && last_error() == ENOENT && CreateDirectoryW(system_path(directory), NULL))
        file = open_path(path, READ_WRITE, WITH_ALL, OPEN_ALWAYS);
    if (!file) return last_error();
    *was_there = GetFileSize(file, NULL) == size;
    int error = *was_there ? 0 : write_fully(file, data, size, 0);
    CloseHandle(file);
    if (error) remove_file(path);
    return error;
}

bool is_disk_full(int error) { return error == ENOSPC; }

bool find_free_space(uint64_t *bytes)
{
    wchar_t *directory = system_path(trace.path), *slash = wcsrchr(directory, L'\\');
    ULARGE_INTEGER available;
    if (slash) slash[1] = 0;
    if (!GetDiskFreeSpaceExW(directory, &available, NULL, NULL)) return false;
    *bytes = available.QuadPart;
    return true;
}
