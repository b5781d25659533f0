/* Numbers the places from which calls are made, and describes each in the trace when it is first met.
 * ../README.md has the method, and docs/where.md its limits.
 *
 * A site is a return address, together with the site in the function that was called there. So the sites form
 * a tree, and once a call's path through it is known, each frame costs one word of stack and one lookup.
 */
#pragma once
#include "../base/self.h"

/* For each function that the application calls. */
#define NOTE_CALLER() (self.caller = (struct frame){(uintptr_t)CALLER(), (uintptr_t)__builtin_dwarf_cfa()})

unsigned find_site(void);
void put_site(unsigned site);
void begin_unloading(void);
void end_unloading(void);
void forget_sites(void);
