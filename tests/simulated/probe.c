/* The library that the unload_handler fault loads and unloads at start-up.
 *
 * glibc runs a library's atexit handlers at dlclose, but leaves those of on_exit registered. */
#define _DEFAULT_SOURCE
#include <stdlib.h>

void probe_clean_up(int status, void *state)
{
    (void)status;
    free(state);
}

__attribute__((constructor)) static void start_probe(void)
{
    on_exit(probe_clean_up, malloc(64));
}
