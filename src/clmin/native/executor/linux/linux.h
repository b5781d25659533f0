/* What the files for Linux share. */
#pragma once
#include "../posix/posix.h"

/* faults.c */
void forget_faults(void);
void note_signal(pid_t thread, int signal_number, bool with_backtrace);
void note_system_call(pid_t thread);
bool is_handling_fault(pid_t thread);
bool is_in_kernel_code(pid_t thread);

/* health.c */
pid_t process_of(pid_t thread);
pid_t parent_of(pid_t process);
bool is_running(pid_t thread);
void for_each_thread(pid_t process, void (*visit)(pid_t process, pid_t thread));

/* backtrace.c */
void add_backtrace(struct buffer *text, pid_t process, pid_t thread);
