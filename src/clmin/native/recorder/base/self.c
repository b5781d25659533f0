#include "self.h"

THREAD_LOCAL struct thread selves;

/* For callers that may hold any lock of the application's, or have interrupted the recorder. */
bool try_lock(void)
{
    if (self.lock_depth || !try_mutex()) return false;
    self.lock_depth++;
    return true;
}

bool is_in_driver(void) { return self.depth; }
