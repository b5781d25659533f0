/* Writes the marked steps from before a cut, in their old order, with stand-ins for what is left out. */
#pragma once
#include "../base/text.h"

extern struct text prologue;
bool write_prologue(const char *file, size_t size, uint64_t cut, size_t room);
void adopt_prologue(void);
void forget_prologue(void);
