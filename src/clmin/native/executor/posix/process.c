/* This process: its libraries and its state. */
#include "posix.h"

#include <dlfcn.h>
#include <locale.h>

#include "../../common/state.h"

#define VENDOR_LIB (sizeof(void *) == 8 ? "lib64" : "lib")

void *open_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (!library) leave(EXIT_NO_LIBRARY, "no OpenCL library: %s", dlerror());
    return library;
}

static void *open_vendor_library(void)
{
    static const char *const places[][2] = {
        {"/vendor", "libOpenCL.so"}, {"/system/vendor", "libOpenCL.so"},
        {"/system", "libOpenCL.so"}, {"/vendor", "egl/libGLES_mali.so"},
        {"/vendor", "libPVROCL.so"}, {"/vendor", "libOpenCL-pixel.so"},
    };
    void *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(places); i++) {
        char path[128];
        snprintf(path, sizeof path, "%s/%s/%s", places[i][0], VENDOR_LIB, places[i][1]);
        found = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    }
    return found;
}

void *open_usual_library(void)
{
    /* A preloaded implementation, such as Oclgrind, comes first, as it would for a linked program. */
    if (dlsym(RTLD_DEFAULT, "clGetPlatformIDs")) return RTLD_DEFAULT;
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_GLOBAL);
    if (!library) library = dlopen("libOpenCL.so", RTLD_NOW | RTLD_GLOBAL);
    if (!library) library = open_vendor_library();
    if (!library) leave(EXIT_NO_LIBRARY, "no OpenCL library: libOpenCL.so.1 was not found");
    return library;
}

void close_library(void *library)
{
    if (library != RTLD_DEFAULT) dlclose(library);
}

void *find_symbol(void *library, const char *name) { return dlsym(library, name); }

bool path_of_code(const void *address, char path[LONGEST_PATH])
{
    Dl_info module;
    if (!dladdr(address, &module)) return false;
    if (!realpath(module.dli_fname, path)) snprintf(path, LONGEST_PATH, "%s", module.dli_fname);
    return true;
}

char **begin_process(int *count, char **words)
{
    (void)count;
    return words;
}

int run_system_command(char **words) { return strcmp(*words, "confine") ? -1 : confine(words + 1); }

bool get_variable(const char *name, char value[LONGEST_PATH])
{
    const char *found = getenv(name);
    return found && snprintf(value, LONGEST_PATH, "%s", found) > 0;
}

void set_process_state(const char *what, const char *name, const char *value)
{
    if (!strcmp(what, "env")) setenv(name, value, 1);
    if (!strcmp(what, "locale") && !setlocale(LC_ALL, value))
        fprintf(stderr, "clmin: this machine lacks the locale %s\n", value);
    for (size_t i = 0; !strcmp(what, "ignore_signal") && i < COUNT_OF(IGNORABLE_SIGNALS); i++)
        if (!strcmp(name, IGNORABLE_SIGNALS[i].name)) signal(IGNORABLE_SIGNALS[i].number, SIG_IGN);
    for (size_t i = 0; !strcmp(what, "limit") && i < COUNT_OF(LIMITS); i++)
        if (!strcmp(name, LIMITS[i].name)) set_limit(LIMITS[i].number, (rlim_t)strtoull(value, NULL, 10));
    for (size_t i = 0; !strcmp(what, "fp_traps") && i < COUNT_OF(FP_TRAPS); i++)
        (strstr(value, FP_TRAPS[i].name) ? feenableexcept : fedisableexcept)(FP_TRAPS[i].number);
}

void call_on_main_stack(void (*function)(void *), void *argument) { function(argument); }

void flush_streams(void) { fflush(NULL); }

_Noreturn void quit(int status) { _exit(status); }
