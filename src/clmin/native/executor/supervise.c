/* Watches a process from outside: replays, repros and the recorded application alike.
 *
 * The report is lines of a key and values; replay/outcome.py reads it.
 */
#include "executor.h"

enum { MAX_OUTPUT = 256 << 20, OPENING_MS = 20000 };

struct watch {
    int64_t elapsed_ms, moved_ms, longest_ms, sampled_ms, spun_ms, longest_spin_ms;
    uint32_t calls_returned;
    bool was_building; /* and builds have their own limit */
};

static bool is_in_call(const struct progress *progress)
{
    for (uint32_t i = 0; progress && i < progress->thread_count && i < MAX_PROGRESS_THREADS; i++)
        if (progress->threads[i].call != NO_CALL) return true;
    return !progress || !progress->thread_count; /* a repro does not say */
}

/* A compiler may be slow. Time counts only while a kernel runs, or a call waits and nothing runs at all. */
static bool has_spun_too_long(const struct supervision *how, struct watch *watch)
{
    if (is_spinning(is_in_call(how->progress))) watch->spun_ms += watch->elapsed_ms - watch->sampled_ms;
    watch->sampled_ms = watch->elapsed_ms;
    return watch->spun_ms > how->limits.spin_ms;
}

/* Why the run must be stopped, or NULL. */
static const char *examine(const struct supervision *how, struct watch *watch)
{
    const struct limits *limits = &how->limits;
    /* The limits were learnt from runs that were ready in time. */
    if (how->progress && how->progress->is_opening && watch->elapsed_ms < OPENING_MS) {
        watch->moved_ms = watch->sampled_ms = watch->elapsed_ms;
        return NULL;
    }
    if (how->progress && how->progress->calls_returned != watch->calls_returned) {
        watch->calls_returned = how->progress->calls_returned;
        if (watch->elapsed_ms - watch->moved_ms > watch->longest_ms && !watch->was_building)
            watch->longest_ms = watch->elapsed_ms - watch->moved_ms;
        if (watch->spun_ms > watch->longest_spin_ms) watch->longest_spin_ms = watch->spun_ms;
        watch->moved_ms = watch->elapsed_ms;
        watch->spun_ms = 0;
    }
    watch->was_building = limits->build_ms && how->progress && how->progress->builds_in_flight;
    if (limits->spin_ms && how->is_traced && has_spun_too_long(how, watch)) return "stall";
    int64_t stalled_ms = watch->elapsed_ms - watch->moved_ms;
    bool may_build = watch->was_building && stalled_ms < limits->build_ms;
    if (limits->stall_ms && stalled_ms > limits->stall_ms && !may_build) return "stall";
    if (limits->total_ms && watch->elapsed_ms > limits->total_ms) return "timeout";
    if (how->output_bytes > MAX_OUTPUT) return "output";
    if (!how->is_run) return is_orphaned() ? "cancelled" : NULL;
    return find_excess(how, watch->elapsed_ms, !stalled_ms);
}

/* A run that is made ready has no limits yet, but would stand still if nobody answered its events. */
void supervise_until_request(struct supervision *how)
{
    while (is_going_on(how) && !wait_for_news(how)) {}
}

void stop_supervised(struct supervision *how, const char *why)
{
    how->stopped = why;
    kill_supervised(how);
}

void supervise(struct supervision *how)
{
    int64_t started = microseconds_now();
    struct watch watch = {0};
    while (is_going_on(how)) {
        const char *why = wait_for_news(how) ? "cancelled" : NULL;
        int64_t elapsed_ms = (microseconds_now() - started) / 1000;
        if (how->stopped) continue;
        if (!why && elapsed_ms - watch.elapsed_ms >= TICK_MS) {
            watch.elapsed_ms = elapsed_ms;
            why = examine(how, &watch);
        }
        if (why) stop_supervised(how, why);
    }
    finish_supervised(how);
    add_text(&how->report, "traced %d\nmicroseconds %lld\n", how->is_traced,
             (long long)(microseconds_now() - started));
    add_text(&how->report, "longest_ms %lld\nlongest_spin_ms %lld\n", (long long)watch.longest_ms,
             (long long)watch.longest_spin_ms);
    if (how->stopped && !strcmp(how->stopped, "stall"))
        add_text(&how->report, "stalled_ms %lld\n", (long long)(watch.elapsed_ms - watch.moved_ms));
    if (how->stopped) add_text(&how->report, "stopped %s\n", how->stopped);
}
