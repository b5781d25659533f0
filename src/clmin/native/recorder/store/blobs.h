/* The blob files. Each trace has a directory of its own, so that it can delete what it no longer needs. */
#pragma once
#include "../compiler.h"

void choose_blob_directory(const char *path);
const char *blob_directory_name(void);
bool use_blob(uint64_t hash);
uint64_t size_on_disk(size_t size);
bool has_room_in_call(uint64_t bytes);
int write_blob(uint64_t hash, const void *data, size_t size);
void end_of_call_data(void);
uint64_t unmark_blobs(void);
uint64_t mark_blobs(const char *list, size_t size, uint64_t room);
void delete_unmarked_blobs(void);
void forget_blobs(void);
