/* Finds what in the ledger a cut needs, and frees what no cut can need. */
#pragma once
#include "ledger.h"

extern unsigned marking;
extern struct place *checkpoints;
extern size_t checkpoint_count;
void add_checkpoint(struct place place);
bool spans_checkpoint(uint64_t from, uint64_t until);
size_t mark_needed(uint64_t cut, size_t quota);
void drop_unmarked(uint64_t cut);
size_t collect_garbage(void);
