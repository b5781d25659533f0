/* Everything that a run started. A worker is a subreaper, so even a process that left its session, or whose
 * parent has ended, still descends from it. */
#include "executor.h"

#include <dirent.h>
#include <sys/wait.h>

enum { MAX_GENERATIONS = 64 };

static bool descends_from(pid_t process, pid_t ancestor)
{
    for (int generation = 0; process > 1 && generation < MAX_GENERATIONS; generation++)
        if ((process = parent_of(process)) == ancestor) return true;
    return false;
}

/* Sends each of them the signal, unless that is 0. */
struct census count_offspring(int signal_number)
{
    struct census total = {0};
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t process = (pid_t)atoi(entry->d_name);
        uint64_t resident, unused;
        long threads;
        if (!descends_from(process, getpid()) || !measure(process, &resident, &threads, &unused)) continue;
        if (signal_number && kill(process, signal_number)) continue;
        total.processes++;
        total.threads += threads;
        total.resident_bytes += resident;
    }
    if (processes) closedir(processes);
    return total;
}

/* Collects those that have ended. */
bool has_offspring(void)
{
    pid_t ended;
    while ((ended = waitpid(-1, NULL, __WALL | WNOHANG)) > 0) {}
    return !ended;
}

void end_offspring(void)
{
    while (has_offspring() && count_offspring(SIGKILL).processes) waitpid(-1, NULL, __WALL);
}
