#include "results.h"
#include "../../common/named.h"
#include "../system.h"
#include "../base/memory.h"
#include "../base/tables.h"
#include "../model/regions.h"
#include "../model/lifetimes.h"

static struct {
    uint64_t hash;
    struct name name;
} binaries[256];

void forget_binaries(void) { memset(binaries, 0, sizeof binaries); }

void put_status(int32_t status)
{
    if (!status) {
        PUT(",\"ret\":\"CL_SUCCESS\"");
        return;
    }
    PUT(",\"ret\":");
    put_enum(status, names_error);
}

void put_created(struct call *call, enum kind kind, const void *result, const int32_t *error)
{
    struct object *object = NULL;
    if (result && (kind == KIND_MAP || kind == KIND_SVM)) call->result = next_name(kind);
    else if (result && (object = new_object(kind, result))) call->result = object->name;
    if (object) object->lacks = call->lacks;
    PUT(",\"ret\":");
    if (call->result.number) put_name(call->result, 0);
    else PUT("null");
    if (object && kind == KIND_MEM && call->keeps_host_memory) {
        object->region = call->new_region ? call->new_region : call->touched_count ? call->touched[0] : NULL;
        if (object->region) object->region->holders++;
    }
    if (!result && !error) return;
    PUT(",\"errcode\":");
    put_enum(error && is_readable(error, sizeof *error) ? *error : 0, names_error);
}

/* When the application did not ask how many handles there are: those that changed, or are known. */
static size_t count_written(const struct call *call, enum kind kind, void *const *handles, size_t room)
{
    size_t count = 1;
    for (; count < room && count < COUNT_OF(call->handles_before) && handles[count]; count++) {
        struct object *known = find_object(handles[count]);
        if ((uintptr_t)handles[count] == call->handles_before[count] && !(known && known->name.kind == kind))
            break;
    }
    /* Beyond what was remembered, a list that is still going is taken to fill its array. */
    return count == COUNT_OF(call->handles_before) ? room : count;
}

static void put_names(struct call *call, enum kind kind, void *const *handles, size_t count)
{
    PUT("[");
    for (size_t i = 0; i < count; i++) {
        struct object *object = NULL;
        if (handles[i])
            object = call->role == ROLE_QUERY ? known_object(kind, handles[i]) : new_object(kind, handles[i]);
        if (object) object->lacks |= call->lacks;
        if (i) PUT(",");
        if (object) put_name(object->name, 0);
        else PUT("null");
    }
    PUT("]}");
}

void put_out_handles(struct call *call, const char *param, enum kind kind, const void *array, size_t count,
                     const uint32_t *written)
{
    void *const *handles = array;
    if (!array || !count) return;
    count = !written ? count_written(call, kind, handles, count) : *written < count ? *written : count;
    struct object *event =
        kind == KIND_EVENT && *handles ? new_object(kind, call->new_event = *handles) : NULL;
    if (!count || (kind == KIND_EVENT && !event)) return;
    PUT(",\"out\":{\"");
    put_text(param);
    PUT("\":");
    if (!event) {
        put_names(call, kind, handles, count);
        return;
    }
    put_name(event->name, 0);
    PUT("}");
}

struct name name_of_binary(const void *data, size_t size)
{
    uint64_t hash = size ? content_hash(data, size) : 0;
    struct name found = {0};
    for (size_t i = 0; size && i < COUNT_OF(binaries); i++)
        if (binaries[i].hash == hash && binaries[i].name.number > found.number && is_in_trace(binaries[i].name))
            found = binaries[i].name;
    return found;
}

static void put_binary_sizes(struct object *program, const size_t *sizes, size_t count)
{
    size_t *copy = reallocate(program->binary_sizes.bytes, count * sizeof *sizes);
    if (!copy) return;
    program->binary_sizes.bytes = memcpy(copy, sizes, count * sizeof *sizes);
    program->binary_sizes.count = count;
    forget_name(program->binary_sizes.name);
    PUT(",\"out\":{\"param_value\":[");
    put_name(program->binary_sizes.name = next_name(KIND_SIZES), 0);
    PUT("]}");
}

static void put_new_binaries(const struct object *program, const char *const *data, size_t count)
{
    PUT(",\"out\":{\"param_value\":[");
    for (size_t i = 0; i < count && i < program->binary_sizes.count; i++) {
        struct name name = next_name(KIND_BINARY);
        size_t slot = name.number % COUNT_OF(binaries);
        binaries[slot].hash = content_hash(data[i], readable_bytes(data[i], program->binary_sizes.bytes[i]));
        forget_name(binaries[slot].name);
        binaries[slot].name = name;
        if (i) PUT(",");
        put_name(name, 0);
    }
    PUT("]}");
}

/* Of the answers to queries, only those that later calls can depend on are kept. */
void put_answer(struct call *call, const void *subject, uint32_t query, const void *room, size_t size,
                const size_t *written)
{
    if (!room) return;
    if (written && *written < size) size = *written;
    size_t count = size / sizeof(void *);
    enum kind kind = kind_of_answer(query);
    struct object *object = find_object(subject);
    if (query == CL_EVENT_COMMAND_EXECUTION_STATUS && size >= sizeof(int32_t)) {
        int32_t status = (int32_t)load_bytes(room, sizeof status);
        PUT(",\"answer\":");
        put_signed(status);
        call->waited = status == CL_COMPLETE;
    } else if (count && object && query == CL_PROGRAM_BINARY_SIZES) {
        put_binary_sizes(object, room, count);
    } else if (count && object && query == CL_PROGRAM_BINARIES && object->binary_sizes.count) {
        put_new_binaries(object, room, count);
    } else if (count && kind == KIND_DEVICE_ADDRESS) {
        if (!object || !note_device_address(object, *(void *const *)room)) return;
        PUT(",\"out\":{\"param_value\":[");
        put_name(object->device_address, 0);
        PUT("]}");
    } else if (count && kind != KIND_COUNT) {
        bool is_list = query == CL_CONTEXT_DEVICES || query == CL_PROGRAM_DEVICES ||
                       query == CL_COMMAND_BUFFER_QUEUES_KHR;
        PUT(",\"out\":{\"param_value\":");
        put_names(call, kind, room, !is_list ? 1 : written ? count : count_written(call, kind, room, count));
    }
}
