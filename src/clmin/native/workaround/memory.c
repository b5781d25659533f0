/* Changes to where data lies, and how it gets there. */
#include "engine.h"

enum { ALIGNMENT = 4096 };

/* The parent for a sub-buffer */

static bool gets_parents(unsigned function) { return rules.parent_buffers[function]; }

static word through_parents(struct call *call)
{
    const struct start *starts = FACTS[call->function].starts;
    size_t origins[sizeof FACTS->starts / sizeof *starts][3];
    for (size_t i = 0; starts[i].buffer; i++) {
        word *buffer = argument(call, starts[i].buffer), *start = argument(call, starts[i].offset);
        void *parent = NULL;
        size_t offset = 0;
        bool is_part = ASK(clGetMemObjectInfo, *buffer, CL_MEM_ASSOCIATED_MEMOBJECT, &parent) && parent &&
                       ASK(clGetMemObjectInfo, *buffer, CL_MEM_OFFSET, &offset);
        if (!is_part || (starts[i].is_origin && !*start)) continue;
        *buffer = WORD(parent);
        if (starts[i].is_origin) {
            *start = WORD(memcpy(origins[i], POINTER(*start), sizeof origins[i]));
            origins[i][0] += offset;
        } else *start += offset;
    }
    return proceed(call);
}

const struct change USE_PARENTS = {gets_parents, through_parents};

/* Reads and writes for maps */

struct copy {
    word buffer, flags, offset, size;
    void *block, *data;
};
static struct list copies;

static word map_by_reading(struct call *call)
{
    word buffer = ARGUMENT(buffer), flags = 0;
    size_t size = 0;
    /* A map of the application's own memory also brings that memory up to date. A bad one is the driver's to
     * refuse. */
    if (!ASK(clGetMemObjectInfo, buffer, CL_MEM_FLAGS, &flags) ||
        !ASK(clGetMemObjectInfo, buffer, CL_MEM_SIZE, &size) ||
        flags & (CL_MEM_USE_HOST_PTR | CL_MEM_HOST_WRITE_ONLY) || ARGUMENT(size) > size)
        return proceed(call);
    struct copy *copy = allocate(sizeof *copy);
    char *block = allocate((size_t)ARGUMENT(size) + ALIGNMENT);
    *copy = (struct copy){buffer,
                          ARGUMENT(map_flags),
                          ARGUMENT(offset),
                          ARGUMENT(size),
                          block,
                          block + -(uintptr_t)block % ALIGNMENT};
    int32_t status =
        (int32_t)DRIVER(clEnqueueReadBuffer, ARGUMENT(command_queue), buffer, ARGUMENT(blocking_map),
                        copy->offset, copy->size, WORD(copy->data), ARGUMENT(num_events_in_wait_list),
                        ARGUMENT(event_wait_list), ARGUMENT(event));
    with_status(call, status);
    if (status) return free(block), free(copy), 0;
    take_lock(STATE);
    append(&copies, copy);
    give_lock(STATE);
    return WORD(copy->data);
}

static struct copy *taken_copy(const void *data)
{
    struct copy *found = NULL;
    take_lock(STATE);
    for (size_t i = copies.count; i-- && !found;) {
        if (((struct copy *)copies.items[i])->data != data) continue;
        found = copies.items[i];
        copies.items[i] = copies.items[--copies.count];
    }
    give_lock(STATE);
    return found;
}

static void free_block(void *event, int32_t status, void *block)
{
    (void)event, (void)status;
    free(block);
}

static word unmap_by_writing(struct call *call)
{
    struct copy *copy = taken_copy(POINTER(ARGUMENT(mapped_ptr)));
    if (!copy) return proceed(call);
    void *done = NULL;
    word queue = ARGUMENT(command_queue), count = ARGUMENT(num_events_in_wait_list),
         list = ARGUMENT(event_wait_list);
    int32_t status = (int32_t)(copy->flags == CL_MAP_READ
                                   ? DRIVER(clEnqueueMarkerWithWaitList, queue, count, list, WORD(&done))
                                   : DRIVER(clEnqueueWriteBuffer, queue, copy->buffer, CL_FALSE, copy->offset,
                                            copy->size, WORD(copy->data), count, list, WORD(&done)));
    if (!status) {
        DRIVER(clSetEventCallback, WORD(done), CL_COMPLETE, WORD(free_block), WORD(copy->block));
        if (ARGUMENT(event)) *(void **)POINTER(ARGUMENT(event)) = done;
        else DRIVER(clReleaseEvent, WORD(done));
    }
    free(copy);
    return (word)status;
}

static bool is_copied(unsigned function)
{
    return rules.copy_for_maps &&
           (function == CALL_clEnqueueMapBuffer || function == CALL_clEnqueueUnmapMemObject);
}

static word copy_for_map(struct call *call)
{
    return call->function == CALL_clEnqueueMapBuffer ? map_by_reading(call) : unmap_by_writing(call);
}

const struct change COPY_FOR_MAPS = {is_copied, copy_for_map};
