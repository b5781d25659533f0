/* Unwinds a stopped thread with dbghelp.dll. It is loaded at run time, so that runs start without it. */
#include "win32.h"

#include <dbghelp.h>

enum { MAX_FRAMES = 40, LONGEST_SYMBOL = 400, NEAR_EXPORT = 1 << 10 };

#define DBGHELP(name) ((__typeof__(&name))(void *)GetProcAddress(library, #name))

/* Symbol servers know a module by the time of its link and its size. */
static void add_identity(struct buffer *text, const struct process *process, uintptr_t base)
{
    IMAGE_DOS_HEADER start;
    IMAGE_NT_HEADERS64 headers;
    if (read_memory(process, base, &start, sizeof start) && start.e_magic == IMAGE_DOS_SIGNATURE &&
        read_memory(process, base + (DWORD)start.e_lfanew, &headers, sizeof headers))
        add_text(text, "%08lx%lx", headers.FileHeader.TimeDateStamp, headers.OptionalHeader.SizeOfImage);
}

void add_backtrace(struct buffer *text, const struct stop *stop)
{
    static HMODULE library;
    HANDLE process = stop->process->handle;
    if (!library && !(library = LoadLibraryExW(L"dbghelp.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32))) return;
    /* The standard search can go to a symbol server. */
    DBGHELP(SymSetOptions)
    (SYMOPT_DEFERRED_LOADS | SYMOPT_UNDNAME | SYMOPT_IGNORE_NT_SYMPATH | SYMOPT_FAIL_CRITICAL_ERRORS);
    if (!DBGHELP(SymInitializeW)(process, L"", true)) return;
    CONTEXT registers = stop->registers;
    STACKFRAME64 frame = {.AddrPC = {registers.Rip, .Mode = AddrModeFlat},
                          .AddrStack = {registers.Rsp, .Mode = AddrModeFlat},
                          .AddrFrame = {registers.Rbp, .Mode = AddrModeFlat}};
    for (int count = 0; count < MAX_FRAMES; count++) {
        if (!DBGHELP(StackWalk64)(IMAGE_FILE_MACHINE_AMD64, process, stop->thread, &frame, &registers, NULL,
                                  DBGHELP(SymFunctionTableAccess64), DBGHELP(SymGetModuleBase64), NULL) ||
            !frame.AddrPC.Offset)
            break;
        char module[LONGEST_PATH];
        uintptr_t counter = frame.AddrPC.Offset, offset = find_module_of(stop->process, counter, module);
        SYMBOL_INFO *symbol = calloc(1, sizeof *symbol + LONGEST_SYMBOL);
        if (!symbol) break;
        *symbol = (SYMBOL_INFO){.SizeOfStruct = sizeof *symbol, .MaxNameLen = LONGEST_SYMBOL};
        DWORD64 distance = 0;
        /* With no symbols of its own, a module's code would go by whichever export comes before it. */
        bool is_named =
            DBGHELP(SymFromAddr)(process, counter - (count > 0), &distance, symbol) &&
            (distance < NEAR_EXPORT || (distance < symbol->Size && !(symbol->Flags & SYMFLAG_EXPORT)));
        add_text(text, "frame %llu x", offset);
        if (*module != '[') add_identity(text, stop->process, counter - offset);
        add_text(text, " %.400s\t%.500s\n", is_named ? symbol->Name : "", module);
        free(symbol);
    }
    DBGHELP(SymCleanup)(process);
}
