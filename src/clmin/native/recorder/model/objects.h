/* Names for OpenCL objects. A released object keeps its name until the driver reuses its address. */
#pragma once
#include "sets.h"

struct object {
    const void *address;
    struct name name;
    int64_t references;
    const void *parent;    /* the buffer that a sub-buffer or an image is a view of */
    struct region *region; /* the host memory of a CL_MEM_USE_HOST_PTR object */
    struct region *writable_maps;
    bool follows_pointers; /* a kernel that was told of memory beyond its arguments */
    struct {
        char *shadow;
        size_t offset, size;
        uint64_t commands;
    } last_map;
    unsigned lacks; /* REVISIONS, as its device does */
    size_t size;    /* of a buffer that may have a device address */
    struct name device_address;
    const void *address_on_device;
    size_t pixel_size;
    uint32_t image_type, channel_order;
    struct argument {
        struct region *region; /* its host memory */
        const void *mem;
        bool has_pointers;
    } *arguments; /* of a kernel, or of all the commands in a command buffer */
    size_t argument_count;
    struct sync_point {
        uint32_t value;
        struct name name;
    } *sync_points;
    size_t sync_point_count;
    char *source; /* kept only if it includes files */
    struct {
        struct name name;
        size_t count, *bytes;
    } binary_sizes;
};

struct name next_name(enum kind kind);
struct object *find_object(const void *address);
struct object *place_object(const void *address);
struct region *region_of_object(const void *address);
void forget_objects(void);
void note_retain(const void *address);
void note_view(const void *view, const void *buffer);
void note_size(const void *buffer, size_t size);
void note_sub_buffer(const void *view, const void *buffer, const void *region);
void note_clone(const void *clone, const void *kernel);
void note_kernel_info(const void *kernel);
void set_argument(struct object *kernel, size_t index, struct argument argument);
void add_argument(struct object *object, struct argument argument);
