/* Reads the rules as the library is loaded, and hears of the process's exit. */
#define _GNU_SOURCE
#include "library.h"
#include "../../recorder/system.h"

#include <unistd.h>

enum { BAD_INPUT = 2 };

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
    const char *error = load_rules_file(given);
    if (error) {
        complain("clmin: %s\n", error);
        _exit(BAD_INPUT);
    }
    /* A child may have another directory. */
    char *path = *given == '/' ? NULL : realpath(given, NULL);
    if (path) set_environment(FILE_VARIABLE, path);
    free(path);
    /* The one hands out extension functions, and the other is where a loader looks for layers. */
    touch(CALL_clGetExtensionFunctionAddressForPlatform);
    touch(CALL_clGetPlatformIDs);
    /* The exiting thread's destructors run before any exit handler. Any other thread's run whenever it ends.
     */
    if (__cxa_thread_atexit_impl && is_main_thread())
        __cxa_thread_atexit_impl(on_exit_of_main_thread, NULL, &__dso_handle);
}
