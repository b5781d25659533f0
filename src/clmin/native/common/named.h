/* Tables of numbers that a trace knows by name. */
#ifndef CLMIN_NAMED_H
#define CLMIN_NAMED_H
#include <fenv.h>

struct named_number {
    const char *name;
    int number;
};

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static const struct named_number FP_TRAPS[] __attribute__((unused)) = {
    {"invalid", FE_INVALID},     {"divbyzero", FE_DIVBYZERO}, {"overflow", FE_OVERFLOW},
    {"underflow", FE_UNDERFLOW}, {"inexact", FE_INEXACT},
};
#endif
