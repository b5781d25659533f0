/* The process around the calls: the header, state that no call shows, fork and exit. */
#pragma once
#include "../compiler.h"

void store_header(void);
void note_first_return(void);
void note_changed_state(void);
void note_launch(void);
void mark_event(const char *name);
void mark_exit(void);
void note_fork(void);
