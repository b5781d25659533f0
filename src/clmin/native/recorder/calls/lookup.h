/* Finds one of our functions to stand in for a real one that the application has looked up. */
#pragma once
#include "targets.h"

struct stand_ins {
    void *recorded[FUNCTION_COUNT][STAND_INS], *unrecorded[UNRECORDED_COUNT];
};

/* What each of those forwards to. */
extern void *stand_in_targets[FUNCTION_COUNT][STAND_INS];
extern struct unrecorded {
    char name[96];
    void *real;
} unrecorded[UNRECORDED_COUNT];

void *choose_stand_in(const struct stand_ins *all, const char *name, void *real);
