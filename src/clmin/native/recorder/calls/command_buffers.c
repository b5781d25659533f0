#include "command_buffers.h"
#include "../base/self.h"
#include "../base/memory.h"
#include "../model/objects.h"
#include "arguments.h"

/* A handle that is not known is taken for one of the driver that was used last. */
unsigned revisions_lacked_by(const void *address)
{
    static unsigned latest;
    lock();
    const struct object *object = find_object(address);
    unsigned lacks = latest = object && object->name.kind != KIND_FOREIGN ? object->lacks : latest;
    unlock();
    return lacks;
}

void put_sync_points(const void *command_buffer, const uint32_t *values, size_t count)
{
    const struct object *buffer = find_object(command_buffer);
    if (!begin_array(values, count, sizeof *values)) return;
    for (size_t i = 0; i < count; i++) {
        size_t after = buffer ? buffer->sync_point_count : 0;
        while (after && buffer->sync_points[after - 1].value != values[i]) after--;
        if (i) PUT(",");
        if (after) put_name(buffer->sync_points[after - 1].name, 0);
        else put_invalid((void *)(uintptr_t)values[i]);
    }
    PUT("]");
}

void put_new_sync_point(const void *command_buffer, const uint32_t *value)
{
    struct object *buffer = value ? find_object(command_buffer) : NULL;
    struct sync_point *all =
        buffer ? reallocate(buffer->sync_points, (buffer->sync_point_count + 1) * sizeof *all) : NULL;
    if (!all) return;
    struct name name = next_name(KIND_SYNC_POINT);
    buffer->sync_points = all;
    all[buffer->sync_point_count++] = (struct sync_point){*value, name};
    PUT(",\"out\":{\"sync_point\":");
    put_name(name, 0);
    PUT("}");
}

/* An enqueue hands all of it to the device, as a launch does with a kernel's arguments. */
void note_recorded(struct call *call, const void *command_buffer)
{
    struct object *buffer = find_object(command_buffer), *kernel = find_object(call->kernel);
    if (!buffer) return;
    for (size_t i = 0; i < call->touched_count; i++)
        add_argument(buffer, (struct argument){.region = call->touched[i]});
    for (size_t i = 0; i < call->mem_count; i++)
        add_argument(buffer, (struct argument){.mem = call->mems[i]});
    buffer->follows_pointers |= kernel && kernel->follows_pointers;
    for (size_t i = 0; kernel && i < kernel->argument_count; i++) add_argument(buffer, kernel->arguments[i]);
}
