/* Finds functions by name: in the symbol tables of loaded modules, and through the dynamic linker. */
#include "posix.h"
#include "../../common/named.h"

#include <dlfcn.h>

struct search {
    const char *name;
    uintptr_t within, found;
};

struct tables {
    const ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *hash, *gnu_hash;
};

static struct tables tables_of(const struct loaded_module *module)
{
    struct tables tables = {0};
    const ElfW(Dyn) *entry = NULL;
    const ElfW(Phdr) *part = module->headers;
    for (size_t left = module->header_count; left--; part++)
        if (part->p_type == PT_DYNAMIC) entry = (void *)(module->bias + part->p_vaddr);
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        /* Only glibc relocates these in place. */
        uintptr_t given = entry->d_un.d_ptr;
        void *table = (void *)(segment_of(module, given) ? given : module->bias + given);
        if (entry->d_tag == DT_SYMTAB) tables.symbols = table;
        if (entry->d_tag == DT_STRTAB) tables.names = table;
        if (entry->d_tag == DT_HASH) tables.hash = table;
        if (entry->d_tag == DT_GNU_HASH) tables.gnu_hash = table;
    }
    return tables;
}

static size_t count_symbols(const struct tables *tables)
{
    if (!tables->symbols || !tables->names) return 0;
    if (!tables->gnu_hash) return tables->hash ? tables->hash[1] : 0;
    /* The last symbol ends the chain that starts last. */
    const uint32_t *header = tables->gnu_hash,
                   *buckets = (const void *)((const uintptr_t *)(header + 4) + header[2]);
    const uint32_t *chains = buckets + header[0];
    uint32_t last = 0;
    for (uint32_t i = 0; i < header[0]; i++) last = buckets[i] > last ? buckets[i] : last;
    if (last < header[1]) return 0;
    while (!(chains[last - header[1]] & 1)) last++;
    return last + 1;
}

static int search_module(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    struct loaded_module module = from_linker(info);
    if (segment_of(&module, (uintptr_t)search_module) ||
        (search->within && !segment_of(&module, search->within)))
        return 0;
    struct tables tables = tables_of(&module);
    for (size_t i = count_symbols(&tables); i-- && !search->found;) {
        const ElfW(Sym) *symbol = &tables.symbols[i];
        bool is_function = symbol->st_shndx != SHN_UNDEF && ELF32_ST_TYPE(symbol->st_info) == STT_FUNC;
        if (is_function && !strcmp(tables.names + symbol->st_name, search->name))
            search->found = module.bias + symbol->st_value;
    }
    return search->found != 0;
}

/* musl has no other way past our own dlsym, and Android's linker hides an application's libraries from a
 * preloaded one. */
void *find_function(const char *name, const void *within)
{
    struct search search = {name, (uintptr_t)within, 0};
    dl_iterate_phdr(search_module, &search);
    return (void *)search.found;
}

UNSANITIZED dlsym_function real_dlsym(void)
{
    static void *found;
#ifdef __GLIBC__
    static const char *const versions[] = {
        "GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17", "GLIBC_2.4", "GLIBC_2.27", "GLIBC_2.0",
    };
    for (size_t i = 0; !found && i < COUNT_OF(versions); i++) found = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
#elif defined __FreeBSD__
    found = (void *)dlfunc; /* the same function; the dlsym in libc's table is a stub */
#endif
    if (!found) found = find_function("dlsym", NULL);
    return (dlsym_function)found;
}

UNSANITIZED void *next_definition(const char *name)
{
    /* Not a tail call: RTLD_NEXT goes by the return address. */
    void *volatile found = real_dlsym()(RTLD_NEXT, name);
    return found;
}

int real_dlclose(void *library) { return ((int (*)(void *))real_dlsym()(RTLD_NEXT, "dlclose"))(library); }

void *symbol_beside(const void *address, const char *name)
{
    Dl_info info;
    void *library =
        address && dladdr(address, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *symbol = library ? real_dlsym()(library, name) : NULL;
    if (library) real_dlclose(library);
    else if (address) symbol = find_function(name, address);
    dlerror();
    return symbol && !is_ours(symbol) ? symbol : NULL;
}

/* NULL for a call that the lookup itself makes. */
UNSANITIZED void *cache_definition(void **cache, const char *name)
{
    static THREAD_LOCAL volatile bool is_looking;
    if (!LOAD_RELAXED(*cache) && !is_looking) {
        is_looking = true;
        STORE_RELAXED(*cache, next_definition(name));
        is_looking = false;
    }
    return LOAD_RELAXED(*cache);
}

static void *next_munmap;

UNSANITIZED int real_munmap(void *start, size_t size)
{
    int (*real)(void *, size_t) = cached_definition(&next_munmap, "munmap");
    return real ? real(start, size) : -1;
}

/* Looked up early, as the dynamic linker must not be asked under the recorder's lock. */
__attribute__((constructor)) static void find_munmap(void) { cache_definition(&next_munmap, "munmap"); }
