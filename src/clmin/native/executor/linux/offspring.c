/* Everything that a run started. A worker is a subreaper, so even a process that left its session, or whose
 * parent has ended, still descends from it. */
#include "linux.h"

#include <dirent.h>

enum { MAX_GENERATIONS = 64 };

static bool descends_from(pid_t process, pid_t ancestor)
{
    for (int generation = 0; process > 1 && generation < MAX_GENERATIONS; generation++)
        if ((process = parent_of(process)) == ancestor) return true;
    return false;
}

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
