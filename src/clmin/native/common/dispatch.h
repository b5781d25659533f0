/* Calls any OpenCL function by its number. dispatch.c is generated from the API table. */
#ifndef CLMIN_DISPATCH_H
#define CLMIN_DISPATCH_H
#include <stdbool.h>

#include "../api.h"

struct function {
    const char *name;
    unsigned parameter_count;
    enum { RETURNS_STATUS, RETURNS_OBJECT, RETURNS_OTHER } returns;
    bool is_extension, has_revisions;
};
struct target {
    void *address;
    unsigned lacks; /* REVISIONS */
};
extern const struct function FUNCTIONS[FUNCTION_COUNT];
uint64_t dispatch(unsigned function, struct target target, const uint64_t *arguments);
#endif
