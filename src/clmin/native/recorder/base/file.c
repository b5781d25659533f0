#include "file.h"
#include "../../api.h"
#include "../system.h"

#include <errno.h>
#include <stdio.h>

enum { LOOK_AHEAD = 1024 };

struct trace trace;
static char session[48], wanted[LONGEST_PATH];

/* Children inherit both values, so they neither overwrite this trace nor lose it by changing directory. */
void choose_output(void)
{
    if (*wanted) return;
    const char *inherited = variable("CLMIN_SESSION"), *given = variable("CLMIN_TRACE");
    unsigned long long now = nanoseconds_of_calendar();
    if (inherited && *inherited) snprintf(session, sizeof session, "%s", inherited);
    else
        snprintf(session, sizeof session, "%llx-%llx-%x", now / 1000000000, now % 1000000000,
                 (unsigned)process_id());
    if (!given || !*given) given = "trace.jsonl";
    if (!is_absolute(given) && !current_directory(wanted, sizeof wanted / 2)) strcpy(wanted, ".");
    snprintf(wanted + strlen(wanted), sizeof wanted / 2, "%s%s", is_absolute(given) ? "" : "/", given);
    set_variable("CLMIN_SESSION", session);
    set_variable("CLMIN_TRACE", wanted);
}

const char *session_id(void) { return session; }

void refuse_to_record(const char *cause)
{
    complain(CANNOT_RECORD "%s: %s\n", wanted, cause);
    trace.state = STOPPED;
}

/* Returns its path, or NULL. A file that another process of this same run wrote is left alone. */
const char *open_file(void)
{
    static char path[sizeof wanted + 32];
    const char *sync = variable("CLMIN_SYNC");
    bool is_durable = sync && *sync && strcmp(sync, "0");
    size_t stem = strlen(wanted);
    if (stem > 6 && !strcmp(wanted + stem - 6, ".jsonl")) stem -= 6;
    int error = claim_trace(strcpy(path, wanted), session, is_durable);
    /* The count tells apart the programs that one process runs through exec. */
    for (int count = 1; error == EEXIST && count < 1000; count++) {
        snprintf(path, sizeof path, "%.*s.%d-%d%s", (int)stem, wanted, (int)process_id(), count,
                 wanted + stem);
        error = claim_trace(path, session, is_durable);
    }
    if (error) refuse_to_record(strerror(error));
    else trace = (struct trace){.state = OPEN, .unmapped = is_durable};
    return error ? NULL : path;
}

void unmap_window(void)
{
    if (trace.window) unmap_trace();
    trace.window = NULL;
}

RARE void cut_short(const char *cause)
{
    if (!trace_is_open()) return;
    if (!trace.length) refuse_to_record(cause);
    trace.state = STOPPED;
    unmap_window();
    char words[LAST_WORDS];
    /* The zero byte tells the reader that whatever precedes it on the line was cut off. */
    int size = snprintf(words, sizeof words, "%c{\"lossy\":\"cut short: %.100s\"}\n", 0, cause);
    end_trace(words, (size_t)size, trace.length);
}

/* After `unmap_window`. Returns an error code. */
int reserve(int64_t usable, int64_t end)
{
    int error = end > trace.reserved ? reserve_file(THE_TRACE, trace.reserved, end - trace.reserved) : 0;
    if (error) return error;
    trace.usable = usable;
    trace.reserved = end;
    if (!trace.unmapped) trace.window = map_trace(trace.length, (size_t)(usable - trace.length));
    /* Some file systems cannot be mapped. */
    trace.unmapped = !trace.window;
    return 0;
}

/* They must fit in what is usable. */
void append(const char *bytes, size_t size)
{
    char *to = trace.window;
    int error = to || !trace_is_open() ? 0 : write_file(THE_TRACE, bytes, size, trace.length);
    if (error) cut_short(strerror(error));
    trace.length += (int64_t)size;
    if (!to) return;
    trace.window += size;
    memcpy(to, bytes, size);
    __builtin_prefetch(to + LOOK_AHEAD, 1); /* or the lock's next use would wait for memory */
}

void give_back_reserve(int64_t kept)
{
    unmap_window();
    trace.usable = trace.length;
    if (trace.length + kept < trace.reserved && !truncate_trace(trace.length + kept))
        trace.reserved = trace.length + kept;
}

void note_replaced_file(int64_t length) { trace.length = trace.usable = trace.reserved = length; }

/* At exit: gives back the reserved space. Exit handlers that run later are still recorded. */
void finish_file(void)
{
    if (!trace_is_open()) return;
    give_back_reserve(0);
    trace.is_exiting = trace.unmapped = true;
}

void forget_file(void)
{
    unmap_window();
    if (trace_is_open()) abandon_trace();
    trace = (struct trace){0};
}
