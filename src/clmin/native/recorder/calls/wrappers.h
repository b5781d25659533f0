/* The functions that the application calls. generate_wrappers.py writes wrappers.c. */
#pragma once
#include "../compiler.h"

/* With the lock held. Returns the function to hand out in place of `real`. */
void *stand_in_for(const char *name, void *real);
