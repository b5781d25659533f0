/* The two halves of recording a call, and the threads that make calls. */
#include "recorder.h"
#include "sites.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MAX_THREADS = 1024, MAX_LOSSY = 256, SHORTEST_PAUSE = 20 };

__thread struct thread self;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread int lock_depth __attribute__((tls_model("initial-exec")));
static struct decimal next_seq = {"1", 1};
static pthread_key_t thread_key;
/* A new thread takes the number of a finished one, so a thread per task stays a few threads in a replay. */
static struct {
    size_t stack;
    bool running;
} threads[MAX_THREADS + 1];
static unsigned thread_count, lossy_count;

/* Re-entrant, because a crash handler may fork or exit from a thread that is inside the recorder. */
void lock(void)
{
    if (!lock_depth++) pthread_mutex_lock(&mutex);
}

/* For callers that may hold any lock of the application's, or have interrupted the recorder. */
bool try_lock(void)
{
    if (lock_depth || pthread_mutex_trylock(&mutex)) return false;
    lock_depth++;
    return true;
}

void unlock(void)
{
    if (!--lock_depth) pthread_mutex_unlock(&mutex);
}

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
    next_seq = (struct decimal){"1", 1};
    thread_count = lossy_count = 0;
    self.known = false;
    self.callback = 0;
}

static size_t find_stack(void)
{
    pthread_attr_t attributes;
    void *low = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes)) return 0;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    self.stack_low = low;
    self.stack_high = self.stack_low + size;
    return size;
}

static void introduce_thread(void)
{
    static bool has_key;
    if (!has_key) has_key = !pthread_key_create(&thread_key, thread_finished);
    long id = syscall(SYS_gettid);
    size_t stack = find_stack();
    unsigned number = 0;
    if (id != getpid()) {
        number = 1;
        while (number <= thread_count && (threads[number].running || threads[number].stack != stack))
            number++;
        if (number > MAX_THREADS) mark_lossy("threads", "more than 1024 at once; the rest share a number");
        if (number > MAX_THREADS) number = MAX_THREADS;
        if (number > thread_count) thread_count = number;
        threads[number].stack = stack;
        threads[number].running = true;
        if (has_key) pthread_setspecific(thread_key, &self);
    }
    self.number = number;
    self.known = true;
    if (!number) return;
    PUT("{\"thread\":");
    put_unsigned(number);
    PUT(",\"stack\":");
    put_unsigned(stack);
    /* A thread first seen in a callback is the driver's. */
    put_text(self.callback ? ",\"driver_tid\":" : ",\"tid\":");
    put_unsigned((uint64_t)id);
    store_fact(mixed_key(0, number));
}

/* With the lock held. */
bool start_recording(void)
{
    if (!open_trace()) return false;
    if (!self.known) introduce_thread();
    return true;
}

void put_context(void)
{
    if (self.number) {
        PUT(",\"thread\":");
        put_unsigned(self.number);
    }
    struct name callback = {KIND_CALLBACK, self.callback};
    if (self.callback && is_in_trace(callback)) {
        PUT(",\"callback\":");
        put_name(callback, 0);
    }
}

/* The coarse clock costs a few nanoseconds. */
static int64_t milliseconds_since_last_line(void)
{
    static int64_t last;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &clock);
    int64_t before = last;
    last = (int64_t)clock.tv_sec * 1000 + clock.tv_nsec / 1000000;
    return before ? last - before : 0;
}

/* Each call has its number written twice, and counting in decimal is much cheaper than converting. */
static void advance_seq(void)
{
    size_t digit = next_seq.length;
    while (digit && next_seq.digits[digit - 1] == '9') next_seq.digits[--digit] = '0';
    if (digit) {
        next_seq.digits[digit - 1]++;
        return;
    }
    next_seq.digits[next_seq.length++] = '0';
    next_seq.digits[0] = '1';
}

static void begin_with_seq(const struct decimal *seq)
{
    PUT("{\"seq\":");
    size_t start = line->length;
    put_bytes(seq->digits, sizeof seq->digits); /* a constant size takes no function call */
    if (line->length > start) line->length = start + seq->length;
}

bool begin_call(struct call *call, const char *name, enum role role, void *real)
{
    if (self.depth || lock_depth) return false;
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
    unsigned site = find_site();
    call->seq = next_seq;
    advance_seq();
    call->pointers_before = pointers_written;
    begin_with_seq(&call->seq);
    PUT(",\"call\":\"");
    put_bytes(name, strlen(name));
    PUT("\"");
    put_context();
    put_site(site);
    int64_t pause = milliseconds_since_last_line();
    if (pause >= SHORTEST_PAUSE) {
        PUT(",\"pause\":");
        put_signed(pause);
    }
    PUT(",\"args\":{");
    return true;
}

void store_entry(struct call *call)
{
    if (call->role == ROLE_ENQUEUE) before_command(call);
    note_refused_data(call);
    PUT("}");
    store_call_entry(call);
    unlock();
    self.depth++;
    errno = call->saved_errno;
}

void begin_result(struct call *call)
{
    call->saved_errno = errno;
    note_first_return();
    lock();
    milliseconds_since_last_line();
    begin_with_seq(&call->seq);
}

void store_result(struct call *call, bool succeeded)
{
    if (succeeded && call->blocking && call->read_back) {
        PUT(",\"answer\":");
        put_hash(content_hash(call->read_back, readable_bytes(call->read_back, call->read_back_size)));
    }
    store_call_result(call, succeeded);
    if (call->may_block && !succeeded) end_short_loans();
    if (call->mapped && !succeeded) restore_map(call->mapped);
    if (call->new_region) settle_new_region(call, succeeded);
    if (succeeded && (call->waited || call->blocking)) after_wait(call);
    unlock();
    if (call->role == ROLE_QUERY) describe_new_objects(call->real);
    self.depth--;
    errno = call->saved_errno;
}

/* With the lock held. Says each thing once. */
void mark_lossy(const char *what, const char *why)
{
    static uint64_t said[MAX_LOSSY];
    uint64_t key = content_hash(what, strlen(what));
    for (size_t i = 0; i < lossy_count; i++)
        if (said[i] == key) return;
    if (lossy_count == MAX_LOSSY) return;
    said[lossy_count++] = key;
    begin_aside();
    PUT("{\"lossy\":");
    put_quoted(what, strlen(what));
    line->length -= line->length > 0;
    PUT(": ");
    put_text(why);
    PUT("\"");
    store_aside();
}
