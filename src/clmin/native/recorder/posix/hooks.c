/* Gets between the application and the system, and tells the recorder what happens. */
#include "posix.h"
#include "../hooks.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*)(void *), void *, void *) __attribute__((weak));

static void *next_free, *next_mprotect;
static size_t (*usable_size)(void *);

UNSANITIZED EXPORT void free(void *block)
{
    if (may_be_lent(block) && block) on_memory_lost(block, usable_size ? usable_size(block) : 1, false);
    void (*real)(void *) = cached_definition(&next_free, "free");
    if (real) real(block);
}

UNSANITIZED EXPORT int munmap(void *start, size_t size)
{
    if (is_any_lent()) on_memory_lost(start, size, false);
    return real_munmap(start, size);
}

UNSANITIZED EXPORT int mprotect(void *start, size_t size, int protection)
{
    if (is_any_lent() && protection == PROT_NONE) on_memory_lost(start, size, true);
    int (*real)(void *, size_t, int) = cached_definition(&next_mprotect, "mprotect");
    return real ? real(start, size, protection) : -1;
}

static void begin_exit(void *unused)
{
    (void)unused;
    on_exit_begun();
}

__attribute__((constructor)) static void start(void)
{
    cache_definition(&next_mprotect, "mprotect");
    void *measure = next_definition("malloc_usable_size");
    /* Another allocator's would misread the block. */
    if (module_base(measure) == module_base(cache_definition(&next_free, "free")))
        usable_size = (size_t(*)(void *))measure;
    on_load();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    /* The exiting thread's destructors run before any exit handler, which makes this the start of exit. */
    if (__cxa_thread_atexit_impl) __cxa_thread_atexit_impl(begin_exit, NULL, &__dso_handle);
}

__attribute__((destructor)) static void finish(void) { on_unload(); }
