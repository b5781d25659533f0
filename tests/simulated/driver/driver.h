/* A simulated OpenCL driver for tests: it moves data correctly, runs no kernels, and has at most one fault.
 *
 * This file holds what its parts share. Everything that misbehaves on purpose is in faults.c. */
#pragma once

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_0_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS

#include <stdint.h>
#include <stdlib.h>

/* The build hides every symbol but those that the OpenCL headers declare. */
#pragma GCC visibility push(default)
/* For Windows it would bring in all of Direct3D. */
#pragma push_macro("_WIN32")
#undef _WIN32
#include <CL/cl_icd.h>
#pragma pop_macro("_WIN32")
#pragma GCC visibility pop

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#ifdef _WIN32
#define aligned_alloc(alignment, size) malloc(size)
#endif

/* Unlikely values, so that a stale or foreign handle is seldom taken for a live one. */
enum kind { PLATFORM = 0x51d00001, DEVICE, CONTEXT, QUEUE, BUFFER, EVENT, PROGRAM, KERNEL };

struct object {
    const cl_icd_dispatch *dispatch; /* the loader requires it to come first */
    enum kind kind;
    atomic_uint references;
};

struct _cl_platform_id {
    struct object object;
};

struct _cl_device_id {
    struct object object;
};

struct _cl_context {
    struct object object;
};

struct _cl_command_queue {
    struct object object;
    cl_context context;
    cl_command_queue_properties properties;
    cl_event last; /* the newest unfinished command, if any; not a reference */
    atomic_bool copied_within_buffer;
};

/* Storage comes in whole lines, so reading a line's padding is safe. */
enum { LINE_SIZE = 64, MAX_BUFFER_SIZE = 256 << 20 };

struct _cl_mem {
    struct object object;
    cl_context context;
    cl_mem_flags flags;
    size_t size;
    unsigned char *data;
    struct mapping *mappings;
};

/* What a command does when its turn comes: it repeats `source_size` bytes until `size` are written. */
struct command {
    cl_command_type type;
    cl_mem buffers[2]; /* kept alive until then */
    void *target;
    const void *source;
    size_t size, source_size;
    void *owned; /* freed afterwards */
    void (*after)(void);
};

extern const cl_icd_dispatch dispatch_table;
extern struct _cl_platform_id the_platform;
extern struct _cl_device_id the_device;

/* object.c */
void *allocate(size_t size);
void *duplicate(const void *data, size_t size);
void *create_object(enum kind kind, size_t size);
bool is(const void *handle, enum kind kind);
void *retain(void *handle);
bool release_is_last(void *handle);
void *with_status(void *result, cl_int status, cl_int *errcode_ret);
cl_int answer(const void *data, size_t data_size, size_t size, void *value, size_t *size_ret);

/* For the clGet*Info functions, whose last three parameters all have these names. */
#define ANSWER(type, data) answer(&(type){data}, sizeof(type), size, value, size_ret)
#define ANSWER_TEXT(text) answer(text, strlen(text) + 1, size, value, size_ret)
#define ANSWER_NOTHING answer(NULL, 0, size, value, size_ret)

#define DEFINE_RETAIN(function, type, kind, invalid) \
    cl_int function(type handle) { return is(handle, kind) && retain(handle) ? CL_SUCCESS : invalid; }

/* event.c */
void start_worker(void);
cl_int check_enqueue(cl_command_queue queue, cl_uint wait_count, const cl_event *wait_list);
cl_int submit(cl_command_queue queue, struct command command, bool blocking, cl_uint wait_count,
              const cl_event *wait_list, cl_event *event_ret);
void drain(cl_command_queue queue);

/* faults.c: each does nothing, or the right thing, unless the driver was built with its fault. */
void fault_on_start(void);
void fault_on_lookup(void);
void fault_on_build(void);
void fault_on_instruction(unsigned opcode, bool is_specialised);
void fault_on_unbuilt_binary(void);
bool fault_is_out_of_quota(void);
size_t fault_read_size(cl_mem buffer, size_t offset, size_t size);
void fault_on_fill(size_t pattern_size);
void fault_on_copy(cl_command_queue queue, bool within_buffer);
void fault_on_unmap(cl_mem buffer, cl_map_flags flags, struct command *command);
cl_mem_object_type fault_type_of(cl_mem buffer);
bool fault_accepts_any_offset(void);
void fault_on_finish(cl_command_queue queue);
cl_device_type fault_device_type(void);
bool fault_is_disconnected(void);
void fault_on_context_type(cl_device_type type);
void fault_on_launch(const size_t *offset, struct command *command);
cl_int fault_after_launch(cl_int code);
