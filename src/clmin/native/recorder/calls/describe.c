#include "describe.h"
#include "../../common/revisions.h"
#include "../base/self.h"
#include "../base/text.h"
#include "../store/lines.h"
#include "../model/lifetimes.h"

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
    if (*name) put_text_field(",\"name\":", name);
    if (*version) put_text_field(",\"version\":", version);
    if (*driver) put_text_field(",\"driver_version\":", driver);
    if (type) put_number_field(",\"type\":", type);
    if (alignment) put_number_field(",\"base_align\":", alignment);
    if (group_size) put_number_field(",\"max_work_group_size\":", group_size);
    if (owner) {
        PUT(",\"platform\":");
        put_name(owner->name, 0);
    }
    store_line();
    unlock();
}

/* Without the lock, since it calls the driver. `real` says which library to ask. */
APART void describe_new_objects(void *real)
{
    while (LOAD_RELAXED(undescribed_count)) {
        struct object object;
        lock();
        bool is_taken = take_undescribed(&object);
        unlock();
        if (!is_taken) return;
        void *ask =
            symbol_beside(real, object.name.kind == KIND_DEVICE ? "clGetDeviceInfo" : "clGetPlatformInfo");
        if (ask) describe(&object, (info_function)ask);
    }
}
