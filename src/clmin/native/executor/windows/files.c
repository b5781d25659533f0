/* Memory, texts and files. */
#include "win32.h"

#include <fcntl.h>
#include <io.h>

enum { LARGEST_TRANSFER = 16 << 20, SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

void *map_pages(size_t size, bool is_open)
{
    return VirtualAlloc(NULL, size, MEM_RESERVE | (is_open ? MEM_COMMIT : 0), PAGE_READWRITE);
}

void unmap_pages(void *start, size_t size)
{
    (void)size;
    VirtualFree(start, 0, MEM_RELEASE);
}

bool protect_pages(void *start, size_t size, bool is_open)
{
    if (is_open) return VirtualAlloc(start, size, MEM_COMMIT, PAGE_READWRITE);
    return VirtualProtect(start, size, PAGE_NOACCESS, &(DWORD){0});
}

size_t page_size(void) { return 4096; }

wchar_t *widen(const char *text, wchar_t *room)
{
    MultiByteToWideChar(CP_UTF8, 0, text, -1, room, (int)strlen(text) + 1);
    return room;
}

wchar_t *with_backslashes(wchar_t *path)
{
    for (wchar_t *at = path; (at = wcschr(at, L'/'));) *at = L'\\';
    return path;
}

char *narrow(const wchar_t *text, char *room)
{
    WideCharToMultiByte(CP_UTF8, 0, text, -1, room, 3 * (int)wcslen(text) + 1, NULL, NULL);
    return room;
}

file_t open_file(const char *path)
{
    return (file_t)CreateFileW(WIDE_PATH(path), GENERIC_READ, SHARE_ALL, NULL, OPEN_EXISTING, 0, NULL);
}

static void make_unique(char name[LONGEST_PATH], const char *start)
{
    static LONG made;
    snprintf(name, LONGEST_PATH, "%.4000s.%lu-%ld", start, GetCurrentProcessId(),
             InterlockedIncrement(&made));
}

/* As it is not shared, emptying its directory leaves it alone. */
file_t temporary_file(const char *directory)
{
    char start[LONGEST_PATH], name[LONGEST_PATH];
    snprintf(start, sizeof start, "%s/shared", directory);
    make_unique(name, start);
    return (file_t)CreateFileW(WIDE_PATH(name), GENERIC_READ | GENERIC_WRITE, 0, NULL, CREATE_ALWAYS,
                               FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE, NULL);
}

void close_file(file_t file) { CloseHandle((HANDLE)file); }

static bool transfer(file_t file, char *bytes, size_t size, bool writing)
{
    for (DWORD done; size; bytes += done, size -= done) {
        DWORD most = size < LARGEST_TRANSFER ? (DWORD)size : LARGEST_TRANSFER;
        BOOL is_done = writing ? WriteFile((HANDLE)file, bytes, most, &done, NULL)
                               : ReadFile((HANDLE)file, bytes, most, &done, NULL);
        if (!is_done || !done) return false;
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
    LARGE_INTEGER size;
    return GetFileSizeEx((HANDLE)file, &size) ? (size_t)size.QuadPart : 0;
}

bool seek_file(file_t file, size_t offset)
{
    return SetFilePointerEx((HANDLE)file, (LARGE_INTEGER){.QuadPart = (LONGLONG)offset}, NULL, FILE_BEGIN);
}

bool empty_file(file_t file) { return seek_file(file, 0) && SetEndOfFile((HANDLE)file); }

/* A shared mapping lengthens the file to its own size. */
void *map_file(file_t file, size_t size, bool is_shared)
{
    HANDLE mapping = CreateFileMappingW((HANDLE)file, NULL, is_shared ? PAGE_READWRITE : PAGE_READONLY,
                                        (DWORD)(size >> 32), (DWORD)size, NULL);
    if (!mapping) return NULL;
    void *start = MapViewOfFile(mapping, is_shared ? FILE_MAP_WRITE : FILE_MAP_READ, 0, 0, size);
    CloseHandle(mapping);
    return start;
}

void unmap_file(void *start, size_t size)
{
    (void)size;
    UnmapViewOfFile(start);
}

void make_directories(wchar_t *path)
{
    wchar_t *slash = wcsrchr(path, L'\\');
    if (CreateDirectoryW(path, NULL) || GetLastError() != ERROR_PATH_NOT_FOUND || !slash) return;
    *slash = 0, make_directories(path), *slash = L'\\';
    CreateDirectoryW(path, NULL);
}

void write_file(const char *path, const void *data, size_t size, bool is_program)
{
    (void)is_program;
    char unique[LONGEST_PATH];
    make_unique(unique, path);
    wchar_t *name = WIDE_PATH(unique), *slash = wcsrchr(name, L'\\');
    if (slash) *slash = 0, make_directories(name), *slash = L'\\';
    HANDLE file = CreateFileW(name, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
    if (file == INVALID_HANDLE_VALUE || !write_all((file_t)file, data, size) || !CloseHandle(file) ||
        !MoveFileExW(name, WIDE_PATH(path), MOVEFILE_REPLACE_EXISTING))
        give_up("cannot write %s: %s", path, last_error());
}

/* `path` has room for what lies below it. A link is removed, and never followed. */
static void remove_contents(wchar_t *path, size_t length)
{
    WIN32_FIND_DATAW entry;
    wcscpy(path + length, L"\\*");
    HANDLE search = FindFirstFileW(path, &entry);
    for (bool found = search != INVALID_HANDLE_VALUE; found; found = FindNextFileW(search, &entry)) {
        size_t longer = length + 1 + wcslen(entry.cFileName);
        if (!wcscmp(entry.cFileName, L".") || !wcscmp(entry.cFileName, L"..") || longer + 3 > LONGEST_PATH)
            continue;
        wcscpy(path + length + 1, entry.cFileName);
        DWORD kind = entry.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT);
        if (kind == FILE_ATTRIBUTE_DIRECTORY) remove_contents(path, longer);
        if (entry.dwFileAttributes & FILE_ATTRIBUTE_READONLY) SetFileAttributesW(path, FILE_ATTRIBUTE_NORMAL);
        (kind & FILE_ATTRIBUTE_DIRECTORY ? RemoveDirectoryW : DeleteFileW)(path);
    }
    if (search != INVALID_HANDLE_VALUE) FindClose(search);
    path[length] = 0;
}

void empty_directory(const char *path)
{
    wchar_t room[LONGEST_PATH];
    if (strlen(path) + 3 <= LONGEST_PATH) remove_contents(room, wcslen(with_backslashes(widen(path, room))));
}

/* A driver's own C runtime takes the standard handle when it is loaded, which is later. */
bool print_to(file_t file)
{
    int descriptor = _open_osfhandle(file, _O_WRONLY);
    return descriptor >= 0 && !_dup2(descriptor, _fileno(stdout)) &&
           SetStdHandle(STD_OUTPUT_HANDLE, (HANDLE)_get_osfhandle(_fileno(stdout)));
}

size_t as_plain_lines(char *text, size_t size)
{
    size_t kept = 0;
    for (size_t i = 0; i < size; i++)
        if (text[i] != '\r' || i + 1 == size || text[i + 1] != '\n') text[kept++] = text[i];
    return kept;
}

const char *last_error(void)
{
    static char text[768];
    DWORD error = GetLastError();
    /* failure/classify.py knows a full disk by these words, whatever the user's language. */
    if (error == ERROR_DISK_FULL || error == ERROR_HANDLE_DISK_FULL) return "No space left on device";
    wchar_t words[sizeof text / 3];
    DWORD how = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    DWORD length = FormatMessageW(how, NULL, error, 0, words, COUNT_OF(words), NULL);
    while (length && wcschr(L" .", words[length - 1])) words[--length] = 0;
    if (length) return narrow(words, text);
    snprintf(text, sizeof text, "error %lu", error);
    return text;
}
