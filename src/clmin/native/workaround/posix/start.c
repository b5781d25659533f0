/* Reads the rules as the library is loaded, and hears of the process's exit. */
#define _GNU_SOURCE
#include "../library/library.h"
#include "../../recorder/system.h"

extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*)(void *), void *, void *) __attribute__((weak));

static void on_exit_of_main_thread(void *unused)
{
    (void)unused;
    begin_exit();
}

__attribute__((constructor)) static void start(void)
{
    const char *given = getenv(FILE_VARIABLE);
    if (!given || !*given) return;
    load_rules_or_exit(given);
    /* A child may have another directory. */
    char *path = *given == '/' ? NULL : realpath(given, NULL);
    if (path) set_environment(FILE_VARIABLE, path);
    free(path);
    /* The exiting thread's destructors run before any exit handler. Any other thread's run whenever it ends.
     */
    if (__cxa_thread_atexit_impl && is_main_thread())
        __cxa_thread_atexit_impl(on_exit_of_main_thread, NULL, &__dso_handle);
}
