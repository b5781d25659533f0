/* Asks the driver what a platform or device is, so that a replay can find it again by name. */
#include "recorder.h"

static struct object waiting[64];
static size_t waiting_count;

void describe_later(const struct object *object)
{
    if (waiting_count == COUNT_OF(waiting)) return;
    waiting[waiting_count] = *object;
    __atomic_store_n(&waiting_count, waiting_count + 1, __ATOMIC_RELAXED);
}

static void put_fact(const char *key, const char *text)
{
    if (!*text) return;
    put_text(key);
    put_quoted(text, strlen(text));
}

static void put_quantity(const char *key, uint64_t value)
{
    if (!value) return;
    put_text(key);
    put_unsigned(value);
}

static void describe(const struct object *object, info_function ask)
{
    bool is_device = object->name.kind == KIND_DEVICE;
    char name[256] = "", version[256] = "", driver[128] = "";
    uint64_t type = 0;
    uint32_t alignment = 0;
    size_t group_size = 0;
    void *platform = NULL;
    ask(object->address, is_device ? CL_DEVICE_NAME : CL_PLATFORM_NAME, sizeof name - 1, name, NULL);
    ask(object->address, is_device ? CL_DEVICE_VERSION : CL_PLATFORM_VERSION, sizeof version - 1, version,
        NULL);
    if (is_device) {
        ask(object->address, CL_DRIVER_VERSION, sizeof driver - 1, driver, NULL);
        ask(object->address, CL_DEVICE_TYPE, sizeof type, &type, NULL);
        ask(object->address, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof alignment, &alignment, NULL);
        ask(object->address, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof group_size, &group_size, NULL);
        ask(object->address, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    }
    unsigned lacks = is_device ? revisions_lacked(object->address, ask) : 0;
    lock();
    struct object *described = find_object(object->address);
    if (described) described->lacks = lacks;
    struct object *owner = platform ? known_object(KIND_PLATFORM, platform) : NULL;
    PUT("{\"describe\":");
    put_name(object->name, 0);
    put_fact(",\"name\":", name);
    put_fact(",\"version\":", version);
    put_fact(",\"driver_version\":", driver);
    put_quantity(",\"type\":", type);
    put_quantity(",\"base_align\":", alignment);
    put_quantity(",\"max_work_group_size\":", group_size);
    if (owner) {
        PUT(",\"platform\":");
        put_name(owner->name, 0);
    }
    store_line();
    unlock();
}

/* Without the lock, since it calls the driver. `real` says which library to ask. */
void describe_new_objects(void *real)
{
    while (__atomic_load_n(&waiting_count, __ATOMIC_RELAXED)) {
        lock();
        struct object object = {0};
        if (waiting_count) {
            object = waiting[0];
            memmove(waiting, waiting + 1, (waiting_count - 1) * sizeof *waiting);
            __atomic_store_n(&waiting_count, waiting_count - 1, __ATOMIC_RELAXED);
        }
        unlock();
        void *ask =
            symbol_beside(real, object.name.kind == KIND_DEVICE ? "clGetDeviceInfo" : "clGetPlatformInfo");
        if (ask && object.address) describe(&object, (info_function)ask);
    }
}
