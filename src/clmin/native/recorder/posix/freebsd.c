/* What FreeBSD does in a way of its own. */
#include "posix.h"

#ifdef __FreeBSD__
#include <errno.h>
#include <pthread_np.h>
#include <sys/sysctl.h>
#include <unistd.h>

uint64_t thread_id(void) { return (uint64_t)pthread_getthreadid_np(); }

bool is_main_thread(void) { return pthread_main_np(); }

int get_own_attributes(pthread_attr_t *attributes)
{
    int error = pthread_attr_init(attributes);
    if (!error && (error = pthread_attr_get_np(pthread_self(), attributes))) pthread_attr_destroy(attributes);
    return error;
}

size_t read_command_line(char *words, size_t room)
{
    int name[] = {CTL_KERN, KERN_PROC, KERN_PROC_ARGS, getpid()};
    return !sysctl(name, sizeof name / sizeof *name, words, &room, NULL, 0) || errno == ENOMEM ? room : 0;
}
#endif
