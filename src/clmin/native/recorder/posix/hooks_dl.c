/* Gets between the application and the dynamic linker. The workaround library uses this too. */
#include "posix.h"
#include "../hooks.h"

#include <dlfcn.h>

/* Leaves the message that dlerror gives. */
static void *not_found(const char *name) { return next_definition(name); }

__attribute__((noinline)) static void *look_up_opencl(void *library, const char *name, const void *caller)
{
    bool from_driver = is_in_driver() || is_driver_or_loader(caller);
    bool is_opencl = function_number(name) >= 0 || real_dlsym()(library, "clGetPlatformIDs");
    void *real = real_dlsym()(library, name);
    /* Our own export must not make a function appear that the application's libraries lack. */
    bool look_further = real ? is_ours(real) : library == RTLD_DEFAULT;
    if (look_further && !(real = resolve(name, caller))) return not_found(name);
    if (!real || from_driver || !is_opencl) return real;
    return on_function_found(library == RTLD_DEFAULT ? NULL : library, name, real);
}

/* Pixel's library hands out every function through this one. */
static void *(*real_load_pointer)(const char *);

static void *load_pointer(const char *name)
{
    return on_function_found(NULL, name, LOAD(real_load_pointer)(name));
}

static void *look_up_pointer_loader(void *library, const char *name)
{
    void *real = real_dlsym()(library, name);
    if (real) STORE(real_load_pointer, (void *(*)(const char *))real);
    return real ? (void *)load_pointer : NULL;
}

/* dlsym looks at its caller to resolve RTLD_NEXT and RTLD_DEFAULT, so forwarding must be a tail call. */
EXPORT UNSANITIZED void *dlsym(void *library, const char *name)
{
    if (name[0] == 'c' && name[1] == 'l' && name[2] >= 'A' && name[2] <= 'Z') {
        if (library != RTLD_NEXT) return look_up_opencl(library, name, CALLER());
        if (function_number(name) >= 0 && !resolve(name, CALLER())) return not_found(name);
    }
    if (name[0] == 'l' && library != RTLD_NEXT && !strcmp(name, "loadOpenCLPointer") && !is_in_driver())
        return look_up_pointer_loader(library, name);
    return real_dlsym()(library, name);
}

EXPORT int dlclose(void *library)
{
    before_library_closes(library);
    int result = real_dlclose(library);
    after_library_closed();
    return result;
}
