/* The library that an application gets: preloaded, injected, or as a layer. entry_points.c is generated. */
#pragma once
#include "../engine.h"
#include "../../recorder/calls/targets.h"

extern void *const STAND_IN_FUNCTIONS[FUNCTION_COUNT][STAND_INS];
extern struct target real_functions[FUNCTION_COUNT][STAND_INS];
extern void *core_functions[FUNCTION_COUNT];

void load_rules_or_exit(const char *path);
word intercepted(unsigned function, struct target target, word *arguments);
void *stand_in(unsigned function, struct target real);
