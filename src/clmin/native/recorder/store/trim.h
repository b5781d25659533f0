/* Makes a shorter copy of the trace: chooses the cut, and which data stays. */
#pragma once
#include "../compiler.h"

int64_t copy_what_is_needed(const char *file, size_t size, uint64_t room);
void forget_trims(void);
