/* The calling thread, and the one lock that guards all of the recorder.
 *
 * A wrapper holds the lock while it writes an entry or a result, and never while the driver runs.
 */
#pragma once
#include "../system.h"

struct thread {
    int depth; /* above 0 inside the driver, whose own calls are not recorded */
    int lock_depth;
    uint64_t callback; /* the callback that is running, or 0 */
    bool known;
    unsigned number;
    struct stack stack;
    struct frame caller; /* of the latest call */
    int traps_changed;   /* from the header's */
    uintptr_t good_pages[8];
};
extern THREAD_LOCAL struct thread selves;
#define self OF_THIS_THREAD(selves)

/* Re-entrant, because a crash handler may fork or exit from a thread that is inside the recorder. */
static inline void lock(void)
{
    if (!self.lock_depth++) take_mutex();
}

static inline void unlock(void)
{
    if (!--self.lock_depth) release_mutex();
}

bool try_lock(void);
bool is_in_driver(void);
