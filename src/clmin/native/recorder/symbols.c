/* Reads the symbol tables of loaded modules. musl has no other way past our own dlsym, and Android's linker
 * hides an application's libraries from a preloaded one. */
#include "recorder.h"

#include <link.h>

struct search {
    const char *name;
    uintptr_t within, found;
};

struct tables {
    const ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *hash, *gnu_hash;
};

static bool contains(const struct dl_phdr_info *module, uintptr_t address)
{
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && address - module->dlpi_addr - part->p_vaddr < part->p_memsz)
            return true;
    return false;
}

static struct tables tables_of(const struct dl_phdr_info *module)
{
    struct tables tables = {0};
    const ElfW(Dyn) *entry = NULL;
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++)
        if (part->p_type == PT_DYNAMIC) entry = (void *)(module->dlpi_addr + part->p_vaddr);
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        /* Only glibc relocates these in place. */
        uintptr_t given = entry->d_un.d_ptr;
        void *table = (void *)(contains(module, given) ? given : module->dlpi_addr + given);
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
                   *buckets = (const void *)((const word *)(header + 4) + header[2]);
    const uint32_t *chains = buckets + header[0];
    uint32_t last = 0;
    for (uint32_t i = 0; i < header[0]; i++) last = buckets[i] > last ? buckets[i] : last;
    if (last < header[1]) return 0;
    while (!(chains[last - header[1]] & 1)) last++;
    return last + 1;
}

static int search_module(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    if (contains(module, (uintptr_t)search_module) || (search->within && !contains(module, search->within)))
        return 0;
    struct tables tables = tables_of(module);
    for (size_t i = count_symbols(&tables); i-- && !search->found;) {
        const ElfW(Sym) *symbol = &tables.symbols[i];
        bool is_function = symbol->st_shndx != SHN_UNDEF && ELF32_ST_TYPE(symbol->st_info) == STT_FUNC;
        if (is_function && !strcmp(tables.names + symbol->st_name, search->name))
            search->found = module->dlpi_addr + symbol->st_value;
    }
    return search->found != 0;
}

/* In the module that holds `within`; if that is null, in the first other than this one that has it. */
void *find_function(const char *name, const void *within)
{
    struct search search = {name, (uintptr_t)within, 0};
    dl_iterate_phdr(search_module, &search);
    return (void *)search.found;
}
