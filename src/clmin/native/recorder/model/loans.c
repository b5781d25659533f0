#include "loans.h"
#include "../base/text.h"
#include "../store/lines.h"

enum { MAX_SHORT_LOANS = 64 };
enum { SHORT_TERM = 1, LONG_TERM = 2 };

/* Memory that is in use for certain only until the next wait of any kind. The name is that of a host
 * block, or for a transfer that of its queue. */
static struct loan {
    struct name name;
    const char *start;
    size_t size;
} short_loans[MAX_SHORT_LOANS];
static size_t short_loan_count;
unsigned char loan_filter[FILTER_SIZE];
bool has_lent;

/* The application may have aligned the pointer itself, or put a header before the data. */
static void set_filter(const void *start, unsigned char term, bool is_lent)
{
    for (uintptr_t before = 0; before <= GRANULE; before += GRANULE) {
        unsigned char *entry = filter_entry((uintptr_t)start - before);
        STORE_RELAXED(*entry, is_lent ? *entry | term : *entry & ~term);
    }
    STORE_RELAXED(has_lent, true);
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

void lose_short_loans(const char *start, size_t size)
{
    for (size_t i = 0; i < short_loan_count && i < MAX_SHORT_LOANS; i++) {
        struct loan *loan = &short_loans[i];
        if (!loan->size || loan->start >= start + size || start >= loan->start + loan->size) continue;
        store_loss(loan->name);
        loan->size = 0;
    }
}
