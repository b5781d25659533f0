/* Writes bulk data, and what the host has changed in a region since it was last written. */
#pragma once
#include "call.h"

enum { BLOB_BYTES = 64 << 10 };

extern uint64_t pointers_written;
void note_refused_data(const struct call *call);
void put_data_fields(const char *data, size_t size);
size_t readable_part(const struct region *region, size_t offset, size_t size);
void store_changes(struct region *region, size_t offset, size_t size);
