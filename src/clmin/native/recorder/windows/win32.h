/* What the files for Windows share. */
#pragma once
#define WIN32_LEAN_AND_MEAN
#undef _WIN32_WINNT
#define _WIN32_WINNT 0x0A00
#include "../system.h"

#include <windows.h>

extern IMAGE_DOS_HEADER __ImageBase;
#define OWN_MODULE ((HMODULE)&__ImageBase)

/* texts.c. What they return is on a heap of our own, or NULL. */
void *take_memory(size_t size); /* zeroed */
void give_memory(void *block);
char *utf8_of(const wchar_t *text);
wchar_t *wide_of(const char *text);
wchar_t *file_of(HMODULE module);

/* modules.c. Unlike GetProcAddress, these are safe on a module that has yet to be initialised. */
const IMAGE_NT_HEADERS *headers_of(const void *module);
const IMAGE_SECTION_HEADER *section_of(const void *module, uintptr_t address, size_t size);
void *export_of(const void *module, const char *name);
void visit_modules(bool (*visit)(void *module, void *data), void *data); /* until it returns true */

/* process.c */
uint64_t nanoseconds_of(FILETIME time);
void note_main_thread(void);
void keep_other_threads_out(void);

/* hooks_imports.c. `more` ends with a null name, and may be null itself. */
struct hook {
    const char *name;
    void *function;
};
void begin_intercepting(const struct hook *more, const wchar_t *variable_of_children);
