/* What this process asks of Linux for itself. */
#include "linux.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { PERTURBING_BYTE = 0x4b };

/* mallinfo2 is looked for, since a wheel is built against an older C library than most have. */
static long long free_in_heap(void)
{
    struct heap {
        size_t others[8], free_bytes, releasable;
    } (*ask)(void) = dlsym(RTLD_DEFAULT, "mallinfo2");
    return ask ? (long long)ask().free_bytes : 0;
}

long long memory_in_use(void)
{
    long long shared, data;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm || fscanf(statm, "%*d %*d %lld %*d %*d %lld", &shared, &data) != 2)
        give_up("cannot read /proc/self/statm");
    fclose(statm);
    return (shared + data) * getpagesize() - free_in_heap();
}

void perturb_memory(void)
{
#ifdef M_PERTURB
    mallopt(M_PERTURB, PERTURBING_BYTE);
#endif
}

int32_t thread_id(void) { return (int32_t)syscall(SYS_gettid); }

void keep_to_processor(unsigned turn)
{
    cpu_set_t allowed, mine;
    if (sched_getaffinity(getppid(), sizeof allowed, &allowed)) return;
    int skipped = (int)(turn % (unsigned)CPU_COUNT(&allowed)), processor = 0;
    while (!CPU_ISSET(processor, &allowed) || skipped--) processor++;
    CPU_ZERO(&mine);
    CPU_SET(processor, &mine);
    sched_setaffinity(0, sizeof mine, &mine);
}

int open_memory_file(void) { return (int)syscall(SYS_memfd_create, "clmin", 0); }

void adopt_orphans(void) { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void signal_at_end_of_parent(int signal_number) { prctl(PR_SET_PDEATHSIG, signal_number); }

/* When the machine runs out of memory, the kernel should pick a replay and not the user's editor. */
void volunteer_for_oom_killer(void)
{
    int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (file < 0) return;
    write_all(file, "800", 3);
    close(file);
}
