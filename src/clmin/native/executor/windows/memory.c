/* The memory of a process that is being debugged: its modules, and breakpoints in them. */
#include "win32.h"

enum { BREAK = 0xCC, LARGEST_EXPORTS = 1 << 20 };

bool read_memory(const struct process *process, uintptr_t address, void *bytes, size_t size)
{
    return ReadProcessMemory(process->handle, (void *)address, bytes, size, NULL);
}

uintptr_t find_module_of(const struct process *process, uintptr_t address, char path[LONGEST_PATH])
{
    MEMORY_BASIC_INFORMATION region;
    wchar_t wide[LONGEST_PATH / 3];
    strcpy(path, "[unmapped]");
    if (!VirtualQueryEx(process->handle, (void *)address, &region, sizeof region) || region.State == MEM_FREE)
        return 0;
    strcpy(path, "[anonymous]");
    if (region.Type == MEM_IMAGE &&
        GetMappedFileNameW(process->handle, region.AllocationBase, wide, COUNT_OF(wide)))
        for (char *at = narrow(wide, path); (at = strchr(at, '\\'));) *at = '/';
    return address - (uintptr_t)region.AllocationBase;
}

/* Linkers keep the tables and the names within the directory. An address there names another module's
 * function. */
static DWORD offset_of_export(const char *copy, IMAGE_DATA_DIRECTORY place, const char *name)
{
#define HOLDS(offset, size)                                                                                  \
    ((offset) >= place.VirtualAddress && (offset)-place.VirtualAddress + (uint64_t)(size) <= place.Size)
#define AT(type, offset) ((const type *)(copy + ((offset)-place.VirtualAddress)))
    const IMAGE_EXPORT_DIRECTORY *exports = (const void *)copy;
    if (!HOLDS(exports->AddressOfNames, 4ULL * exports->NumberOfNames) ||
        !HOLDS(exports->AddressOfNameOrdinals, 2ULL * exports->NumberOfNames) ||
        !HOLDS(exports->AddressOfFunctions, 4ULL * exports->NumberOfFunctions))
        return 0;
    for (DWORD i = 0; i < exports->NumberOfNames; i++) {
        DWORD text = AT(DWORD, exports->AddressOfNames)[i],
              number = AT(WORD, exports->AddressOfNameOrdinals)[i];
        if (!HOLDS(text, strlen(name) + 1) || strcmp(AT(char, text), name) ||
            number >= exports->NumberOfFunctions)
            continue;
        DWORD offset = AT(DWORD, exports->AddressOfFunctions)[number];
        return HOLDS(offset, 1) ? 0 : offset;
    }
    return 0;
}

char *find_export(const struct process *process, char *module, const char *name)
{
    uintptr_t base = (uintptr_t)module;
    IMAGE_DOS_HEADER start;
    IMAGE_NT_HEADERS64 headers;
    if (!read_memory(process, base, &start, sizeof start) ||
        !read_memory(process, base + (DWORD)start.e_lfanew, &headers, sizeof headers) ||
        headers.FileHeader.Machine != IMAGE_FILE_MACHINE_AMD64)
        return NULL;
    IMAGE_DATA_DIRECTORY place = headers.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_EXPORT];
    char *copy = place.Size < LARGEST_EXPORTS ? calloc(1, place.Size + sizeof(IMAGE_EXPORT_DIRECTORY)) : NULL;
    bool is_read = copy && read_memory(process, base + place.VirtualAddress, copy, place.Size);
    DWORD offset = is_read ? offset_of_export(copy, place, name) : 0;
    free(copy);
    return offset ? module + offset : NULL;
}

void add_breakpoint(struct process *process, enum purpose purpose, char *address)
{
    for (struct breakpoint *each = process->breakpoints; address && each < process->breakpoints + BREAKPOINTS;
         each++) {
        if (each->address && each->address != address) continue;
        if (!each->address) *each = (struct breakpoint){.purpose = purpose, .address = address};
        return;
    }
}

void set_breakpoint(struct process *process, struct breakpoint *breakpoint, bool is_set)
{
    if (breakpoint->is_set == is_set) return;
    char byte = is_set ? (char)BREAK : breakpoint->original;
    if (is_set && !read_memory(process, (uintptr_t)breakpoint->address, &breakpoint->original, 1)) return;
    if (WriteProcessMemory(process->handle, breakpoint->address, &byte, 1, NULL)) breakpoint->is_set = is_set;
    FlushInstructionCache(process->handle, breakpoint->address, 1);
}

void set_breakpoints(struct process *process, enum purpose purpose, bool is_set)
{
    for (struct breakpoint *each = process->breakpoints; each < process->breakpoints + BREAKPOINTS; each++)
        if (each->purpose == purpose) set_breakpoint(process, each, is_set);
}

/* Wine 8 loses rbp when it shows a debugger an exception that the program has raised, and a C++ catch then
 * faults. So the branch that does so is taken out. One that nothing handles is still shown. */
void work_around_wine(const struct process *process)
{
    static const unsigned char if_debugged[] = {0x80, 0x78, 0x02, 0x00, 0x75}; /* cmpb $0, 2(%rax); jne */
    enum { LONGEST_FUNCTION = 160, NOTHING = 0x90 };
    char *code = FUNCTION_OF(L"ntdll.dll", "RtlRaiseException");
    for (int at = 0; FUNCTION_OF(L"ntdll.dll", "wine_get_version") && at < LONGEST_FUNCTION; at++)
        if (!memcmp(code + at, if_debugged, sizeof if_debugged))
            WriteProcessMemory(process->handle, code + at + sizeof if_debugged - 1,
                               (unsigned char[]){NOTHING, NOTHING}, 2, NULL);
}
