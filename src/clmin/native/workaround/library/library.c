/* Stands between the application and OpenCL. The recorder's code finds the real functions. */
#include "library.h"
#include "../../common/revisions.h"
#include "../../recorder/base/self.h"
#include "../../recorder/hooks.h"

enum { MOST_DEVICES = 64, BAD_INPUT = 2 };

struct target real_functions[FUNCTION_COUNT][STAND_INS];
void *core_functions[FUNCTION_COUNT];
static void *in_loader; /* any of its functions */

void load_rules_or_exit(const char *path)
{
    const char *error = load_rules_file(path);
    if (error) {
        complain("clmin: %s\n", error);
        _Exit(BAD_INPUT);
    }
    /* The one hands out extension functions, and the other is where a loader looks for layers. */
    touch(CALL_clGetExtensionFunctionAddressForPlatform);
    touch(CALL_clGetPlatformIDs);
}

void *core_function(unsigned function)
{
    void *found = LOAD(core_functions[function]);
    if (!found)
        STORE(core_functions[function], found = symbol_beside(LOAD(in_loader), FUNCTIONS[function].name));
    return found;
}

/* A function that no rule touches is handed out as it is, and so costs nothing. */
void *stand_in(unsigned function, struct target real)
{
    void *found = NULL;
    lock();
    for (size_t i = 0; is_touched(function) && !found && i < STAND_INS; i++) {
        struct target *slot = &real_functions[function][i];
        if (!slot->address && real.address != STAND_IN_FUNCTIONS[function][i]) *slot = real;
        if (slot->address == real.address || real.address == STAND_IN_FUNCTIONS[function][i])
            found = STAND_IN_FUNCTIONS[function][i];
    }
    unlock();
    return found ? found : real.address;
}

static void *extension_function(word platform, const char *name, void *real)
{
    int function = real && name ? function_number(name) : -1;
    if (function < 0) return real;
    struct target target = {real, 0};
    void *devices[MOST_DEVICES] = {0};
    if (FUNCTIONS[function].has_revisions)
        DRIVER(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, WORD(devices));
    for (size_t i = 0; i < MOST_DEVICES && devices[i]; i++)
        target.lacks |= revisions_lacked(devices[i], (info_function)core_function(CALL_clGetDeviceInfo));
    return stand_in((unsigned)function, target);
}

word intercepted(unsigned function, struct target target, word *arguments)
{
    if (!FUNCTIONS[function].is_extension && !LOAD(in_loader)) STORE(in_loader, target.address);
    word result = changed_call(function, target, arguments);
    if (function != CALL_clGetExtensionFunctionAddressForPlatform) return result;
    return WORD(extension_function(arguments[0], POINTER(arguments[1]), POINTER(result)));
}

void *on_function_found(void *library, const char *name, void *real)
{
    (void)library;
    int function = real ? function_number(name) : -1;
    return function < 0 ? real : stand_in((unsigned)function, (struct target){real, 0});
}

void before_library_closes(const void *library) { (void)library; }

void after_library_closed(void)
{
    lock();
    forget_callers();
    unlock();
    if (!LOAD(in_loader) || module_base(LOAD(in_loader))) return;
    STORE(in_loader, NULL);
    memset(core_functions, 0, sizeof core_functions);
    memset(real_functions, 0, sizeof real_functions);
}
