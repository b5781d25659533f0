/* Finds OpenCL and its platforms. The library is chosen by the environment, never by the plan. */
#include "executor.h"

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, LONGEST_LOG = 32 << 10 };

typedef int32_t (*list_platform_devices)(void *, uint64_t, uint32_t, void **, uint32_t *);
typedef int32_t (*get_info)(void *, uint32_t, size_t, void *, size_t *);

static void *library, *addresses[FUNCTION_COUNT];
static struct {
    void *platform;
    struct target target;
} extensions[FUNCTION_COUNT];
static bool loaded;
static bool is_chosen; /* by the user, in place of a loader */

void load_library(void)
{
    if (loaded) return;
    loaded = true;
    static char chosen[LONGEST_PATH];
    is_chosen = get_variable("CLMIN_LIBRARY", chosen);
    library = is_chosen ? open_library(chosen) : open_usual_library();
}

void unload_library(void)
{
    if (loaded) close_library(library);
    loaded = false;
    memset(addresses, 0, sizeof addresses);
    memset(extensions, 0, sizeof extensions);
}

/* Pixel's library hands out its functions, once it has been told to. */
static void *handed_out(const char *name)
{
    static bool is_enabled;
    void (*enable)(void) = find_symbol(library, "enableOpenCL");
    void *(*load_pointer)(const char *) = find_symbol(library, "loadOpenCLPointer");
    if (enable && !is_enabled) enable();
    is_enabled = true;
    return load_pointer ? load_pointer(name) : NULL;
}

static void *symbol(const char *name)
{
    load_library();
    void *address = find_symbol(library, name);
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
    static bool lock;
    take_spin_lock(&lock);
    if (!extensions[function].target.address || extensions[function].platform != platform)
        extensions[function].target =
            extension(&FUNCTIONS[function], platform ? platform : find_platform("", 0));
    extensions[function].platform = platform;
    struct target target = extensions[function].target;
    give_spin_lock(&lock);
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

/* A driver may crash at any query, so what is known by then is written at once. */
static void list_text(const char *text) { write_all(channel(RESULTS), text, strlen(text)); }

static void print_text(const char *function, void *object, uint32_t query)
{
    char text[256] = "";
    ((get_info)symbol(function))(object, query, sizeof text - 1, text, NULL);
    for (char *at = text; (at = strpbrk(at, "\t\n"));) *at = ' ';
    list_text("\t");
    list_text(text);
}

static void print_device(void *device)
{
    uint64_t type = 0;
    ((get_info)symbol("clGetDeviceInfo"))(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    char start[32];
    snprintf(start, sizeof start, "device\t%llu", (unsigned long long)type);
    list_text(start);
    print_text("clGetDeviceInfo", device, CL_DEVICE_NAME);
    print_text("clGetDeviceInfo", device, CL_DEVICE_VERSION);
    print_text("clGetDeviceInfo", device, CL_DRIVER_VERSION);
    list_text("\n");
}

/* ocl-icd and the Khronos loader both answer this query. A driver loaded directly is not asked. */
static void print_loader_version(void)
{
    enum { VERSION = 2, NAME = 3 };
    typedef int32_t (*loader_info)(uint32_t, size_t, void *, size_t *);
    void *(*look_up)(const char *) = is_chosen ? NULL : find_symbol(library, "clGetExtensionFunctionAddress");
    loader_info ask = look_up ? (loader_info)look_up("clGetICDLoaderInfoOCLICD") : NULL;
    char name[64] = "", version[32] = "";
    if (!ask || ask(NAME, sizeof name - 1, name, NULL) || ask(VERSION, sizeof version - 1, version, NULL))
        return;
    char both[sizeof name + sizeof version + 4];
    snprintf(both, sizeof both, " (%s %s)", name, version);
    list_text(both);
}

void list_devices(void)
{
    void *platforms[MAX_PLATFORMS], *devices[MAX_DEVICES];
    char loader[LONGEST_PATH];
    if (path_of_code(symbol("clGetPlatformIDs"), loader)) {
        list_text("loader\t");
        list_text(loader);
        print_loader_version();
        list_text("\n");
    }
    for (uint32_t i = 0, count = get_platforms(platforms); i < count; i++) {
        list_text("platform");
        print_text("clGetPlatformInfo", platforms[i], CL_PLATFORM_NAME);
        print_text("clGetPlatformInfo", platforms[i], CL_PLATFORM_VERSION);
        list_text("\n");
        uint32_t found = 0;
        if (((list_platform_devices)symbol("clGetDeviceIDs"))(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES,
                                                              devices, &found))
            continue;
        for (uint32_t j = 0; j < found && j < MAX_DEVICES; j++) print_device(devices[j]);
    }
}
