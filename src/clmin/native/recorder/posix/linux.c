/* What Linux does in a way of its own. */
#include "posix.h"

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>

uint64_t thread_id(void) { return (uint64_t)syscall(SYS_gettid); }

bool is_main_thread(void) { return thread_id() == (uint64_t)getpid(); }

int get_own_attributes(pthread_attr_t *attributes) { return pthread_getattr_np(pthread_self(), attributes); }

size_t read_command_line(char *words, size_t room)
{
    ptrdiff_t size = read_file("/proc/self/cmdline", words, room);
    return size < 0 ? 0 : (size_t)size;
}
#endif
