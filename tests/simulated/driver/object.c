/* What all handles have in common: creation, counting references and answering queries. */
#include "driver.h"

void *allocate(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    if (!memory) abort();
    return memory;
}

/* The copy ends in a zero byte, so that a copy of text is a string. */
void *duplicate(const void *data, size_t size)
{
    void *copy = allocate(size + 1);
    return size ? memcpy(copy, data, size) : copy;
}

void *create_object(enum kind kind, size_t size)
{
    struct object *object = allocate(size);
    object->dispatch = &dispatch_table;
    object->kind = kind;
    object->references = 1;
    return object;
}

bool is(const void *handle, enum kind kind)
{
    const struct object *object = handle;
    return object && object->kind == kind;
}

void *retain(void *handle)
{
    struct object *object = handle;
    if (object) object->references++;
    return handle;
}

/* When this is true the caller must free the object. */
bool release_is_last(void *handle)
{
    struct object *object = handle;
    if (--object->references) return false;
    object->kind = 0;
    return true;
}

void *with_status(void *result, cl_int status, cl_int *errcode_ret)
{
    if (errcode_ret) *errcode_ret = status;
    return status == CL_SUCCESS ? result : NULL;
}

cl_int answer(const void *data, size_t data_size, size_t size, void *value, size_t *size_ret)
{
    if (value && size < data_size) return CL_INVALID_VALUE;
    if (value && data_size) memcpy(value, data, data_size);
    if (size_ret) *size_ret = data_size;
    return CL_SUCCESS;
}
