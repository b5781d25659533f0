#include "process.h"
#include "../../common/named.h"
#include "../base/self.h"
#include "../base/file.h"
#include "../base/tables.h"
#include "../store/blobs.h"
#include "../store/output.h"
#include "../store/lines.h"

#include <locale.h>
#include <stdlib.h>

static char recorded_locale[513];
static uint64_t recorded_limits[MAX_LIMITS];
static bool recorded_as_ignored[MAX_SIGNALS];
static int header_traps;
static bool forked_with_objects, exiting, compiles_at_launch;

static void put_separator(void)
{
    char last = line.length ? line.data[line.length - 1] : '[';
    if (last != '[' && last != '{') PUT(",");
}

static void put_command(void)
{
    static char words[4096];
    size_t size = read_command_line(words, sizeof words - 1);
    for (char *at = words; at < words + size; at += strlen(at) + 1) {
        put_separator();
        put_words(at);
    }
}

static void put_environment(void)
{
    for (char **entry = environment(); entry && *entry; entry++) {
        const char *value = strchr(*entry, '='), *const *prefix = RECORDED_PREFIXES;
        while (*prefix && strncmp(*entry, *prefix, strlen(*prefix))) prefix++;
        if (!*prefix || !value) continue;
        put_separator();
        put_quoted(*entry, (size_t)(value - *entry));
        PUT(":");
        put_words(value + 1);
    }
}

static void put_ignored_signals(void)
{
    for (size_t i = 0; signal_name(i); i++) {
        if (!(recorded_as_ignored[i] = is_signal_ignored(i))) continue;
        put_separator();
        put_words(signal_name(i));
    }
}

static void put_limits(void)
{
    for (size_t i = 0; limit_name(i); i++) {
        if ((recorded_limits[i] = current_limit(i)) == NO_LIMIT) continue;
        put_separator();
        put_words(limit_name(i));
        PUT(":");
        put_unsigned(recorded_limits[i]);
    }
}

static const char *current_locale(void)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.@=;-";
    const char *name = setlocale(LC_ALL, NULL);
    return name && strlen(name) < sizeof recorded_locale && !name[strspn(name, plain)] ? name : "C";
}

static void put_locale(void) { put_text(strcpy(recorded_locale, current_locale())); }

static void put_traps(int traps)
{
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(FP_TRAPS); i++) {
        if (!(traps & FP_TRAPS[i].number)) continue;
        put_text(separator);
        put_text(FP_TRAPS[i].name);
        separator = ",";
    }
}

RARE void store_header(void)
{
    PUT("{\"clmin\":1,\"run\":");
    put_words(session_id());
    PUT(",\"pid\":");
    put_unsigned(process_id());
    PUT(",\"pointer_width\":");
    put_unsigned(8 * sizeof(void *));
    PUT(",\"blobs\":");
    put_words(blob_directory_name());
    PUT(",\"command\":[");
    put_command();
    PUT("],\"env\":{");
    put_environment();
    PUT("},\"ignored_signals\":[");
    put_ignored_signals();
    PUT("],\"limits\":{");
    put_limits();
    PUT("},\"locale\":\"");
    put_locale();
    PUT("\",\"fp_traps\":\"");
    put_traps(header_traps = current_traps());
    self.traps_changed = 0;
    PUT("\"");
    store_line();
    if (forked_with_objects) {
        PUT("{\"lossy\":\"fork: objects made before it are in the parent's trace\"");
        store_line();
    }
    end_header();
}

/* The caller writes the value, which needs no escapes. */
static uint64_t begin_setting(const char *what, const char *name)
{
    begin_aside();
    PUT("{\"call\":\"host.set\"");
    put_context();
    PUT(",\"args\":{\"what\":");
    put_words(what);
    PUT(",\"name\":");
    put_words(name);
    PUT(",\"value\":\"");
    return mixed_key(mixed_key(text_hash(what), self.number), text_hash(name));
}

static void store_setting(uint64_t key)
{
    PUT("\"}");
    store_fact(key);
    end_aside();
}

static void note_changed_traps(void)
{
    int traps = current_traps();
    if ((traps ^ header_traps) == self.traps_changed) return;
    self.traps_changed = traps ^ header_traps;
    uint64_t key = begin_setting("fp_traps", "");
    put_traps(traps);
    store_setting(key);
}

/* This takes system calls, so it is done only where a driver starts threads or runs its compiler. */
void note_changed_state(void)
{
    compiles_at_launch = true;
    note_changed_traps();
    if (strcmp(recorded_locale, current_locale())) {
        uint64_t key = begin_setting("locale", "");
        put_locale();
        store_setting(key);
    }
    for (size_t i = 0; signal_name(i); i++) {
        if (recorded_as_ignored[i] || !(recorded_as_ignored[i] = is_signal_ignored(i))) continue;
        uint64_t key = begin_setting("ignore_signal", signal_name(i));
        store_setting(key);
    }
    for (size_t i = 0; limit_name(i); i++) {
        uint64_t limit = current_limit(i);
        if (limit == NO_LIMIT || limit == recorded_limits[i]) continue;
        uint64_t key = begin_setting("limit", limit_name(i));
        put_unsigned(recorded_limits[i] = limit);
        store_setting(key);
    }
}

/* Some drivers finish compiling a kernel when it is first launched. */
void note_launch(void)
{
    if (compiles_at_launch) note_changed_state();
    else note_changed_traps();
    compiles_at_launch = false;
}

void mark_event(const char *name)
{
    lock();
    if (trace_is_open()) {
        PUT("{\"call\":");
        put_words(name);
        store_fact(mixed_key(0, text_hash(name)));
    }
    unlock();
}

void mark_exit(void)
{
    if (!exiting) mark_event("host.exit");
    exiting = true;
}

static void mark_teardown(void)
{
    mark_exit();
    mark_event("host.teardown");
}

/* Exit handlers run last-in first-out: whatever runs after this one finds the driver's own already run. */
void note_first_return(void)
{
    static bool registered;
    if (!LOAD_RELAXED(registered) && !__atomic_exchange_n(&registered, true, __ATOMIC_RELAXED))
        atexit(mark_teardown);
}

/* In the child, before it forgets the trace. */
void note_fork(void) { forked_with_objects |= trace_is_open(); }
