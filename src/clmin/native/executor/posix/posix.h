/* What the files for POSIX share, and what they ask of linux/ or freebsd/. */
#pragma once
#include "../executor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* A run inherits the channels from its supervisor, through fork and exec alike. */
enum { FIRST_CHANNEL_FD = 100, REQUESTS_FD = 110, REPLIES_FD };

#ifdef __WALL
#define ANY_CHILD __WALL
#else
#define ANY_CHILD 0
#endif

void lower_limit(int resource, rlim_t value);

/* The rest is each system's own. */

int confine(char **words);
int open_memory_file(void); /* or -1 */
void adopt_orphans(void);
void signal_at_end_of_parent(int signal_number); /* 0: none */
void volunteer_for_oom_killer(void);

int open_child_events(const sigset_t *blocked); /* a descriptor to poll */
void drain_child_events(int events);
int number_on_linux(int signal_number); /* reports use those */

bool start_tracing(pid_t child, const struct supervision *how);
pid_t resume(pid_t thread, int status, const struct supervision *how); /* returns a process just made, or 0 */
void report_faults(struct buffer *report, pid_t process);
bool may_still_record(const pid_t *processes, size_t count, const char *trace);

bool measure(pid_t process, uint64_t *resident_bytes, long *threads, uint64_t *cpu_ticks);
bool is_waiting_for_ever(pid_t process);

struct census {
    long processes, threads;
    uint64_t resident_bytes;
};
struct census count_offspring(int signal_number); /* sends each of them the signal, unless that is 0 */

bool park_threads(void);
pid_t copy_process(void);
void revive_threads(void);

/* server.c */
bool has_offspring(void);
void end_offspring(void);
