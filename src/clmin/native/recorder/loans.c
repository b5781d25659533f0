/* Notices when the application takes away host memory that it has lent to the driver. */
#include "recorder.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Sanitizers free memory before their own runtime is ready. */
#define UNSANITIZED __attribute__((no_sanitize("thread", "address")))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)

enum { MAX_SHORT_LOANS = 64, FILTER_SIZE = 1 << 14, GRANULE = 128 };
enum { SHORT_TERM = 1, LONG_TERM = 2 };

/* Memory that is in use for certain only until the next wait of any kind. The name is that of a host
 * block, or for a transfer that of its queue. */
static struct loan {
    struct name name;
    const char *start;
    size_t size;
} short_loans[MAX_SHORT_LOANS];
static size_t short_loan_count;

/* Spares nearly every free() the lock: says whether lent memory may begin at or just after an address. */
static unsigned char filter[FILTER_SIZE];
static bool has_lent;
static size_t (*usable_size)(void *);

UNSANITIZED static unsigned char *filter_entry(uintptr_t address)
{
    return &filter[address / GRANULE % FILTER_SIZE];
}

/* The application may have aligned the pointer itself, or put a header before the data. */
static void set_filter(const void *start, unsigned char term, bool is_lent)
{
    for (uintptr_t before = 0; before <= GRANULE; before += GRANULE) {
        unsigned char *entry = filter_entry((uintptr_t)start - before);
        STORE(*entry, is_lent ? *entry | term : *entry & ~term);
    }
    STORE(has_lent, true);
}

void watch_for_free(const void *start) { set_filter(start, LONG_TERM, true); }

static void end_loan(const struct loan *loan)
{
    set_filter(loan->start, SHORT_TERM, false);
    if (loan->name.kind == KIND_HOST) forget_name(loan->name);
}

void lend_until_wait(struct name name, const void *start, size_t size)
{
    struct loan *loan = &short_loans[short_loan_count % MAX_SHORT_LOANS];
    if (short_loan_count++ >= MAX_SHORT_LOANS) end_loan(loan);
    *loan = (struct loan){name, start, size};
    set_filter(start, SHORT_TERM, true);
}

void end_short_loans(void)
{
    for (size_t i = 0; i < short_loan_count && i < MAX_SHORT_LOANS; i++) end_loan(&short_loans[i]);
    short_loan_count = 0;
}

void store_loss(struct name name)
{
    bool is_transfer = name.kind == KIND_QUEUE;
    begin_aside();
    put_text(is_transfer ? "{\"call\":\"host.free_in_transfer\"" : "{\"call\":\"host.free\"");
    put_context();
    put_text(is_transfer ? ",\"args\":{\"command_queue\":" : ",\"args\":{\"memory\":");
    put_name(name, 0);
    PUT("}");
    store_step(is_transfer ? LASTS_NOT : LASTS_AS_STATE, name, 0);
    end_aside();
}

/* Protection can be lifted again, so it matters only to memory that is in use now. */
static void note_loss(const char *start, size_t size, bool is_protected)
{
    if (self.depth || !size || !try_lock()) return;
    int saved_errno = errno;
    if (trace_is_open()) {
        for (size_t i = 0; i < short_loan_count && i < MAX_SHORT_LOANS; i++) {
            struct loan *loan = &short_loans[i];
            if (!loan->size || loan->start >= start + size || start >= loan->start + loan->size) continue;
            store_loss(loan->name);
            loan->size = 0;
        }
        lose_host_blocks(start, size, is_protected);
    }
    errno = saved_errno;
    unlock();
}

/* NULL for a call that the lookup itself makes. */
UNSANITIZED static void *next(void **cache, const char *name)
{
    static __thread volatile bool is_looking __attribute__((tls_model("initial-exec")));
    if (!LOAD(*cache) && !is_looking) {
        is_looking = true;
        STORE(*cache, next_definition(name));
        is_looking = false;
    }
    return LOAD(*cache);
}

static void *real_free, *real_munmap, *real_mprotect;

UNSANITIZED EXPORT void free(void *block)
{
    if (LOAD(*filter_entry((uintptr_t)block)) && block)
        note_loss(block, usable_size ? usable_size(block) : 1, false);
    void (*real)(void *) = next(&real_free, "free");
    if (real) real(block);
}

UNSANITIZED EXPORT int munmap(void *start, size_t size)
{
    if (LOAD(has_lent)) note_loss(start, size, false);
    int (*real)(void *, size_t) = next(&real_munmap, "munmap");
    return real ? real(start, size) : -1;
}

UNSANITIZED EXPORT int mprotect(void *start, size_t size, int protection)
{
    if (LOAD(has_lent) && protection == PROT_NONE) note_loss(start, size, true);
    int (*real)(void *, size_t, int) = next(&real_mprotect, "mprotect");
    return real ? real(start, size, protection) : -1;
}

/* Looked up early, as the dynamic linker must not be asked under the recorder's lock. */
__attribute__((constructor)) static void find_definitions(void)
{
    next(&real_munmap, "munmap");
    next(&real_mprotect, "mprotect");
    void *measure = next_definition("malloc_usable_size");
    /* Another allocator's would misread the block. */
    if (share_module(measure, next(&real_free, "free"))) usable_size = (size_t (*)(void *))measure;
}
