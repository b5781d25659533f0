/* A server's handles, and how its runs come by them. */
#include "win32.h"

#define CHANNELS_VARIABLE "CLMIN_CHANNELS"

static file_t channels[CHANNEL_COUNT];
/* A debugger cannot wait for an event and a pipe at once, so a thread reads the start of each request. */
static struct {
    HANDLE input, has_come, is_wanted;
    uint32_t size;
    bool is_read, is_awaited;
} next;

file_t channel(enum channel which)
{
    char text[LONGEST_PATH], *at = text;
    if (!channels[0] && get_variable(CHANNELS_VARIABLE, text))
        for (size_t i = 0; i < CHANNEL_COUNT; i++) channels[i] = (file_t)strtoll(at, &at, 10);
    return channels[which];
}

static void read_sizes(void *unused)
{
    for ((void)unused;; SetEvent(next.has_come)) {
        WaitForSingleObject(next.is_wanted, INFINITE);
        next.is_read = read_all((file_t)next.input, &next.size, sizeof next.size);
    }
}

bool has_request(DWORD milliseconds)
{
    if (!next.is_awaited) next.is_awaited = SetEvent(next.is_wanted);
    return WaitForSingleObject(next.has_come, milliseconds) == WAIT_OBJECT_0;
}

bool read_request_size(uint32_t *size)
{
    has_request(INFINITE);
    next.is_awaited = !ResetEvent(next.has_come);
    *size = next.size;
    return next.is_read;
}

/* Else a run whose driver looks for a display would start the desktop's process, and take it along. */
static void keep_desktop_of_wine(void)
{
    if (!FUNCTION_OF(L"ntdll.dll", "wine_get_version")) return;
    HWND (*get_desktop)(void) = (void *)GetProcAddress(LoadLibraryW(L"user32.dll"), "GetDesktopWindow");
    if (get_desktop) get_desktop();
}

void become_server(const char *directory, file_t *requests, file_t *replies)
{
    static const DWORD streams[] = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        SetHandleInformation(GetStdHandle(streams[i]), HANDLE_FLAG_INHERIT, 0);
    *requests = (file_t)(next.input = GetStdHandle(STD_INPUT_HANDLE));
    *replies = (file_t)GetStdHandle(STD_OUTPUT_HANDLE);
    /* Runs inherit this: no box waits for a click when a DLL is missing. */
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    keep_desktop_of_wine();
    make_directories(WIDE_PATH(directory));
    struct buffer numbers = {0};
    add_text(&numbers, CHANNELS_VARIABLE "=");
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        if ((channels[i] = temporary_file(directory)) == NO_FILE)
            give_up("cannot write in %s: %s", directory, last_error());
        SetHandleInformation((HANDLE)channels[i], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
        add_text(&numbers, "%lld ", (long long)channels[i]);
    }
    add_bytes(&numbers, "", 1);
    apply_variables((char *[]){numbers.data, NULL});
    next.has_come = CreateEventW(NULL, true, false, NULL);
    next.is_wanted = CreateEventW(NULL, false, false, NULL);
    if (!start_thread(read_sizes, NULL, 0)) give_up("out of memory for a thread");
}

static void apply_variable(const char *entry)
{
    wchar_t *name = WIDE(entry), *value = wcschr(name, L'=');
    if (value) *value++ = 0;
    SetEnvironmentVariableW(name, value);
    if (!value || wcscmp(name, L"TMPDIR")) return;
    SetEnvironmentVariableW(L"TMP", with_backslashes(value));
    SetEnvironmentVariableW(L"TEMP", value);
}

void apply_variables(char *const *entries)
{
    while (*entries) apply_variable(*entries++);
}

void warm_up(bool is_primed)
{
    (void)is_primed;
    leave(EXIT_SETUP_FAILED, "Windows cannot copy a process");
}

void wait_for_release(void) { read_all((file_t)GetStdHandle(STD_INPUT_HANDLE), &(char){0}, 1); }
