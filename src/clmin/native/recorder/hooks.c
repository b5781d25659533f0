#include "hooks.h"
#include "base/file.h"
#include "store/output.h"
#include "model/regions.h"
#include "model/process.h"
#include "model/host.h"
#include "calls/sites.h"
#include "calls/results.h"
#include "calls/includes.h"
#include "calls/calls.h"
#include "calls/wrappers.h"

#include <errno.h>

enum { MAX_LIBRARIES = 16 };

static void *opened_libraries[MAX_LIBRARIES];

void on_load(void) { choose_output(); }

void on_exit_begun(void) { mark_exit(); }

void on_unload(void)
{
    lock();
    finish_file();
    unlock();
}

void before_fork(void) { lock(); }

void after_fork_in_parent(void) { unlock(); }

void after_fork_in_child(void)
{
    note_fork();
    forget_trace();
    forget_lossy_marks();
    forget_objects();
    forget_regions();
    forget_host_memory();
    forget_calls();
    forget_sites();
    forget_includes();
    forget_binaries();
    unlock();
}

/* Protection can be lifted again, so it matters only to memory that is in use now. */
void on_memory_lost(const char *start, size_t size, bool is_protected)
{
    if (self.depth || !size || !try_lock()) return;
    int saved_errno = errno;
    if (trace_is_open()) {
        lose_short_loans(start, size);
        lose_host_blocks(start, size, is_protected);
    }
    errno = saved_errno;
    unlock();
}

static void remember_library(void *library)
{
    for (size_t i = 0; i < MAX_LIBRARIES; i++) {
        if (!opened_libraries[i]) opened_libraries[i] = library;
        if (opened_libraries[i] == library) return;
    }
}

void *on_function_found(void *library, const char *name, void *real)
{
    lock();
    if (library) remember_library(library);
    void *stand_in = stand_in_for(name, real);
    unlock();
    return stand_in;
}

void before_library_closes(const void *library)
{
    bool is_opencl = false;
    lock();
    for (size_t i = 0; i < MAX_LIBRARIES; i++) is_opencl = is_opencl || opened_libraries[i] == library;
    unlock();
    if (is_opencl && !self.depth) mark_event("host.unload");
    begin_unloading();
}

void after_library_closed(void)
{
    end_unloading();
    lock();
    forget_callers();
    unlock();
}
