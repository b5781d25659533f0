/* The recorder's own memory, and reading the application's without faulting. */
#pragma once
#include "../compiler.h"

void *allocate(size_t size);
void deallocate(void *block);
void *reallocate(void *block, size_t size);
bool is_readable(const void *start, size_t size);
bool string_length(const char *text, size_t *length);
