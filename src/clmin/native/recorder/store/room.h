/* How much the trace may take, and how that is shared out.
 *
 * The trace is shortened by writing a copy and renaming it, so room for that copy is always held back.
 */
#pragma once
#include "../compiler.h"

extern uint64_t blob_bytes;
uint64_t bound(void);
bool read_max_size(void);
void review_bound(void);
void note_full_disk(void);
bool fits(uint64_t file_size, uint64_t more_blobs);
uint64_t room_for_copy(void);
uint64_t room_for_blobs(uint64_t file_size);
uint64_t most_data_at_once(void);
const char *why_no_room(void);
void put_bound(void);
