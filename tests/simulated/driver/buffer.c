/* Buffers, and the commands that read, write, copy, fill and map them. */
#include "driver.h"
#include <pthread.h>

struct mapping {
    struct mapping *next;
    void *pointer;
    cl_map_flags flags;
};

static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

/* Zeroed, so that runs are repeatable; the padding is not, so that it does harm where it is copied. */
static unsigned char *allocate_storage(size_t size)
{
    size_t padding = -size % LINE_SIZE;
    unsigned char *data = aligned_alloc(LINE_SIZE, size + padding);
    if (!data) abort();
    memset(data, 0, size);
    memset(data + size, 0xa5, padding);
    return data;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *errcode_ret)
{
    if (!is(context, CONTEXT)) return with_status(NULL, CL_INVALID_CONTEXT, errcode_ret);
    if (!size || size > MAX_BUFFER_SIZE) return with_status(NULL, CL_INVALID_BUFFER_SIZE, errcode_ret);
    if (!host != !(flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)))
        return with_status(NULL, CL_INVALID_HOST_PTR, errcode_ret);
    if (fault_is_out_of_quota()) return with_status(NULL, CL_OUT_OF_RESOURCES, errcode_ret);

    cl_mem buffer = create_object(BUFFER, sizeof *buffer);
    buffer->context = retain(context);
    buffer->flags = flags;
    buffer->size = size;
    buffer->data = flags & CL_MEM_USE_HOST_PTR ? host : allocate_storage(size);
    if (flags & CL_MEM_COPY_HOST_PTR) memmove(buffer->data, host, size);
    return with_status(buffer, CL_SUCCESS, errcode_ret);
}

cl_mem clCreateBufferWithProperties(cl_context context, const cl_mem_properties *properties,
                                    cl_mem_flags flags, size_t size, void *host, cl_int *errcode_ret)
{
    if (properties && properties[0]) return with_status(NULL, CL_INVALID_PROPERTY, errcode_ret);
    return clCreateBuffer(context, flags, size, host, errcode_ret);
}

DEFINE_RETAIN(clRetainMemObject, cl_mem, BUFFER, CL_INVALID_MEM_OBJECT)

cl_int clReleaseMemObject(cl_mem buffer)
{
    if (!is(buffer, BUFFER)) return CL_INVALID_MEM_OBJECT;
    if (!release_is_last(buffer)) return CL_SUCCESS;
    while (buffer->mappings) {
        struct mapping *mapping = buffer->mappings;
        buffer->mappings = mapping->next;
        free(mapping);
    }
    if (!(buffer->flags & CL_MEM_USE_HOST_PTR)) free(buffer->data);
    clReleaseContext(buffer->context);
    free(buffer);
    return CL_SUCCESS;
}

cl_int clGetMemObjectInfo(cl_mem buffer, cl_mem_info name, size_t size, void *value, size_t *size_ret)
{
    if (!is(buffer, BUFFER)) return CL_INVALID_MEM_OBJECT;
    switch (name) {
    case CL_MEM_TYPE: return ANSWER(cl_mem_object_type, fault_type_of(buffer));
    case CL_MEM_FLAGS: return ANSWER(cl_mem_flags, buffer->flags);
    case CL_MEM_SIZE: return ANSWER(size_t, buffer->size);
    case CL_MEM_HOST_PTR: return ANSWER(void *, buffer->flags & CL_MEM_USE_HOST_PTR ? buffer->data : NULL);
    case CL_MEM_REFERENCE_COUNT: return ANSWER(cl_uint, buffer->object.references);
    case CL_MEM_CONTEXT: return ANSWER(cl_context, buffer->context);
    case CL_MEM_ASSOCIATED_MEMOBJECT: return ANSWER(cl_mem, NULL);
    case CL_MEM_OFFSET: return ANSWER(size_t, 0);
    case CL_MEM_USES_SVM_POINTER: return ANSWER(cl_bool, CL_FALSE);
    default: return CL_INVALID_VALUE;
    }
}

static cl_int check_access(cl_command_queue queue, cl_mem buffer, size_t offset, size_t size,
                           cl_uint wait_count, const cl_event *wait_list)
{
    cl_int status = check_enqueue(queue, wait_count, wait_list);
    if (status) return status;
    if (!is(buffer, BUFFER)) return CL_INVALID_MEM_OBJECT;
    if (buffer->context != queue->context) return CL_INVALID_CONTEXT;
    return offset > buffer->size || size > buffer->size - offset ? CL_INVALID_VALUE : CL_SUCCESS;
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, void *host, cl_uint wait_count, const cl_event *wait_list,
                           cl_event *event)
{
    cl_int status = check_access(queue, buffer, offset, size, wait_count, wait_list);
    if (status) return status;
    if (!host) return CL_INVALID_VALUE;
    struct command read = {CL_COMMAND_READ_BUFFER, {buffer}, .target = host, .source = buffer->data + offset,
                           .size = fault_read_size(buffer, offset, size)};
    return submit(queue, read, blocking, wait_count, wait_list, event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                            size_t size, const void *host, cl_uint wait_count, const cl_event *wait_list,
                            cl_event *event)
{
    cl_int status = check_access(queue, buffer, offset, size, wait_count, wait_list);
    if (status) return status;
    if (!host) return CL_INVALID_VALUE;
    struct command write = {CL_COMMAND_WRITE_BUFFER, {buffer}, .target = buffer->data + offset,
                            .source = host, .size = size};
    return submit(queue, write, blocking, wait_count, wait_list, event);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem source, cl_mem target, size_t from, size_t to,
                           size_t size, cl_uint wait_count, const cl_event *wait_list, cl_event *event)
{
    cl_int status = check_access(queue, source, from, size, wait_count, wait_list);
    if (!status) status = check_access(queue, target, to, size, wait_count, wait_list);
    if (status) return status;
    if (source == target && from < to + size && to < from + size) return CL_MEM_COPY_OVERLAP;
    fault_on_copy(queue, source == target && from != to);
    struct command copy = {CL_COMMAND_COPY_BUFFER, {source, target}, .target = target->data + to,
                           .source = source->data + from, .size = size};
    return submit(queue, copy, false, wait_count, wait_list, event);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                           size_t offset, size_t size, cl_uint wait_count, const cl_event *wait_list,
                           cl_event *event)
{
    cl_int status = check_access(queue, buffer, offset, size, wait_count, wait_list);
    if (status) return status;
    if (!pattern || __builtin_popcountll(pattern_size) != 1 || pattern_size > 128) return CL_INVALID_VALUE;
    if ((offset % pattern_size && !fault_accepts_any_offset()) || size % pattern_size) return CL_INVALID_VALUE;
    fault_on_fill(pattern_size);
    void *kept = duplicate(pattern, pattern_size);
    struct command fill = {CL_COMMAND_FILL_BUFFER, {buffer}, .target = buffer->data + offset, .source = kept,
                           .size = size, .source_size = pattern_size, .owned = kept};
    return submit(queue, fill, false, wait_count, wait_list, event);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                         size_t offset, size_t size, cl_uint wait_count, const cl_event *wait_list,
                         cl_event *event, cl_int *errcode_ret)
{
    cl_int status = check_access(queue, buffer, offset, size, wait_count, wait_list);
    if (!status && !size) status = CL_INVALID_VALUE;
    struct command map = {.type = CL_COMMAND_MAP_BUFFER, .buffers = {buffer}};
    if (!status) status = submit(queue, map, blocking, wait_count, wait_list, event);
    if (status) return with_status(NULL, status, errcode_ret);

    pthread_mutex_lock(&mappings_lock);
    struct mapping mapping = {buffer->mappings, buffer->data + offset, flags};
    buffer->mappings = duplicate(&mapping, sizeof mapping);
    pthread_mutex_unlock(&mappings_lock);
    return with_status(mapping.pointer, CL_SUCCESS, errcode_ret);
}

static struct mapping *take_mapping(cl_mem buffer, void *pointer)
{
    pthread_mutex_lock(&mappings_lock);
    struct mapping **link = &buffer->mappings;
    while (*link && (*link)->pointer != pointer) link = &(*link)->next;
    struct mapping *mapping = *link;
    if (mapping) *link = mapping->next;
    pthread_mutex_unlock(&mappings_lock);
    return mapping;
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void *pointer, cl_uint wait_count,
                               const cl_event *wait_list, cl_event *event)
{
    cl_int status = check_access(queue, buffer, 0, 0, wait_count, wait_list);
    if (status) return status;
    struct mapping *mapping = take_mapping(buffer, pointer);
    if (!mapping) return CL_INVALID_VALUE;
    struct command unmap = {CL_COMMAND_UNMAP_MEM_OBJECT, {buffer}, .owned = mapping};
    fault_on_unmap(buffer, mapping->flags, &unmap);
    return submit(queue, unmap, false, wait_count, wait_list, event);
}
