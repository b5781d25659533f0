/* Unwinds a stopped thread with elfutils' libdw, where the machine has it. It is loaded at run time, so
 * that the executor builds and runs without it. */
#include "linux.h"

#include <dlfcn.h>

enum { MAX_FRAMES = 40 };

static struct {
    void *(*begin)(const void *);
    int (*linux_proc_report)(void *, pid_t);
    int (*report_end)(void *, void *, void *);
    int (*linux_proc_attach)(void *, pid_t, bool);
    int (*getthread_frames)(void *, pid_t, int (*)(void *, void *), void *);
    bool (*frame_pc)(void *, uint64_t *, bool *);
    void *(*addrmodule)(void *, uint64_t);
    const char *(*module_info)(void *, void *, uint64_t *, void *, void *, void *, void *, void *);
    const char *(*module_addrname)(void *, uint64_t);
    int (*module_build_id)(void *, const unsigned char **, uint64_t *);
    void (*end)(void *);
    void *linux_proc_find_elf;
} dwfl;

struct walk {
    void *session;
    struct buffer *text;
    int frames;
};

static bool load_libdw(void)
{
    static void *library;
    if (!library && !(library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL))) return false;
#define FIND(name) (*(void **)&dwfl.name = dlsym(library, "dwfl_" #name))
    return FIND(begin) && FIND(linux_proc_report) && FIND(report_end) && FIND(linux_proc_attach) &&
           FIND(getthread_frames) && FIND(frame_pc) && FIND(addrmodule) && FIND(module_info) &&
           FIND(module_addrname) && FIND(module_build_id) && FIND(end) && FIND(linux_proc_find_elf);
}

/* The standard search can go to a debuginfod server. */
static int no_debug_file(void) { return -1; }

/* NULL for a name that is not C++'s. A driver written in C++ has brought the library for it. */
static char *demangled(const char *symbol)
{
    static char *(*demangle)(const char *, char *, size_t *, int *);
    if (!symbol || strncmp(symbol, "_Z", 2)) return NULL;
    void *library = demangle ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    if (library) *(void **)&demangle = dlsym(library, "__cxa_demangle");
    return demangle ? demangle(symbol, NULL, NULL, &(int){0}) : NULL;
}

static int add_frame(void *frame, void *context)
{
    struct walk *walk = context;
    uint64_t counter, start = 0, unused;
    bool is_exact;
    if (!dwfl.frame_pc(frame, &counter, &is_exact)) return 1;
    void *module = dwfl.addrmodule(walk->session, counter - !is_exact);
    const char *path = module ? dwfl.module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL) : NULL;
    const char *symbol = module ? dwfl.module_addrname(module, counter - !is_exact) : NULL;
    const unsigned char *id;
    add_text(walk->text, "frame %llu x", (unsigned long long)(counter - start));
    for (int i = 0, size = module ? dwfl.module_build_id(module, &id, &unused) : 0; i < size; i++)
        add_text(walk->text, "%02x", id[i]);
    char *readable = demangled(symbol);
    add_text(walk->text, " %.400s\t%.500s\n",
             readable ? readable
             : symbol ? symbol
                      : "",
             path ? path : "[anonymous]");
    free(readable);
    return ++walk->frames >= MAX_FRAMES;
}

void add_backtrace(struct buffer *text, pid_t process, pid_t thread)
{
    if (!load_libdw()) return;
    const void *callbacks[4] = {dwfl.linux_proc_find_elf, (void *)no_debug_file};
    struct walk walk = {dwfl.begin(callbacks), text, 0};
    if (!walk.session) return;
    if (!dwfl.linux_proc_report(walk.session, process) && !dwfl.report_end(walk.session, NULL, NULL) &&
        !dwfl.linux_proc_attach(walk.session, process, true))
        dwfl.getthread_frames(walk.session, thread, add_frame, &walk);
    dwfl.end(walk.session);
}
