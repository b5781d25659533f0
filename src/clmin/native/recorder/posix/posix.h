/* What the files for Linux and FreeBSD share. It comes first in each, since it chooses the C library's features. */
#pragma once
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "../system.h"

#include <link.h>
#include <pthread.h>

/* linux.c or freebsd.c */
int get_own_attributes(pthread_attr_t *attributes);

/* modules.c */
struct loaded_module from_linker(const struct dl_phdr_info *info);
const ElfW(Phdr) *segment_of(const struct loaded_module *module, uintptr_t address);
bool holds(const struct loaded_module *module, uintptr_t start, size_t size, unsigned flags);
bool is_ours(const void *address);

/* symbols.c: the functions that hooks.c replaces. A plain call to one would reach the hook. */
typedef void *(*dlsym_function)(void *, const char *);
dlsym_function real_dlsym(void);
int real_dlclose(void *library);
int real_munmap(void *start, size_t size);
void *cache_definition(void **cache, const char *name);
UNSANITIZED static inline void *cached_definition(void **cache, const char *name)
{
    void *known = LOAD_RELAXED(*cache);
    return known ? known : cache_definition(cache, name);
}
