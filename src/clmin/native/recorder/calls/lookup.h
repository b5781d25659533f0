/* Finds the real function behind each of ours, and one of ours to stand in for a real one. */
#pragma once
#include "../../api.h"
#include "../compiler.h"

enum { STAND_INS = 3 }; /* one process can reach a function in this many libraries */

struct stand_ins {
    void *recorded[FUNCTION_COUNT][STAND_INS], *unrecorded[UNRECORDED_COUNT];
};

/* What each of those forwards to. */
extern void *stand_in_targets[FUNCTION_COUNT][STAND_INS];
extern struct unrecorded {
    char name[96];
    void *real;
} unrecorded[UNRECORDED_COUNT];

int function_number(const char *name); /* or -1 */
bool is_driver_or_loader(const void *address);
void *resolve(const char *name, const void *caller);
void *exported_target(unsigned function, const void *caller, bool *from_driver);
void *choose_stand_in(const struct stand_ins *all, const char *name, void *real);
void forget_callers(void);
