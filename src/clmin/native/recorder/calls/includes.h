/* Stores the files that a program's source includes, so that the trace builds on another machine. */
#pragma once
#include "../compiler.h"

void note_source(const void *program, size_t count, const void *strings, const size_t *lengths);
void store_includes(const void *program, const char *options);
void store_header_includes(const void *headers, size_t count, const char *options);
void forget_includes(void);
