/* Finds the loaded module that holds an address. */
#include "posix.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

struct loaded_module from_linker(const struct dl_phdr_info *info)
{
    return (struct loaded_module){.bias = info->dlpi_addr,
                                  .name = info->dlpi_name ? info->dlpi_name : "",
                                  .headers = info->dlpi_phdr,
                                  .header_count = info->dlpi_phnum};
}

const ElfW(Phdr) *segment_of(const struct loaded_module *module, uintptr_t address)
{
    const ElfW(Phdr) *part = module->headers;
    for (size_t left = module->header_count; left--; part++)
        if (part->p_type == PT_LOAD && address - module->bias - part->p_vaddr < part->p_memsz) return part;
    return NULL;
}

bool holds(const struct loaded_module *module, uintptr_t start, size_t size, unsigned flags)
{
    const ElfW(Phdr) *part = segment_of(module, start);
    return part && size <= module->bias + part->p_vaddr + part->p_memsz - start &&
           (part->p_flags & flags) == flags;
}

static void find_build_id(struct loaded_module *module)
{
    const ElfW(Phdr) *part = module->headers;
    for (size_t left = module->header_count; left--; part++) {
        uintptr_t at = module->bias + part->p_vaddr, end = at + part->p_memsz;
        uintptr_t padding = part->p_align == 8 ? 7 : 3;
        if (part->p_type != PT_NOTE || !holds(module, at, part->p_memsz, PF_R)) continue;
        while (at + sizeof(ElfW(Nhdr)) <= end) {
            const ElfW(Nhdr) *note = (const void *)at;
            uintptr_t data = ((uintptr_t)(note + 1) + note->n_namesz + padding) & ~padding;
            if (data > end || note->n_descsz > end - data) break;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4)) {
                module->build_id = (const void *)data;
                module->build_id_size = note->n_descsz;
            }
            at = (data + note->n_descsz + padding) & ~padding;
        }
    }
}

struct module_search {
    uintptr_t code;
    struct loaded_module *found;
};

static int take_if_holder(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct module_search *search = data;
    struct loaded_module module = from_linker(info);
    const ElfW(Phdr) *part = segment_of(&module, search->code);
    if (!part || !(part->p_flags & PF_X)) return 0;
    module.code_start = module.bias + part->p_vaddr;
    module.code_end = module.code_start + part->p_memsz;
    find_build_id(&module);
    *search->found = module;
    return 1;
}

bool find_module(uintptr_t code, struct loaded_module *module)
{
    return dl_iterate_phdr(take_if_holder, &(struct module_search){code, module});
}

static const char *file_of(const struct loaded_module *module)
{
    return *module->name ? module->name : "/proc/self/exe";
}

const char *module_path(const struct loaded_module *module)
{
    static char path[PATH_MAX];
    return realpath(file_of(module), path) ? path : module->name;
}

bool module_time(const struct loaded_module *module, uint64_t *nanoseconds)
{
    struct stat file;
    if (stat(file_of(module), &file)) return false;
    *nanoseconds = (uint64_t)file.st_mtim.tv_sec * 1000000000 + (uint64_t)file.st_mtim.tv_nsec;
    return true;
}

const void *module_base(const void *address)
{
    Dl_info info;
    return address && dladdr(address, &info) ? info.dli_fbase : NULL;
}

bool is_ours(const void *address) { return module_base(address) == module_base((void *)is_ours); }
