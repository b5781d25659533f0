/* A call that is being recorded. It lives on the stack of its wrapper. */
#pragma once
#include "../base/text.h"
#include "../store/lines.h"
#include "sets.h"

enum { MAX_ITEMS = 1 << 20 }; /* in an array that is taken seriously */

struct call {
    struct short_text seq;
    unsigned site;
    enum role role;
    void *real;
    int saved_errno;
    bool may_block, blocking, keeps_host_memory, waited;
    bool is_deferred; /* a command buffer keeps its pointers */
    bool takes_code;
    unsigned lacks;
    uint64_t pointers_before;
    const void *queue, *kernel, *new_event;
    const void *const *waited_events;
    size_t waited_event_count;
    struct region *touched[4], *new_region, *mapped;
    const void *mems[2];
    size_t touched_count, mem_count;
    bool makes_map;
    const void *read_back;
    size_t read_back_size;
    uint64_t handles_before[8]; /* an out array as it was, to tell what the driver wrote */
    struct name result;
    struct effects effects;
};
