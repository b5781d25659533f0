#include "targets.h"
#include "../base/self.h"
#include "../base/tables.h"

#include <errno.h>

enum { MAX_MODULES = 128 };

/* A module that has called an exported function, and where its calls would have gone without us. */
static struct module {
    uintptr_t start, end;
    bool is_driver;
    void *targets[EXPORT_COUNT];
} modules[MAX_MODULES];
static unsigned module_count;
static void *latest_target;

bool is_driver_or_loader(const void *address)
{
    const void *base = module_base(address);
    return base && (base == module_base(symbol_beside(address, "clGetExtensionFunctionAddress")) ||
                    base == module_base(symbol_beside(address, "clIcdGetPlatformIDsKHR")));
}

static struct module *known_module(const void *caller)
{
    uintptr_t address = (uintptr_t)caller;
    for (unsigned i = 0, count = LOAD(module_count); i < count; i++)
        if (address >= LOAD(modules[i].start) && address < LOAD(modules[i].end)) return &modules[i];
    return NULL;
}

static struct module *new_module(const void *caller)
{
    uintptr_t address = (uintptr_t)caller;
    /* The dynamic linker has a lock of its own, so it is asked before ours is taken. */
    struct loaded_module found;
    bool is_loaded = find_module(address, &found);
    bool is_driver = is_driver_or_loader(caller);
    lock();
    struct module *module = &modules[module_count < MAX_MODULES ? module_count : MAX_MODULES - 1];
    for (size_t i = 0; i < EXPORT_COUNT; i++) STORE(module->targets[i], NULL);
    STORE(module->is_driver, is_driver);
    STORE(module->start, is_loaded ? found.code_start : address);
    STORE(module->end, is_loaded ? found.code_end : address + 1);
    if (module_count < MAX_MODULES) STORE(module_count, module_count + 1);
    unlock();
    return module;
}

/* With the lock held. Another module may be loaded at the addresses of one that has gone. */
void forget_callers(void) { STORE(module_count, 0); }

/* The global scope, then the caller's own libraries, which is where a private loader is. */
void *resolve(const char *name, const void *caller)
{
    void *target = next_definition(name);
    return target ? target : symbol_beside(caller, name);
}

RARE static void *find_target(struct module *module, unsigned function,
                                                         const void *caller, bool *from_driver)
{
    int saved_errno = errno;
    if (!module) module = new_module(caller);
    *from_driver = LOAD(module->is_driver);
    void *target = resolve(EXPORT_NAMES[function], caller);
    /* After a tail call the return address belongs to a module that knows nothing of OpenCL. */
    if (!target) target = symbol_beside(LOAD(latest_target), EXPORT_NAMES[function]);
    if (!target) target = find_function(EXPORT_NAMES[function], NULL);
    if (target && !*from_driver) STORE(latest_target, target);
    if (!target) complain("clmin: %s was called, but no OpenCL library has it\n", EXPORT_NAMES[function]);
    STORE(module->targets[function], target);
    errno = saved_errno;
    return target;
}

void *exported_target(unsigned function, const void *caller, bool *from_driver)
{
    struct module *module = known_module(caller);
    void *target = module ? LOAD(module->targets[function]) : NULL;
    if (!target) return find_target(module, function, caller, from_driver);
    *from_driver = LOAD(module->is_driver);
    return target;
}

int function_number(const char *name)
{
    for (int i = 0; i < FUNCTION_COUNT; i++)
        if (!strcmp(name, EXPORT_NAMES[i])) return i;
    return -1;
}
