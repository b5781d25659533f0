/* What /proc says about a running process. */
#include "linux.h"

#include <dirent.h>
#include <sys/syscall.h>

static bool read_proc(char *text, size_t size, pid_t process, const char *name)
{
    char path[320];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)process, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, text, size - 1);
    if (file >= 0) close(file);
    text[length > 0 ? length : 0] = 0;
    return length > 0;
}

pid_t process_of(pid_t thread)
{
    char text[512];
    const char *field = read_proc(text, sizeof text, thread, "status") ? strstr(text, "\nTgid:") : NULL;
    return field ? (pid_t)atoi(field + 6) : thread;
}

pid_t parent_of(pid_t process)
{
    char text[256];
    int parent = 0;
    const char *fields = read_proc(text, sizeof text, process, "stat") ? strrchr(text, ')') : NULL;
    return fields && sscanf(fields, ") %*s %d", &parent) == 1 ? (pid_t)parent : 0;
}

bool measure(pid_t process, uint64_t *resident_bytes, long *threads, uint64_t *cpu_ticks)
{
    char text[1024];
    unsigned long long user, system, pages;
    const char *fields = read_proc(text, sizeof text, process, "stat") ? strrchr(text, ')') : NULL;
    if (!fields ||
        sscanf(fields,
               ") %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %llu %llu %*s %*s %*s %*s %ld %*s %*s %*s %llu",
               &user, &system, threads, &pages) != 4)
        return false;
    *cpu_ticks = user + system;
    *resident_bytes = pages * (uint64_t)getpagesize();
    return true;
}

bool is_running(pid_t thread)
{
    char text[256], name[64];
    snprintf(name, sizeof name, "task/%d/stat", (int)thread);
    const char *fields = read_proc(text, sizeof text, thread, name) ? strrchr(text, ')') : NULL;
    return fields && fields[1] && (fields[2] == 'R' || fields[2] == 'D');
}

void for_each_thread(pid_t process, void (*visit)(pid_t process, pid_t thread))
{
    char name[64];
    snprintf(name, sizeof name, "/proc/%d/task", (int)process);
    DIR *tasks = opendir(name);
    for (struct dirent *task; tasks && (task = readdir(tasks));)
        if (task->d_name[0] != '.') visit(process, (pid_t)atoi(task->d_name));
    if (tasks) closedir(tasks);
}

/* Every thread is in a futex wait with no time limit, so none is left to wake the others. A thread that
 * waits for a device or a child process is in another system call, and is given its time. */
bool is_waiting_for_ever(pid_t process)
{
    char text[256], name[300];
    snprintf(name, sizeof name, "/proc/%d/task", (int)process);
    DIR *tasks = opendir(name);
    if (!tasks) return false;
    bool waiting = true;
    for (struct dirent *task; waiting && (task = readdir(tasks));) {
        if (task->d_name[0] == '.') continue;
        long number;
        unsigned long long timeout;
        snprintf(name, sizeof name, "task/%s/syscall", task->d_name);
        waiting = read_proc(text, sizeof text, process, name) &&
                  sscanf(text, "%ld %*s %*s %*s %llx", &number, &timeout) == 2 && number == SYS_futex &&
                  !timeout;
    }
    closedir(tasks);
    return waiting;
}
