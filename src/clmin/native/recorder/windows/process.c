/* The process and its threads. */
#include "win32.h"

#include <fenv.h>
#include <stdarg.h>
#include <stdio.h>

enum { MILLISECONDS_TO_EXIT = 1000, LONGEST_VALUE = 32768, SSE_MASKS_AT = 7 };

NTSYSAPI BOOLEAN NTAPI RtlDllShutdownInProgress(void);
static SRWLOCK mutex = SRWLOCK_INIT;
static DWORD main_thread, exiting_thread;
static int64_t closed_until;

/* An exit ends the other threads wherever they are, and DLLs go on making calls after that. So those threads
 * are kept from starting on a line; but not for ever, as the exit may need a lock that one of them holds. */
void keep_other_threads_out(void)
{
    STORE(closed_until, coarse_milliseconds() + MILLISECONDS_TO_EXIT);
    STORE(exiting_thread, GetCurrentThreadId());
}

static bool leaves_again(void)
{
    DWORD exiting = LOAD(exiting_thread);
    if (!exiting || exiting == GetCurrentThreadId() || coarse_milliseconds() > LOAD(closed_until))
        return false;
    release_mutex();
    return true;
}

void take_mutex(void)
{
    if (RtlDllShutdownInProgress()) return;
    for (AcquireSRWLockExclusive(&mutex); leaves_again(); AcquireSRWLockExclusive(&mutex))
        Sleep(MILLISECONDS_TO_EXIT);
}

bool try_mutex(void)
{
    return RtlDllShutdownInProgress() || (TryAcquireSRWLockExclusive(&mutex) && !leaves_again());
}

void release_mutex(void)
{
    if (!RtlDllShutdownInProgress()) ReleaseSRWLockExclusive(&mutex);
}

uint64_t thread_id(void) { return GetCurrentThreadId(); }

void note_main_thread(void) { main_thread = GetCurrentThreadId(); }

bool is_main_thread(void) { return GetCurrentThreadId() == main_thread; }

struct stack thread_stack(void)
{
    ULONG_PTR low, high;
    GetCurrentThreadStackLimits(&low, &high);
    return (struct stack){(char *)low, (char *)high};
}

void call_at_thread_end(void (*function)(void *))
{
    static DWORD key = FLS_OUT_OF_INDEXES;
    if (key == FLS_OUT_OF_INDEXES) key = FlsAlloc(function);
    FlsSetValue(key, &key);
}

uint64_t process_id(void) { return GetCurrentProcessId(); }

uint64_t nanoseconds_of(FILETIME time)
{
    const uint64_t before_1970 = 116444736000000000;
    return (((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) - before_1970) * 100;
}

uint64_t nanoseconds_of_calendar(void)
{
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return nanoseconds_of(now);
}

int64_t coarse_milliseconds(void) { return (int64_t)GetTickCount64(); }

/* Splits as the C runtime does. CommandLineToArgvW would load the shell's DLLs into the application. */
size_t read_command_line(char *words, size_t room)
{
    char *text = utf8_of(GetCommandLineW()), *to = text;
    for (const char *at = text; at && *(at += strspn(at, " \t")); *to++ = 0) {
        bool is_quoted = false;
        while (*at && (is_quoted || !strchr(" \t", *at))) {
            size_t slashes = strspn(at, "\\");
            if (at[slashes] != '"') {
                *to++ = *at++;
                continue;
            }
            to = (char *)memset(to, '\\', slashes / 2) + slashes / 2;
            at += slashes + 1;
            if (slashes % 2) *to++ = '"';
            else if (is_quoted && *at == '"') *to++ = *at++;
            else is_quoted = !is_quoted;
        }
        at += *at != 0;
    }
    size_t size = (size_t)(to - text) < room ? (size_t)(to - text) : room;
    if (size) memcpy(words, text, size);
    give_memory(text);
    return size;
}

/* The process's own. That of our C runtime is an old copy, in a code page. */
char **environment(void)
{
    wchar_t *block = GetEnvironmentStringsW();
    size_t count = 0;
    for (const wchar_t *at = block; at && *at; at += wcslen(at) + 1) count++;
    char **entries = take_memory((count + 1) * sizeof *entries), **to = entries;
    for (const wchar_t *at = block; to && at && *at; at += wcslen(at) + 1) *to++ = utf8_of(at);
    if (block) FreeEnvironmentStringsW(block);
    return entries;
}

const char *variable(const char *name)
{
    wchar_t *key = wide_of(name), *value = take_memory(LONGEST_VALUE * sizeof *value);
    char *text = key && value && GetEnvironmentVariableW(key, value, LONGEST_VALUE) ? utf8_of(value) : NULL;
    give_memory(key);
    give_memory(value);
    return text;
}

void set_variable(const char *name, const char *value)
{
    wchar_t *key = wide_of(name), *text = wide_of(value);
    if (key && text) SetEnvironmentVariableW(key, text);
    give_memory(key);
    give_memory(text);
}

void complain(const char *format, ...)
{
    char *text = take_memory(2 * LONGEST_PATH);
    if (!text) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, 2 * LONGEST_PATH, format, arguments);
    va_end(arguments);
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), text, (DWORD)strlen(text), &(DWORD){0}, NULL);
    give_memory(text);
}

/* No signal can be ignored for the whole process. */
const char *signal_name(size_t index) { return (void)index, NULL; }

bool is_signal_ignored(size_t index) { return (void)index, false; }

/* The program's header plays the part of this limit: it sizes the main thread's stack, and others' by
 * default. */
const char *limit_name(size_t index) { return index ? NULL : "stack"; }

uint64_t current_limit(size_t index)
{
    (void)index;
    return headers_of(GetModuleHandleW(NULL))->OptionalHeader.SizeOfStackReserve;
}

uint64_t largest_file(void) { return NO_LIMIT; }

int current_traps(void)
{
    static const int IN_ORDER_OF_MASKS[] = {FE_INVALID,   0,         FE_DIVBYZERO, FE_OVERFLOW,
                                            FE_UNDERFLOW, FE_INEXACT};
    unsigned unmasked = ~__builtin_ia32_stmxcsr() >> SSE_MASKS_AT;
    int traps = 0;
    for (size_t i = 0; i < ARRAYSIZE(IN_ORDER_OF_MASKS); i++)
        traps |= unmasked >> i & 1 ? IN_ORDER_OF_MASKS[i] : 0;
    return traps;
}
