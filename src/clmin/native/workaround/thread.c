/* Changes that concern only the calling thread. */
#include "engine.h"

static bool needs_large_stack(unsigned function) { return rules.large_stack[function]; }

struct errand {
    struct call *call;
    word result;
};

void run_errand(struct errand *errand) { errand->result = proceed(errand->call); }

/* A thread, as a JVM or a sanitizer would not know a stack that was switched under it. */
static word on_large_stack(struct call *call)
{
    struct errand errand = {call, 0};
    if (!run_in_new_thread(&errand, LARGE_STACK_BYTES)) run_errand(&errand);
    return errand.result;
}

const struct change LARGE_STACK = {needs_large_stack, on_large_stack};

static bool needs_plain_thread(unsigned function)
{
    return (rules.c_locale || rules.no_traps) && FACTS[function].role != ROLE_HOST;
}

const struct change PLAIN_THREAD = {needs_plain_thread, on_plain_thread};
