/* Makes OpenCL calls with a workaround in force. The library and the executor both do so through this, so a
 * replay tests the very code that an application gets. */
#pragma once
#include "rules.h"

extern uint32_t changes_of[FUNCTION_COUNT]; /* a bit for each change that may concern the function */
static inline bool is_touched(unsigned function) { return changes_of[function]; }
void touch(unsigned function); /* with no change */

/* Once, before any call. Returns NULL, or "LINE: what is wrong". */
const char *load_rules(const char *text, size_t size);
const char *load_rules_file(const char *path); /* the same, after "PATH:" */
uint64_t changed_call(unsigned function, struct target target, uint64_t *arguments);
void begin_exit(void);
bool is_dropped(unsigned function);

/* Whoever links this supplies the functions that a change calls by itself. None is an extension's. */
void *core_function(unsigned function);
