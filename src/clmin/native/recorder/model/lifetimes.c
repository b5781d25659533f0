#include "lifetimes.h"
#include "../../common/named.h"
#include "../system.h"
#include "../base/memory.h"
#include "regions.h"
#include "host.h"

static struct object undescribed[64];
size_t undescribed_count;

static void drop_attachments(struct object *object)
{
    drop_last_map(object);
    while (object->writable_maps) leave_list(object->writable_maps, PEERS);
    drop_holder(object->region);
    deallocate(object->arguments);
    for (size_t i = 0; i < object->sync_point_count; i++) forget_name(object->sync_points[i].name);
    deallocate(object->sync_points);
    const struct region *on_device =
        object->address_on_device ? svm_containing(object->address_on_device) : NULL;
    if (on_device && on_device->name.number == object->device_address.number)
        note_svm_free(1, &object->address_on_device);
    deallocate(object->source);
    forget_name(object->binary_sizes.name);
    deallocate(object->binary_sizes.bytes);
    *object = (struct object){.address = object->address,
                              .name = object->name,
                              .lacks = object->lacks,
                              .pixel_size = object->pixel_size};
}

struct object *new_object(enum kind kind, const void *address)
{
    struct object *object = place_object(address);
    if (!object) return NULL;
    if (object->name.number) {
        forget_name(object->name);
        drop_attachments(object);
    }
    *object = (struct object){.address = address, .name = next_name(kind), .references = 1};
    return object;
}

static void describe_later(const struct object *object)
{
    if (undescribed_count == COUNT_OF(undescribed)) return;
    undescribed[undescribed_count] = *object;
    STORE_RELAXED(undescribed_count, undescribed_count + 1);
}

bool take_undescribed(struct object *object)
{
    if (!undescribed_count) return false;
    *object = undescribed[0];
    memmove(undescribed, undescribed + 1, (undescribed_count - 1) * sizeof *undescribed);
    STORE_RELAXED(undescribed_count, undescribed_count - 1);
    return true;
}

/* For a handle that a query returned, which is usually one that already has a name. */
struct object *known_object(enum kind kind, const void *address)
{
    struct object *object = find_object(address);
    if (object && object->name.kind == kind && is_in_trace(object->name)) return object;
    object = new_object(kind, address);
    if (object && (kind == KIND_PLATFORM || kind == KIND_DEVICE)) describe_later(object);
    return object;
}

void note_release(const void *address)
{
    struct object *object = find_object(address);
    if (!object || --object->references) return;
    const void *parent = object->parent;
    drop_attachments(object);
    note_release(parent);
}

/* What an unrecorded call returned must pass neither for data, nor for the object that once lay there. */
void note_foreign(const void *address)
{
    const struct object *known = find_object(address);
    if (known ? known->references <= 0 : readable_bytes(address, 1)) new_object(KIND_FOREIGN, address);
}
