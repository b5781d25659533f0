/* The trace file.
 *
 * Lines are copied into a shared mapping, so they survive SIGKILL without a system call. The space is
 * reserved first, because a store into a hole on a full disk would raise SIGBUS in the application.
 */
#pragma once
#include "../compiler.h"

enum { LAST_WORDS = 256 }; /* the room that `cut_short` needs */

/* Only this module changes it. */
extern struct trace {
    enum { UNOPENED, OPEN, STOPPED } state;
    bool is_exiting, unmapped; /* unmapped: each line is written with a system call */
    char *window;              /* where the next line goes */
    /* Lines may go up to `usable`. What is reserved beyond that can be given back when the disk is full. */
    int64_t length, usable, reserved;
} trace;

static inline bool trace_is_open(void) { return trace.state == OPEN; }

void choose_output(void);
const char *session_id(void);
const char *open_file(void);
void refuse_to_record(const char *cause);
void cut_short(const char *cause);
void unmap_window(void);
int reserve(int64_t usable, int64_t end);
void append(const char *bytes, size_t size);
void give_back_reserve(int64_t kept);
void note_replaced_file(int64_t length);
void finish_file(void);
void forget_file(void);
