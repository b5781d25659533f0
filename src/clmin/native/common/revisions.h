/* Some extensions changed their signatures, and a device says which revision it has. */
#ifndef CLMIN_REVISIONS_H
#define CLMIN_REVISIONS_H
#include <string.h>

#include "../api.h"
#include "named.h"

typedef int32_t (*info_function)(const void *, uint32_t, size_t, void *, size_t *);

/* A bit for each of REVISIONS whose extension the device has in an earlier revision. */
static inline unsigned revisions_lacked(const void *device, info_function ask)
{
    static const struct named_number revisions[] = {REVISIONS};
    struct {
        uint32_t version;
        char name[64];
    } reported[256];
    size_t size = 0;
    unsigned lacks = 0;
    if (ask(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof reported, reported, &size)) return 0;
    for (size_t i = 0; i < size / sizeof *reported && i < COUNT_OF(reported); i++)
        for (size_t j = 0; j < COUNT_OF(revisions); j++)
            if (!strncmp(reported[i].name, revisions[j].name, sizeof reported[i].name))
                lacks |= (unsigned)(reported[i].version < (uint32_t)revisions[j].number) << j;
    return lacks;
}
#endif
