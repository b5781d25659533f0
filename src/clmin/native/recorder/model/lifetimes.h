/* Begins and ends objects, and with them the memory and the names that they hold. */
#pragma once
#include "objects.h"

struct object *new_object(enum kind kind, const void *address);
struct object *known_object(enum kind kind, const void *address);
void note_release(const void *address);
void note_foreign(const void *address);

/* New platforms and devices, which the trace has yet to describe. The count may be read without the lock. */
extern size_t undescribed_count;
bool take_undescribed(struct object *object);
