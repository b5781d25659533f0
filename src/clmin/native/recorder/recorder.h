/* What the recorder's files share.
 *
 * One lock guards all of it. A wrapper holds the lock while it writes an entry or a result, and never
 * while the driver runs. The recorder installs no signal handler and stays out of the application's heap.
 */
#ifndef CLMIN_RECORDER_H
#define CLMIN_RECORDER_H
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "../api.h"
#include "../common/hash.h"
#include "../common/revisions.h"
#include "../common/state.h"

#define EXPORT __attribute__((visibility("default")))
#define CALLER() __builtin_extract_return_addr(__builtin_return_address(0))

enum { BLOB_BYTES = 64 << 10, MAX_ITEMS = 1 << 20, MAX_BINARIES = 16 };
enum access { ACCESS_NONE, ACCESS_READ, ACCESS_WRITE };

struct name {
    enum kind kind;
    uint64_t number;
};

/* The order of a set of regions. Only maps have an owner and a thread here. */
struct key {
    uintptr_t start, owner;
    uint32_t thread;
    uint64_t serial;
};

/* A region is in one list of its peers at most: fine-grained SVM, transfers, or an object's writable maps. */
enum list { PEERS, BUSY, LIST_COUNT };

/* Memory with a name: an SVM allocation, a mapped range, or a host block that the driver still uses. */
struct region {
    struct name name;
    struct name own_name; /* the same, except that a map of SVM has one that is never written */
    struct name subject;  /* whose contents the host's writes here are */
    size_t name_offset; /* a mapped part of an SVM allocation goes by the allocation's name */
    char *start;
    size_t size;
    char *shadow;     /* the bytes that a replay will have here; NULL until they are first stored */
    bool watched;     /* the host may write here with no call to say so */
    bool busy;        /* a command may be writing here, so differences are not the host's */
    bool writable;    /* mapped for writing */
    bool freed;       /* SVM, kept so that stale pointers still have a name; or a host block that is gone */
    bool is_drivers;  /* a map of memory that the driver allocated */
    bool is_transfer; /* the target of a read that has not been waited for */
    bool is_formal;   /* a map of fine-grained SVM, which the host may use with or without it */
    bool has_pointers, is_pointed_to; /* by an address that was stored in memory or in an argument */
    int holders;
    const void *owner, *event; /* the mapped object, or the transfer's queue; the transfer's event */
    size_t owner_offset;
    uint64_t syncs; /* a non-blocking map is usable only once the count of waits has passed this */
    struct key key;
    struct region *left, *right, *next_free;
    struct link {
        struct region *next, **from;
    } links[LIST_COUNT];
};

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

/* How a call that succeeded goes on mattering to its subject, after those around it have been dropped. */
enum lasting { LASTS_NOT, LASTS_AS_STATE, LASTS_AS_SETTING, LASTS_AS_BUILD, LASTS_AS_CONTENTS };

struct call {
    struct decimal {
        char digits[16];
        size_t length;
    } seq;
    enum role role;
    void *real;
    int saved_errno;
    bool may_block, blocking, keeps_host_memory, waited;
    bool is_deferred; /* a command buffer keeps its pointers */
    unsigned lacks;
    uint64_t pointers_before;
    const void *queue, *kernel, *new_event;
    const void *const *waited_events;
    size_t waited_event_count;
    struct region *touched[4], *new_region, *mapped;
    const void *mems[2];
    size_t touched_count, mem_count;
    bool makes_map;
    const void *read_back;
    size_t read_back_size;
    uint64_t handles_before[8]; /* an out array as it was, to tell what the driver wrote */
    struct name result;
    /* For the ledger. The wrapper fills these in from the API table. */
    struct step *step;
    struct thing *subject;
    enum lasting lasting;
    uint64_t key;   /* it replaces the subject's earlier call with the same; 0 replaces none */
    enum kind ends; /* those that it names of this kind; or 0 */
    int references;
    bool needs_settings, completes, takes_code;
};

struct thread {
    int depth;         /* above 0 inside the driver, whose own calls are not recorded */
    uint64_t callback; /* the callback that is running, or 0 */
    bool known;
    unsigned number;
    char *stack_low, *stack_high;
    uintptr_t good_pages[8];
};
extern __thread struct thread self __attribute__((tls_model("initial-exec")));

struct constant {
    uint64_t value;
    const char *name;
};

/* memory.c */
void *allocate(size_t size);
void deallocate(void *block);
void *reallocate(void *block, size_t size);
size_t readable_bytes(const void *start, size_t size);
bool is_mapped(const void *start, size_t size);
bool is_readable(const void *start, size_t size);
bool string_length(const char *text, size_t *length);

/* text.c: the line being written */
struct text {
    char *data;
    size_t length, capacity;
    struct thing **names; /* those that it mentions */
    size_t name_count, name_capacity;
    bool names_dropped;
};
extern struct text *line, main_line, aside_line;
bool grow_line(size_t extra);
static inline void put_bytes(const char *bytes, size_t size)
{
    struct text *text = line;
    size_t length = text->length;
    if (__builtin_expect(text->capacity - length < size, 0) && !grow_line(size)) return;
    /* In this order, since for all the compiler knows the copy changes `line`. */
    char *end = text->data + length;
    text->length = length + size;
    memcpy(end, bytes, size);
}
#define PUT(literal) put_bytes(literal, sizeof literal - 1)
void put_text(const char *text);
void put_digits(uint64_t value);
static inline void put_unsigned(uint64_t value)
{
    if (value < 10) put_bytes(&(char){(char)('0' + value)}, 1);
    else put_digits(value);
}
void put_signed(int64_t value);
void put_hash(uint64_t hash);
void put_hex(const void *data, size_t size);
void put_quoted(const char *text, size_t size);
void put_exact_string(const char *text, size_t size);
void put_enum(int64_t value, const struct constant *names);
void put_bits(uint64_t value, const struct constant *names);
void put_label(struct name name, size_t offset);
void put_name(struct name name, size_t offset);
void put_invalid(const void *address);
void begin_aside(void);
void end_aside(void);
void store_aside(void);

/* output.c */
#define TOO_SMALL "what the application has in use does not fit in the size limit"
bool open_trace(void);
bool trace_is_open(void);
void cut_short(const char *cause);
void finish_trace(void);
void forget_trace(void);

/* blobs.c */
const char *blob_directory_name(void);
bool use_blob(uint64_t hash);
bool store_blob(uint64_t hash, const void *data, size_t size);

/* ledger.c */
void add_name(struct name name);
void retire_name(struct name name);
void forget_name(struct name name);
bool is_in_trace(struct name name);
bool mention(struct name name);
void store_line(void);
void store_fact(uint64_t key);
void store_step(enum lasting lasting, struct name subject, uint64_t key);
void store_call_entry(struct call *call);
void store_call_result(struct call *call, bool succeeded);
void forget_ledger(void);
/* Small keys are the ledger's own. */
static inline uint64_t mixed_key(uint64_t key, uint64_t value)
{
    key = (key + value + 1) * PRIME1;
    return (key ^ key >> 29) | 1ull << 63;
}
/* After the parameter that names it has been written, which is when the line had `count` names. */
static inline void take_subject(struct call *call, size_t count)
{
    if (line->name_count > count) call->subject = line->names[count];
}

/* process.c */
const char *session_id(void);
const char *trace_path(void);
void put_header(void);
void note_first_return(void);
void note_changed_state(void);
void note_launch(void);
void mark_event(const char *name);

/* calls.c */
void lock(void);
bool try_lock(void);
void unlock(void);
bool start_recording(void);
bool begin_call(struct call *call, const char *name, enum role role, void *real);
void put_context(void);
void store_entry(struct call *call);
void begin_result(struct call *call);
void store_result(struct call *call, bool succeeded);
void mark_lossy(const char *what, const char *why);
void forget_calls(void);

/* callbacks.c */
void put_callback(enum callback_kind kind, void **function, void **user_data);

/* objects.c */
struct name next_name(enum kind kind);
struct object *find_object(const void *address);
struct object *new_object(enum kind kind, const void *address);
struct object *known_object(enum kind kind, const void *address);
struct region *region_of_object(const void *address);
void forget_objects(void);
void note_retain(const void *address);
void note_release(const void *address);
void note_view(const void *view, const void *buffer);
void note_size(const void *buffer, size_t size);
void note_sub_buffer(const void *view, const void *buffer, const void *region);
void note_foreign(const void *address);
void note_image(const void *image, const void *format, const void *description);
void note_clone(const void *clone, const void *kernel);
void note_argument(struct call *call, const void *kernel, uint32_t index);
void note_kernel_info(const void *kernel);
void add_argument(struct object *object, struct argument argument);

/* command_buffers.c */
unsigned revisions_lacked_by(const void *address);
void put_sync_points(const void *command_buffer, const uint32_t *values, size_t count);
void put_new_sync_point(const void *command_buffer, const uint32_t *value);
void note_recorded(struct call *call, const void *command_buffer);

/* describe.c */
void describe_later(const struct object *object);
void describe_new_objects(void *real);

/* arguments.c and results.c */
bool begin_array(const void *array, size_t count, size_t width);
void put_handle(struct call *call, const void *address);
void put_handles(struct call *call, const void *array, size_t count);
void put_sizes(const void *array, size_t count);
bool begin_struct(const void *pointer, size_t size);
void put_properties(const void *list, size_t width, const struct constant *keys);
void put_string(const char *text);
void put_strings(const void *array, const size_t *lengths, size_t count);
void put_binaries(const void *array, const size_t *lengths, size_t count);
void put_kernel_argument(struct call *call, const void *value, size_t size);
void put_given(const void *pointer);
void put_out_array(struct call *call, const void *array, size_t count);
void put_info_room(struct call *call, const void *subject, uint32_t query, const void *room, size_t size);
struct name name_of_binary(const void *data, size_t size);
void forget_binaries(void);
void put_status(int32_t status);
void put_created(struct call *call, enum kind kind, const void *result, const int32_t *error);
void put_out_handles(struct call *call, const char *param, enum kind kind, const void *array, size_t count,
                     const uint32_t *written);
void put_answer(struct call *call, const void *subject, uint32_t query, const void *room, size_t size,
                const size_t *written);

/* data.c */
extern uint64_t pointers_written;
void note_refused_data(const struct call *call);
void put_data_fields(const char *data, size_t size);
size_t readable_part(const struct region *region, size_t offset, size_t size);
void store_changes(struct region *region, size_t offset, size_t size);

/* sets.c */
void add_to_set(struct region **set, struct region *region);
void take_from_set(struct region **set, struct region *region);
struct region *last_before(struct region *set, struct key key);
struct region *last_starting_by(struct region *set, const void *address);
void join_list(struct region **head, struct region *region, enum list list);
void leave_list(struct region *region, enum list list);

/* regions.c */
struct region *svm_containing(const void *address);
bool any_svm(void);
void note_pointer_to(struct region *svm);
void touch(struct call *call, struct region *region);
void put_host(struct call *call, const void *pointer, size_t size, enum access access, bool has_gaps);
void put_svm(struct call *call, const void *pointer, size_t size);
void put_svms(struct call *call, const void *array, size_t count);
void put_mapped(struct call *call, const void *owner, const void *pointer);
void before_command(struct call *call);
void settle_new_region(struct call *call, bool succeeded);
void after_wait(const struct call *call);
void drop_holder(struct region *region);
void lose_host_block(struct region *region);
void lose_host_blocks(const char *start, size_t size, bool only_busy);
void drop_last_map(struct object *object);
void forget_regions(void);
void note_svm(struct call *call, void *start, size_t size, uint64_t flags);
bool note_device_address(struct object *buffer, const void *start);
void note_svm_free(size_t count, const void *pointers);
void note_map(struct call *call, const void *mem, void *start, size_t offset, size_t size, uint64_t flags);
void note_map_image(struct call *call, const void *image, void *start, const size_t *region,
                    const size_t *row_pitch, const size_t *slice_pitch, uint64_t flags);
void note_svm_map(struct call *call, void *start, size_t size, uint64_t flags);
void note_unmap(struct call *call);
void restore_map(struct region *map);

/* loans.c */
void watch_for_free(const void *start);
void lend_until_wait(struct name name, const void *start, size_t size);
void end_short_loans(void);
void store_loss(struct name name);

/* extents.c: each returns bytes of host memory, and says whether the call skips some of them */
size_t pixel_size(const void *format);
size_t extent_bytes(bool *has_gaps, size_t size);
size_t extent_rect(bool *has_gaps, const size_t *origin, const size_t *region, size_t row, size_t slice);
size_t extent_pixels(bool *has_gaps, const void *image, const size_t *region, size_t row, size_t slice);
size_t extent_color(bool *has_gaps, const void *image);
size_t extent_image(bool *has_gaps, const void *format, const void *description);
size_t extent_image2d(bool *has_gaps, const void *format, size_t width, size_t height, size_t row);
size_t extent_image3d(bool *has_gaps, const void *format, size_t width, size_t height, size_t depth,
                      size_t row, size_t slice);

/* includes.c */
void note_source(const void *program, size_t count, const void *strings, const size_t *lengths);
void store_includes(const void *program, const char *options);
void store_header_includes(const void *headers, size_t count, const char *options);
void forget_includes(void);

/* symbols.c */
void *find_function(const char *name, const void *within);

/* lookup.c */
void *next_definition(const char *name);
bool share_module(const void *one, const void *other);
enum { STAND_INS = 3 }; /* one process can reach a function in this many libraries */
void *symbol_beside(void *function, const char *name);
void *exported_target(unsigned function, const void *caller, bool *from_driver);
void *stand_in_for(const char *name, void *real);
typedef uintptr_t word;
#define ANY_PARAMETERS                                                                                       \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m,  \
        word n, word o, word p, word q, word r
#define ANY_ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r
word call_unrecorded(const char *name, void *real, ANY_PARAMETERS);

/* wrappers.c, generated from the API table */
extern const char *const KIND_NAMES[], *const EXPORT_NAMES[], *const RECORDED_PREFIXES[];
extern const struct constant names_error[];
extern void *const STAND_IN_ADDRESSES[FUNCTION_COUNT][STAND_INS];
extern void *stand_in_targets[FUNCTION_COUNT][STAND_INS];
extern void *const UNRECORDED_STAND_INS[UNRECORDED_COUNT];
extern struct unrecorded {
    char name[96];
    void *real;
} unrecorded[UNRECORDED_COUNT];
extern const char *const TAKE_CONTENTS[]; /* the functions whose data may be replaced by zeros */
extern const struct counting {
    const char *retain, *release, *param;
} COUNTING[KIND_COUNT];
enum kind kind_of_answer(uint32_t query);
#endif
