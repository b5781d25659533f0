/* Whether a recorded command's work goes on in the background, after the command itself has ended. */
#include "linux.h"

#include <dirent.h>
#include <libgen.h>

static bool is_empty(const char *path)
{
    DIR *directory = opendir(path);
    size_t entries = 0;
    while (directory && readdir(directory)) entries++;
    if (directory) closedir(directory);
    return entries == 2;
}

static bool uses_opencl(pid_t process, const char *traces)
{
    char line[4400];
    snprintf(line, sizeof line, "/proc/%d/maps", (int)process);
    FILE *maps = fopen(line, "re");
    bool found = false;
    while (maps && !found && fgets(line, sizeof line, maps))
        found = strstr(line, "/libOpenCL") || strstr(line, traces);
    if (maps) fclose(maps);
    return found;
}

/* Once there is a trace, helpers that have nothing to do with OpenCL are not waited for. */
bool may_still_record(const pid_t *processes, size_t count, const char *trace)
{
    static const char *traces;
    if (!traces) traces = dirname(strdup(trace));
    static pid_t awaited; /* a dying process has lost its mappings some time before its end is reported */
    for (size_t i = 0; i < count; i++) {
        if (processes[i] != awaited && !uses_opencl(processes[i], traces)) continue;
        awaited = processes[i];
        return true;
    }
    return count && is_empty(traces);
}
