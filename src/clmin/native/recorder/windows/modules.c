/* Finds the loaded module that holds an address, and the functions that modules export. */
#include "win32.h"

#include <winternl.h>

typedef void NTAPI module_visitor(LDR_DATA_TABLE_ENTRY *module, void *data, BOOLEAN *stops);
typedef NTSTATUS NTAPI module_enumerator(void *reserved, module_visitor *visit, void *data);

const IMAGE_NT_HEADERS *headers_of(const void *module)
{
    return (const void *)((const char *)module + ((const IMAGE_DOS_HEADER *)module)->e_lfanew);
}

const void *module_base(const void *address)
{
    MEMORY_BASIC_INFORMATION pages;
    return VirtualQuery(address, &pages, sizeof pages) && pages.Type == MEM_IMAGE ? pages.AllocationBase
                                                                                  : NULL;
}

const IMAGE_SECTION_HEADER *section_of(const void *module, uintptr_t address, size_t size)
{
    const IMAGE_NT_HEADERS *headers = headers_of(module);
    const IMAGE_SECTION_HEADER *part = IMAGE_FIRST_SECTION(headers);
    for (size_t left = headers->FileHeader.NumberOfSections; left--; part++) {
        uintptr_t offset = address - (uintptr_t)module - part->VirtualAddress;
        if (offset < part->Misc.VirtualSize && size <= part->Misc.VirtualSize - offset) return part;
    }
    return NULL;
}

/* A name must outlast the call, so each is kept, once. */
static const char *name_of(const void *module)
{
    static struct known {
        struct known *next;
        char *name;
    } * newest;
    wchar_t *wide = file_of((HMODULE)module);
    char *name = utf8_of(wide);
    give_memory(wide);
    if (!name) return "";
    with_slashes(name);
    struct known *known = LOAD(newest);
    while (known && strcmp(known->name, name)) known = known->next;
    if (known) return give_memory(name), known->name;
    if (!(known = take_memory(sizeof *known))) return name;
    *known = (struct known){LOAD(newest), name};
    STORE(newest, known); /* one that a race loses is only kept twice */
    return name;
}

/* Offsets count from the start of the image, as in Windows's own tools. */
bool find_module(uintptr_t code, struct loaded_module *module)
{
    const void *base = module_base((void *)code);
    const IMAGE_SECTION_HEADER *part = base ? section_of(base, code, 1) : NULL;
    if (!part || !(part->Characteristics & IMAGE_SCN_MEM_EXECUTE)) return false;
    uintptr_t start = (uintptr_t)base + part->VirtualAddress;
    *module = (struct loaded_module){.bias = (uintptr_t)base,
                                     .code_start = start,
                                     .code_end = start + part->Misc.VirtualSize,
                                     .name = name_of(base),
                                     .headers = base};
    return true;
}

const char *module_path(const struct loaded_module *module) { return module->name; }

/* One that is forwarded to another module is not this one's. */
void *export_of(const void *module, const char *name)
{
    const char *base = module;
    if (!base || headers_of(base)->OptionalHeader.Magic != IMAGE_NT_OPTIONAL_HDR_MAGIC) return NULL;
    IMAGE_DATA_DIRECTORY place = headers_of(base)->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_EXPORT];
    const IMAGE_EXPORT_DIRECTORY *table = (const void *)(base + place.VirtualAddress);
    for (size_t low = 0, high = place.Size ? table->NumberOfNames : 0; low < high;) {
        size_t middle = (low + high) / 2;
        int order = strcmp(name, base + ((const DWORD *)(base + table->AddressOfNames))[middle]);
        if (order < 0) high = middle;
        else low = middle + 1;
        if (order) continue;
        WORD ordinal = ((const WORD *)(base + table->AddressOfNameOrdinals))[middle];
        DWORD offset = ((const DWORD *)(base + table->AddressOfFunctions))[ordinal];
        return offset - place.VirtualAddress < place.Size ? NULL : (void *)(base + offset);
    }
    return NULL;
}

struct visit {
    bool (*function)(void *module, void *data);
    void *data;
};

static void NTAPI visit_module(LDR_DATA_TABLE_ENTRY *module, void *data, BOOLEAN *stops)
{
    const struct visit *visit = data;
    *stops = module->DllBase != OWN_MODULE && visit->function(module->DllBase, visit->data);
}

/* The loader's lock keeps them loaded meanwhile. */
void visit_modules(bool (*visit)(void *module, void *data), void *data)
{
    module_enumerator *enumerate = export_of(GetModuleHandleW(L"ntdll.dll"), "LdrEnumerateLoadedModules");
    enumerate(NULL, visit_module, &(struct visit){visit, data});
}

struct search {
    const char *name;
    void *found;
};

static bool has_function(void *module, void *data)
{
    struct search *search = data;
    return (search->found = export_of(module, search->name));
}

void *next_definition(const char *name)
{
    struct search search = {name, NULL};
    visit_modules(has_function, &search);
    return search.found;
}

void *find_function(const char *name, const void *within)
{
    return within ? export_of(module_base(within), name) : next_definition(name);
}

/* The address may be another library's stand-in. Any loader serves then, as it dispatches by the object. */
void *symbol_beside(const void *address, const char *name)
{
    void *found = export_of(module_base(address), name);
    return found || !address ? found : next_definition(name);
}
