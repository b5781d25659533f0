#include "arguments.h"
#include "../../common/named.h"
#include "../system.h"
#include "../base/memory.h"
#include "../base/tables.h"
#include "../model/data.h"
#include "../model/host.h"
#include "results.h"

enum { MAX_PROPERTIES = 256, MAX_STRING = 24 << 20 };

bool begin_array(const void *array, size_t count, size_t width)
{
    if (!array || count > MAX_ITEMS || !is_readable(array, count * width)) {
        put_invalid(array);
        return false;
    }
    PUT("[");
    return true;
}

FLAT void put_handle(struct call *call, const void *address)
{
    struct object *object = find_object(address);
    if (!object || object->name.kind == KIND_FOREIGN) {
        put_invalid(address);
        return;
    }
    call->lacks |= object->lacks;
    put_name(object->name, 0);
    if (object->name.kind == KIND_QUEUE) call->queue = address;
    if (object->name.kind == KIND_KERNEL) call->kernel = address;
    if (object->name.kind != KIND_MEM) return;
    touch(call, region_of_object(address));
    if (call->mem_count < COUNT_OF(call->mems)) call->mems[call->mem_count++] = address;
}

void put_handles(struct call *call, const void *array, size_t count)
{
    if (!begin_array(array, count, sizeof(void *))) return;
    for (size_t i = 0; i < count; i++) {
        if (i) PUT(",");
        put_handle(call, ((void *const *)array)[i]);
    }
    PUT("]");
}

void put_svms(struct call *call, const void *array, size_t count)
{
    if (!begin_array(array, count, sizeof(void *))) return;
    for (size_t i = 0; i < count; i++) {
        if (i) PUT(",");
        put_svm(call, ((void *const *)array)[i], 0);
    }
    PUT("]");
}

void put_sizes(const void *array, size_t count)
{
    if (!begin_array(array, count, sizeof(size_t))) return;
    for (size_t i = 0; i < count; i++) {
        if (i) PUT(",");
        put_unsigned(((const size_t *)array)[i]);
    }
    PUT("]");
}

bool begin_struct(const void *pointer, size_t size)
{
    if (pointer && is_readable(pointer, size)) return true;
    put_invalid(pointer);
    return false;
}

/* Device partition lists are not pairs: their counts run on to a 0, and another 0 ends the list. */
void put_properties(const void *list, size_t width, const struct constant *keys)
{
    size_t beginning = line.length;
    if (!begin_array(list, 1, width)) return;
    uint64_t key = 0;
    for (size_t i = 0; i < MAX_PROPERTIES; i++) {
        /* With no terminator the driver reads on into the same page, as it would behind a bad pointer. */
        if (!is_readable((const char *)list + i * width, width)) {
            line.length = beginning;
            put_invalid(list);
            return;
        }
        uint64_t item = load_bytes((const unsigned char *)list + i * width, width);
        if (!key && !item) break;
        struct object *platform = key == CL_CONTEXT_PLATFORM ? find_object((void *)(uintptr_t)item) : NULL;
        if (!key && item <= INT64_MAX) put_enum((int64_t)item, keys);
        else if (platform) put_name(platform->name, 0);
        else put_unsigned(item);
        PUT(",");
        key = !key ? item : key == CL_DEVICE_PARTITION_BY_COUNTS && item ? key : 0;
    }
    PUT("0]");
}

static void put_counted_string(const char *text, size_t length)
{
    bool whole = text && (length ? readable_bytes(text, length) == length : string_length(text, &length));
    if (whole && length > MAX_STRING) mark_lossy("a string", "longer than 24 MiB");
    if (whole && length <= MAX_STRING) put_exact_string(text, length);
    else put_invalid(text);
}

void put_string(const char *text) { put_counted_string(text, 0); }

static size_t length_at(const size_t *lengths, size_t index)
{
    return lengths && is_readable(lengths + index, sizeof *lengths) ? lengths[index] : 0;
}

void put_strings(const void *array, const size_t *lengths, size_t count)
{
    if (!begin_array(array, count, sizeof(void *))) return;
    for (size_t i = 0; i < count; i++) {
        if (i) PUT(",");
        put_counted_string(((const char *const *)array)[i], length_at(lengths, i));
    }
    PUT("]");
}

/* A binary that an earlier call returned stays a reference to it, which any driver version can replay. */
void put_binaries(const void *array, const size_t *lengths, size_t count)
{
    if (!begin_array(array, count, sizeof(void *))) return;
    for (size_t i = 0; i < count; i++) {
        const char *binary = ((const char *const *)array)[i];
        size_t size = length_at(lengths, i);
        struct name known = name_of_binary(binary, readable_bytes(binary, size));
        if (i) PUT(",");
        if (known.number) put_name(known, 0);
        else put_host(&(struct call){0}, binary, size, ACCESS_READ, false);
    }
    PUT("]");
}

FLAT void put_kernel_argument(struct call *call, const void *value, size_t size)
{
    if (!value || size > BLOB_BYTES || !is_readable(value, size)) {
        put_host(call, value, size, ACCESS_READ, false);
        return;
    }
    const void *handle = size == sizeof handle ? (void *)(uintptr_t)load_bytes(value, size) : NULL;
    struct object *object = find_object(handle);
    if (object) {
        put_handle(call, handle);
        return;
    }
    PUT("{\"size\":");
    put_unsigned(size);
    put_data_fields(value, size);
    PUT("}");
}

FLAT void note_argument(struct call *call, const void *kernel, uint32_t index)
{
    struct object *object = find_object(kernel);
    bool has_pointers = pointers_written != call->pointers_before;
    if (object) set_argument(object, index, (struct argument){call->touched[0], call->mems[0], has_pointers});
}

void put_given(const void *pointer)
{
    if (!pointer) PUT("null");
    else if (is_readable(pointer, 1)) PUT("true");
    else put_invalid(pointer);
}

void put_out_array(struct call *call, const void *array, size_t count)
{
    put_given(array);
    if (count > COUNT_OF(call->handles_before)) count = COUNT_OF(call->handles_before);
    if (count < 2 || !array || !is_readable(array, count * sizeof(void *))) return;
    for (size_t i = 0; i < count; i++) call->handles_before[i] = ((const uintptr_t *)array)[i];
}

void put_info_room(struct call *call, const void *subject, uint32_t query, const void *room, size_t size)
{
    struct object *program = room && query == CL_PROGRAM_BINARIES ? find_object(subject) : NULL;
    if (program && program->binary_sizes.count) put_name(program->binary_sizes.name, 0);
    else put_out_array(call, room, kind_of_answer(query) == KIND_COUNT ? 0 : size / sizeof(void *));
}
