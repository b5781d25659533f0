/* Gets between the application and OpenCL however it looks functions up, and finds the real ones. */
#include "recorder.h"
#include "sites.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>

enum { MAX_MODULES = 128, MAX_LIBRARIES = 16 };

/* A module that has called an exported function, and where its calls would have gone without us. */
static struct module {
    uintptr_t start, end;
    bool is_driver;
    void *targets[EXPORT_COUNT];
} modules[MAX_MODULES];
static unsigned module_count;
static void *opened_libraries[MAX_LIBRARIES], *latest_target;

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

typedef void *(*dlsym_function)(void *, const char *);

/* Sanitizers call dlsym before their own runtime is ready. */
__attribute__((no_sanitize("thread", "address"))) static dlsym_function real_dlsym(void)
{
    static void *found;
#ifdef __GLIBC__
    static const char *const versions[] = {
        "GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17", "GLIBC_2.4", "GLIBC_2.27", "GLIBC_2.0",
    };
    for (size_t i = 0; !found && i < COUNT_OF(versions); i++) found = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
#endif
    if (!found) found = find_function("dlsym", NULL);
    return (dlsym_function)found;
}

__attribute__((no_sanitize("thread", "address"))) void *next_definition(const char *name)
{
    /* Not a tail call: RTLD_NEXT goes by the return address. */
    void *volatile found = real_dlsym()(RTLD_NEXT, name);
    return found;
}

static int real_dlclose(void *library)
{
    return ((int (*)(void *))real_dlsym()(RTLD_NEXT, "dlclose"))(library);
}

static const void *base_of(const void *address)
{
    Dl_info info;
    return address && dladdr(address, &info) ? info.dli_fbase : NULL;
}

bool share_module(const void *one, const void *other) { return base_of(one) == base_of(other); }

static bool is_ours(const void *address) { return share_module(address, (void *)is_ours); }

/* Looks in the module that holds the address, and in what that module links to. */
void *symbol_beside(void *address, const char *name)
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

static bool is_driver_or_loader(const void *address)
{
    const void *base = base_of(address);
    return base && (base == base_of(symbol_beside((void *)address, "clGetExtensionFunctionAddress")) ||
                    base == base_of(symbol_beside((void *)address, "clIcdGetPlatformIDsKHR")));
}

static int find_segment(struct dl_phdr_info *info, size_t size, void *result)
{
    (void)size;
    uintptr_t *range = result;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr,
                  end = start + info->dlpi_phdr[i].p_memsz;
        if (info->dlpi_phdr[i].p_type != PT_LOAD || range[0] < start || range[0] >= end) continue;
        range[0] = start;
        range[1] = end;
        return 1;
    }
    return 0;
}

static struct module *module_of(const void *caller)
{
    uintptr_t address = (uintptr_t)caller, range[2] = {address, address + 1};
    for (unsigned i = 0, count = LOAD(module_count); i < count; i++)
        if (address >= LOAD(modules[i].start) && address < LOAD(modules[i].end)) return &modules[i];
    /* The dynamic linker has a lock of its own, so it is asked before ours is taken. */
    dl_iterate_phdr(find_segment, range);
    bool is_driver = is_driver_or_loader(caller);
    lock();
    struct module *module = &modules[module_count < MAX_MODULES ? module_count : MAX_MODULES - 1];
    for (size_t i = 0; i < EXPORT_COUNT; i++) STORE(module->targets[i], NULL);
    STORE(module->is_driver, is_driver);
    STORE(module->start, range[0]);
    STORE(module->end, range[1]);
    if (module_count < MAX_MODULES) STORE(module_count, module_count + 1);
    unlock();
    return module;
}

/* The global scope, then the caller's own libraries, which is where a private loader is. */
static void *resolve(const char *name, const void *caller)
{
    void *target = real_dlsym()(RTLD_NEXT, name);
    return target ? target : symbol_beside((void *)caller, name);
}

void *exported_target(unsigned function, const void *caller, bool *from_driver)
{
    int saved_errno = errno;
    struct module *module = module_of(caller);
    *from_driver = LOAD(module->is_driver);
    void *target = LOAD(module->targets[function]);
    if (!target) {
        target = resolve(EXPORT_NAMES[function], caller);
        /* After a tail call the return address belongs to a module that knows nothing of OpenCL. */
        if (!target) target = symbol_beside(LOAD(latest_target), EXPORT_NAMES[function]);
        if (!target) target = find_function(EXPORT_NAMES[function], NULL);
        if (target && !*from_driver) STORE(latest_target, target);
        if (!target)
            dprintf(2, "clmin: %s was called, but no OpenCL library has it\n", EXPORT_NAMES[function]);
        STORE(module->targets[function], target);
    }
    errno = saved_errno;
    return target;
}

static int function_number(const char *name)
{
    for (int i = 0; i < FUNCTION_COUNT; i++)
        if (!strcmp(name, EXPORT_NAMES[i])) return i;
    return -1;
}

static bool is_stand_in(int function, const void *address)
{
    for (int i = 0; i < STAND_INS; i++)
        if (address == STAND_IN_ADDRESSES[function][i]) return true;
    return false;
}

/* With the lock held. */
void *stand_in_for(const char *name, void *real)
{
    int function = real && name ? function_number(name) : -1;
    if (!real || !name || (function >= 0 && is_stand_in(function, real))) return real;
    for (int i = 0; function >= 0 && i < STAND_INS; i++) {
        if (!stand_in_targets[function][i]) stand_in_targets[function][i] = real;
        if (stand_in_targets[function][i] == real) return STAND_IN_ADDRESSES[function][i];
    }
    for (int i = 0; i < UNRECORDED_COUNT; i++) {
        if (!unrecorded[i].real) {
            snprintf(unrecorded[i].name, sizeof unrecorded[i].name, "%s", name);
            unrecorded[i].real = real;
        }
        if (unrecorded[i].real == real) return UNRECORDED_STAND_INS[i];
    }
    if (trace_is_open()) mark_lossy(name, "looked up; calls to it are not recorded");
    return real;
}

/* No OpenCL function takes floating-point values or this many words, so any can be forwarded blind. */
word call_unrecorded(const char *name, void *real, ANY_PARAMETERS)
{
    word (*forward)(ANY_PARAMETERS) = (word (*)(ANY_PARAMETERS))real;
    struct call call;
    if (!real) return (word)CL_INVALID_OPERATION;
    if (!begin_call(&call, "host.unrecorded", ROLE_HOST, real)) return forward(ANY_ARGUMENTS);
    mark_lossy(name, "called, but not recorded");
    PUT("\"function\":");
    put_quoted(name, strlen(name));
    store_entry(&call);
    word result = forward(ANY_ARGUMENTS);
    begin_result(&call);
    note_foreign((void *)result);
    store_result(&call, false);
    return result;
}

static void remember_library(void *library)
{
    for (size_t i = 0; i < MAX_LIBRARIES; i++) {
        if (!opened_libraries[i]) opened_libraries[i] = library;
        if (opened_libraries[i] == library) return;
    }
}

/* Leaves the message that dlerror gives. As a tail call it would search from the application, and find us. */
static void *not_found(const char *name)
{
    void *volatile nothing = real_dlsym()(RTLD_NEXT, name);
    return nothing;
}

__attribute__((noinline)) static void *look_up_opencl(void *library, const char *name, const void *caller)
{
    bool from_driver = self.depth || is_driver_or_loader(caller);
    bool is_opencl = function_number(name) >= 0 || real_dlsym()(library, "clGetPlatformIDs");
    void *real = real_dlsym()(library, name);
    /* Our own export must not make a function appear that the application's libraries lack. */
    bool look_further = real ? is_ours(real) : library == RTLD_DEFAULT;
    if (look_further && !(real = resolve(name, caller))) return not_found(name);
    if (!real || from_driver || !is_opencl) return real;
    lock();
    if (library != RTLD_DEFAULT) remember_library(library);
    void *stand_in = stand_in_for(name, real);
    unlock();
    return stand_in;
}

/* Pixel's library hands out every function through this one. */
static void *(*real_load_pointer)(const char *);

static void *load_pointer(const char *name)
{
    void *real = LOAD(real_load_pointer)(name);
    lock();
    void *stand_in = stand_in_for(name, real);
    unlock();
    return stand_in;
}

static void *look_up_pointer_loader(void *library, const char *name)
{
    void *real = real_dlsym()(library, name);
    if (real) STORE(real_load_pointer, (void *(*)(const char *))real);
    return real ? (void *)load_pointer : NULL;
}

/* dlsym looks at its caller to resolve RTLD_NEXT and RTLD_DEFAULT, so forwarding must be a tail call. */
EXPORT __attribute__((no_sanitize("thread", "address"))) void *dlsym(void *library, const char *name)
{
    if (name[0] == 'c' && name[1] == 'l' && name[2] >= 'A' && name[2] <= 'Z') {
        if (library != RTLD_NEXT) return look_up_opencl(library, name, CALLER());
        if (function_number(name) >= 0 && !resolve(name, CALLER())) return not_found(name);
    }
    if (name[0] == 'l' && library != RTLD_NEXT && !strcmp(name, "loadOpenCLPointer") && !self.depth)
        return look_up_pointer_loader(library, name);
    return real_dlsym()(library, name);
}

EXPORT int dlclose(void *library)
{
    bool is_opencl = false;
    lock();
    for (size_t i = 0; i < MAX_LIBRARIES; i++) is_opencl = is_opencl || opened_libraries[i] == library;
    unlock();
    if (is_opencl && !self.depth) mark_event("host.unload");
    begin_unloading();
    int result = real_dlclose(library);
    end_unloading();
    /* Another module may be loaded at the same addresses. */
    lock();
    STORE(module_count, 0);
    unlock();
    return result;
}
