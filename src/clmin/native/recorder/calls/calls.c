#include "calls.h"
#include "../base/self.h"
#include "../base/file.h"
#include "../base/text.h"
#include "../store/output.h"
#include "../model/loans.h"
#include "../model/data.h"
#include "../model/process.h"
#include "../model/host.h"
#include "../model/lifetimes.h"
#include "sites.h"
#include "describe.h"

#include <errno.h>

enum { MAX_THREADS = 1024, SHORTEST_PAUSE = 20 };

static struct short_text next_seq = {"1", 1};
/* A new thread takes the number of a finished one, so a thread per task stays a few threads in a replay. */
static struct {
    size_t stack;
    bool running;
} threads[MAX_THREADS + 1];
static unsigned thread_count;

static void thread_finished(void *unused)
{
    (void)unused;
    lock();
    threads[self.number].running = self.known = false;
    unlock();
}

void forget_calls(void)
{
    memset(threads, 0, (thread_count + 1) * sizeof *threads);
    next_seq = (struct short_text){"1", 1};
    thread_count = 0;
    self.known = false;
    self.callback = 0;
}

RARE static void introduce_thread(void)
{
    self.stack = thread_stack();
    size_t stack = (size_t)(self.stack.high - self.stack.low);
    unsigned number = 0;
    if (!is_main_thread()) {
        number = 1;
        while (number <= thread_count && (threads[number].running || threads[number].stack != stack))
            number++;
        if (number > MAX_THREADS) mark_lossy("threads", "more than 1024 at once; the rest share a number");
        if (number > MAX_THREADS) number = MAX_THREADS;
        if (number > thread_count) thread_count = number;
        threads[number].stack = stack;
        threads[number].running = true;
        call_at_thread_end(thread_finished);
    }
    self.number = number;
    self.known = true;
    if (thread_id() == process_id()) return; /* the header has that */
    PUT("{\"thread\":");
    put_unsigned(number);
    PUT(",\"stack\":");
    put_unsigned(stack);
    /* A thread first seen in a callback is the driver's. */
    put_text(self.callback ? ",\"driver_tid\":" : ",\"tid\":");
    put_unsigned(thread_id());
    store_fact(mixed_key(0, number));
}

/* With the lock held. */
bool start_recording(void)
{
    if (!trace_is_open() && open_trace()) store_header();
    if (!trace_is_open()) return false;
    if (!self.known) introduce_thread();
    return true;
}

static int64_t milliseconds_since_last_line(void)
{
    static int64_t last;
    int64_t before = last;
    last = coarse_milliseconds();
    return before ? last - before : 0;
}

/* Each call has its number written twice, and counting in decimal is much cheaper than converting. */
static void advance_seq(void)
{
    size_t digit = next_seq.length;
    while (digit && next_seq.bytes[digit - 1] == '9') next_seq.bytes[--digit] = '0';
    if (digit) {
        next_seq.bytes[digit - 1]++;
        return;
    }
    next_seq.bytes[next_seq.length++] = '0';
    next_seq.bytes[0] = '1';
}

static void begin_with_seq(const struct short_text *seq)
{
    PUT("{\"seq\":");
    put_short(seq);
}

/* If it returns true, the caller writes the function's name, and goes on with `begin_arguments`. */
FLAT bool begin_call(struct call *call, enum role role, void *real)
{
    if (self.depth || self.lock_depth) return false;
    /* The compiler's own way to clear this much takes several times as long as the library's. */
    static void *(*volatile const clear)(void *, int, size_t) = memset;
    clear(call, 0, sizeof *call);
    call->role = role;
    call->real = real;
    call->saved_errno = errno;
    lock();
    if (!start_recording()) {
        unlock();
        errno = call->saved_errno;
        return false;
    }
    call->site = find_site();
    call->seq = next_seq;
    advance_seq();
    call->pointers_before = pointers_written;
    begin_with_seq(&call->seq);
    return true;
}

FLAT void begin_arguments(const struct call *call)
{
    put_context();
    put_site(call->site);
    int64_t pause = milliseconds_since_last_line();
    if (pause >= SHORTEST_PAUSE) {
        PUT(",\"pause\":");
        put_signed(pause);
    }
    PUT(",\"args\":{");
}

FLAT void store_entry(struct call *call)
{
    if (call->role == ROLE_ENQUEUE) before_command(call);
    note_refused_data(call);
    PUT("}");
    store_call_entry(&call->effects);
    unlock();
    self.depth++;
    errno = call->saved_errno;
}

FLAT void begin_result(struct call *call)
{
    call->saved_errno = errno;
    note_first_return();
    lock();
    milliseconds_since_last_line();
    begin_with_seq(&call->seq);
}

FLAT void store_result(struct call *call, bool succeeded)
{
    if (succeeded && call->blocking && call->read_back) {
        PUT(",\"answer\":");
        put_hash(content_hash(call->read_back, readable_bytes(call->read_back, call->read_back_size)));
    }
    store_call_result(&call->effects, call->role, succeeded);
    if (call->may_block && !succeeded) end_short_loans();
    if (call->mapped && !succeeded) restore_map(call->mapped);
    if (call->new_region) settle_new_region(call, succeeded);
    if (succeeded && (call->waited || call->blocking)) after_wait(call);
    unlock();
    if (call->role == ROLE_QUERY) describe_new_objects(call->real);
    self.depth--;
    errno = call->saved_errno;
}

/* No OpenCL function takes floating-point values or this many words, so any can be forwarded blind. */
word call_unrecorded(const char *name, void *real, ANY_PARAMETERS)
{
    word (*forward)(ANY_PARAMETERS) = (word (*)(ANY_PARAMETERS))real;
    struct call call;
    if (!real) return (word)CL_INVALID_OPERATION;
    if (!begin_call(&call, ROLE_HOST, real)) return forward(ANY_ARGUMENTS);
    PUT(",\"call\":\"host.unrecorded\"");
    begin_arguments(&call);
    mark_lossy(name, "called, but not recorded");
    PUT("\"function\":");
    put_words(name);
    store_entry(&call);
    word result = forward(ANY_ARGUMENTS);
    begin_result(&call);
    note_foreign((void *)result);
    store_result(&call, false);
    return result;
}
