/* Host memory that the application has lent to the driver, and might take away too soon. */
#pragma once
#include "../store/ledger.h"

enum { FILTER_SIZE = 1 << 14, GRANULE = 128 };
extern unsigned char loan_filter[FILTER_SIZE];
extern bool has_lent;

UNSANITIZED static inline unsigned char *filter_entry(uintptr_t address)
{
    return &loan_filter[address / GRANULE % FILTER_SIZE];
}

/* Spares nearly every free() the lock: says whether lent memory may begin at or just after an address. */
UNSANITIZED static inline bool may_be_lent(const void *block)
{
    return LOAD_RELAXED(*filter_entry((uintptr_t)block));
}

UNSANITIZED static inline bool is_any_lent(void) { return LOAD_RELAXED(has_lent); }

void watch_for_free(const void *start);
void lend_until_wait(struct name name, const void *start, size_t size);
void end_short_loans(void);
void store_loss(struct name name);
void lose_short_loans(const char *start, size_t size);
