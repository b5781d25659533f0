/* The host memory that has names: SVM, and the blocks that the driver still uses. */
#pragma once
#include "call.h"
#include "objects.h"

extern struct region *svms, *hosts; /* sets */
extern struct region *fine_blocks;  /* a list, the latest first */
extern size_t pointed_to_count;     /* of those */

struct region *new_region(struct name name, const void *start, size_t size);
void discard(struct region **set, struct region *region);
struct region *containing(struct region *set, const void *address, size_t size);
struct region *svm_containing(const void *address);
void note_pointer_to(struct region *svm);
void drop_holder(struct region *region);
void lose_host_block(struct region *region);
void lose_host_blocks(const char *start, size_t size, bool only_busy);
void note_svm(struct call *call, void *start, size_t size, uint64_t flags);
bool note_device_address(struct object *buffer, const void *start);
void note_svm_free(size_t count, const void *pointers);
void forget_regions(void);
