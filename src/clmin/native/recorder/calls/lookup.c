#include "lookup.h"
#include "../base/file.h"
#include "../store/lines.h"

#include <stdio.h>

void *stand_in_targets[FUNCTION_COUNT][STAND_INS];
struct unrecorded unrecorded[UNRECORDED_COUNT];

/* With the lock held. */
void *choose_stand_in(const struct stand_ins *all, const char *name, void *real)
{
    if (!real || !name) return real;
    int function = function_number(name);
    for (int i = 0; function >= 0 && i < STAND_INS; i++)
        if (real == all->recorded[function][i]) return real;
    for (int i = 0; function >= 0 && i < STAND_INS; i++) {
        if (!stand_in_targets[function][i]) stand_in_targets[function][i] = real;
        if (stand_in_targets[function][i] == real) return all->recorded[function][i];
    }
    for (int i = 0; i < UNRECORDED_COUNT; i++) {
        if (!unrecorded[i].real) {
            snprintf(unrecorded[i].name, sizeof unrecorded[i].name, "%s", name);
            unrecorded[i].real = real;
        }
        if (unrecorded[i].real == real) return all->unrecorded[i];
    }
    if (trace_is_open()) mark_lossy(name, "looked up; calls to it are not recorded");
    return real;
}
