/* All that a system's hooks tell the recorder. None needs the lock. */
#pragma once
#include "base/self.h"
#include "model/loans.h"
#include "calls/lookup.h"

void on_load(void);
void on_exit_begun(void); /* before the first exit handler */
void on_unload(void);
void before_fork(void);
void after_fork_in_parent(void);
void after_fork_in_child(void);
/* Before a block that `may_be_lent` is freed; or before pages go or are protected, if `is_any_lent`. */
void on_memory_lost(const char *start, size_t size, bool is_protected);
/* The application has looked an OpenCL function up, in that library or in none. Returns what to give it. */
void *on_function_found(void *library, const char *name, void *real);
void before_library_closes(const void *library);
void after_library_closed(void);
