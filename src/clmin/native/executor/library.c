/* Finds OpenCL and its platforms. The library is chosen by the environment, never by the plan. */
#include "executor.h"

#include <dlfcn.h>
#include <pthread.h>

#define VENDOR_LIB (sizeof(void *) == 8 ? "lib64" : "lib")
enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, LONGEST_LOG = 32 << 10 };

typedef int32_t (*list_platform_devices)(void *, uint64_t, uint32_t, void **, uint32_t *);
typedef int32_t (*get_info)(void *, uint32_t, size_t, void *, size_t *);

static void *library, *addresses[FUNCTION_COUNT];
static struct {
    void *platform;
    struct target target;
} extensions[FUNCTION_COUNT];
static bool loaded;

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

void load_library(void)
{
    if (loaded) return;
    loaded = true;
    const char *chosen = getenv("CLMIN_LIBRARY");
    if (chosen && *chosen) {
        if (!(library = dlopen(chosen, RTLD_NOW | RTLD_GLOBAL)))
            leave(EXIT_NO_LIBRARY, "no OpenCL library: %s", dlerror());
        return;
    }
    /* A preloaded implementation, such as Oclgrind, comes first, as it would for a linked program. */
    library = RTLD_DEFAULT;
    if (dlsym(RTLD_DEFAULT, "clGetPlatformIDs")) return;
    library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_GLOBAL);
    if (!library) library = dlopen("libOpenCL.so", RTLD_NOW | RTLD_GLOBAL);
    if (!library) library = open_vendor_library();
    if (!library) leave(EXIT_NO_LIBRARY, "no OpenCL library: libOpenCL.so.1 was not found");
}

void unload_library(void)
{
    if (loaded && library != RTLD_DEFAULT) dlclose(library);
    loaded = false;
    memset(addresses, 0, sizeof addresses);
    memset(extensions, 0, sizeof extensions);
}

/* Pixel's library hands out its functions, once it has been told to. */
static void *handed_out(const char *name)
{
    static bool is_enabled;
    void (*enable)(void) = dlsym(library, "enableOpenCL");
    void *(*load_pointer)(const char *) = dlsym(library, "loadOpenCLPointer");
    if (enable && !is_enabled) enable();
    is_enabled = true;
    return load_pointer ? load_pointer(name) : NULL;
}

static void *symbol(const char *name)
{
    load_library();
    void *address = dlsym(library, name);
    if (!address) address = handed_out(name);
    if (!address) leave(EXIT_NO_LIBRARY, "no OpenCL library: the one in use lacks %s", name);
    return address;
}

static struct target extension(const struct function *function, void *platform)
{
    void *(*look_up)(void *, const char *) = symbol("clGetExtensionFunctionAddressForPlatform");
    struct target target = {look_up(platform, function->name), 0};
    if (!target.address) target.address = symbol(function->name);
    void *devices[MAX_DEVICES] = {0};
    if (function->has_revisions)
        ((list_platform_devices)symbol("clGetDeviceIDs"))(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, devices,
                                                          NULL);
    for (size_t i = 0; i < MAX_DEVICES && devices[i]; i++)
        target.lacks |= revisions_lacked(devices[i], (info_function)symbol("clGetDeviceInfo"));
    return target;
}

static struct target remembered_extension(unsigned function, void *platform)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    if (!extensions[function].target.address || extensions[function].platform != platform)
        extensions[function].target =
            extension(&FUNCTIONS[function], platform ? platform : find_platform("", 0));
    extensions[function].platform = platform;
    struct target target = extensions[function].target;
    pthread_mutex_unlock(&mutex);
    return target;
}

struct target find_target(unsigned function, void *platform)
{
    if (FUNCTIONS[function].is_extension) return remembered_extension(function, platform);
    void *address = __atomic_load_n(&addresses[function], __ATOMIC_RELAXED);
    if (!address) address = symbol(FUNCTIONS[function].name);
    __atomic_store_n(&addresses[function], address, __ATOMIC_RELAXED);
    return (struct target){address, 0};
}

void *core_function(unsigned function) { return find_target(function, NULL).address; }

static uint32_t get_platforms(void **platforms)
{
    uint32_t count = 0;
    uint64_t arguments[] = {MAX_PLATFORMS, (uintptr_t)platforms, (uintptr_t)&count};
    if (changed_call(CALL_clGetPlatformIDs, find_target(CALL_clGetPlatformIDs, NULL), arguments)) return 0;
    return count < MAX_PLATFORMS ? count : MAX_PLATFORMS;
}

uint32_t count_platforms(void) { return get_platforms((void *[MAX_PLATFORMS]){0}); }

void *find_platform(const char *name, size_t index)
{
    void *platforms[MAX_PLATFORMS];
    uint32_t count = get_platforms(platforms);
    if (!count) leave(EXIT_NO_LIBRARY, "no OpenCL library: no platform was found");
    void *found = platforms[index < count ? index : 0];
    for (uint32_t i = 0; *name && i < count; i++) {
        char actual[256] = "";
        ((get_info)symbol("clGetPlatformInfo"))(platforms[i], CL_PLATFORM_NAME, sizeof actual - 1, actual,
                                                NULL);
        if (strcmp(actual, name)) continue;
        found = platforms[i];
        break;
    }
    return found;
}

void print_build_log(void *program)
{
    typedef int32_t (*get_build_info)(void *, void *, uint32_t, size_t, void *, size_t *);
    get_build_info ask = (get_build_info)symbol("clGetProgramBuildInfo");
    void *devices[MAX_DEVICES] = {0};
    size_t size = 0;
    bool has_log =
        program &&
        !((get_info)symbol("clGetProgramInfo"))(program, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL) &&
        !ask(program, devices[0], CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = map_zeroed(size + 1);
    if (has_log) ask(program, devices[0], CL_PROGRAM_BUILD_LOG, size, log, NULL);
    fprintf(stderr, "build log:\n%.*s\nend of build log\n", LONGEST_LOG, log);
}

static void print_text(const char *function, void *object, uint32_t query)
{
    char text[256] = "";
    ((get_info)symbol(function))(object, query, sizeof text - 1, text, NULL);
    for (char *at = text; (at = strpbrk(at, "\t\n"));) *at = ' ';
    dprintf(RESULTS_FD, "\t%s", text);
}

static void print_device(void *device)
{
    uint64_t type = 0;
    ((get_info)symbol("clGetDeviceInfo"))(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    dprintf(RESULTS_FD, "device\t%llu", (unsigned long long)type);
    print_text("clGetDeviceInfo", device, CL_DEVICE_NAME);
    print_text("clGetDeviceInfo", device, CL_DEVICE_VERSION);
    print_text("clGetDeviceInfo", device, CL_DRIVER_VERSION);
    dprintf(RESULTS_FD, "\n");
}

/* ocl-icd and the Khronos loader both answer this query. A driver loaded directly is not asked. */
static void print_loader_version(void)
{
    enum { VERSION = 2, NAME = 3 };
    typedef int32_t (*loader_info)(uint32_t, size_t, void *, size_t *);
    void *(*look_up)(const char *) =
        getenv("CLMIN_LIBRARY") ? NULL : dlsym(library, "clGetExtensionFunctionAddress");
    loader_info ask = look_up ? (loader_info)look_up("clGetICDLoaderInfoOCLICD") : NULL;
    char name[64] = "", version[32] = "";
    if (ask && !ask(NAME, sizeof name - 1, name, NULL) && !ask(VERSION, sizeof version - 1, version, NULL))
        dprintf(RESULTS_FD, " (%s %s)", name, version);
}

void list_devices(void)
{
    void *platforms[MAX_PLATFORMS], *devices[MAX_DEVICES];
    Dl_info loader;
    if (dladdr(symbol("clGetPlatformIDs"), &loader)) {
        char *path = realpath(loader.dli_fname, NULL);
        dprintf(RESULTS_FD, "loader\t%s", path ? path : loader.dli_fname);
        print_loader_version();
        dprintf(RESULTS_FD, "\n");
        free(path);
    }
    for (uint32_t i = 0, count = get_platforms(platforms); i < count; i++) {
        dprintf(RESULTS_FD, "platform");
        print_text("clGetPlatformInfo", platforms[i], CL_PLATFORM_NAME);
        print_text("clGetPlatformInfo", platforms[i], CL_PLATFORM_VERSION);
        dprintf(RESULTS_FD, "\n");
        uint32_t found = 0;
        if (((list_platform_devices)symbol("clGetDeviceIDs"))(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES,
                                                              devices, &found))
            continue;
        for (uint32_t j = 0; j < found && j < MAX_DEVICES; j++) print_device(devices[j]);
    }
}
