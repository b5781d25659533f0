/* Finds the real function behind each that the library exports. The workaround library uses this too. */
#pragma once
#include "../../api.h"
#include "../compiler.h"

int function_number(const char *name); /* or -1 */
bool is_driver_or_loader(const void *address);
void *resolve(const char *name, const void *caller);
void *exported_target(unsigned function, const void *caller, bool *from_driver);
void forget_callers(void);
