/* Gets lines and blobs onto the disk, and makes room for them within the bound. */
#pragma once
#include "ledger.h"

bool open_trace(void);
void end_header(void);
struct place write_line(void);
bool store_blob(uint64_t hash, const void *data, size_t size);
void forget_trace(void);
