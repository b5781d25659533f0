/* All that the recorder asks of the operating system. Each system implements it in a folder of its own.
 *
 * An `int` result is 0 or an errno value, unless it says otherwise. These functions should stay out of the
 * application's heap, and must install no handler for faults. Texts are UTF-8 where the system has a say, and
 * the paths that it gives have `/` between their parts.
 */
#pragma once
#include "compiler.h"

enum { SMALLEST_PAGE = 4096, LONGEST_PATH = 4096 };
#define NO_LIMIT UINT64_MAX

/* Memory */

void *map_pages(size_t size); /* zeroed; or NULL */
void unmap_pages(void *start, size_t size);
size_t readable_bytes(const void *start, size_t size); /* never faults */
bool is_mapped(const void *start, size_t size);        /* quicker, and blind to protection */
const char *find_bytes(const char *text, size_t size, const char *wanted);

/* Threads */

struct stack {
    char *low, *high;
};

/* There is one, and it need not be re-entrant. */
void take_mutex(void);
bool try_mutex(void);
void release_mutex(void);
uint64_t thread_id(void);
bool is_main_thread(void);
struct stack thread_stack(void);                   /* null if it is not known */
void call_at_thread_end(void (*function)(void *)); /* the same function for every thread */

/* The process */

enum { MAX_SIGNALS = 16, MAX_LIMITS = 8 };

uint64_t process_id(void);
uint64_t nanoseconds_of_calendar(void);
int64_t coarse_milliseconds(void);                  /* monotonic, and read twice for each call */
size_t read_command_line(char *words, size_t room); /* a zero byte follows each word */
char **environment(void);
const char *variable(const char *name); /* or NULL */
void set_variable(const char *name, const char *value);
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...); /* on standard error */
/* Signals and resource limits go by index. The name after the last is NULL. */
const char *signal_name(size_t index);
bool is_signal_ignored(size_t index);
const char *limit_name(size_t index);
uint64_t current_limit(size_t index);
int current_traps(void); /* the FE_ bits of this thread */

/* Files */

struct file_facts {
    uint64_t device, number, size;
};

bool current_directory(char *path, size_t room);
bool is_absolute(const char *path);
char *with_slashes(char *path); /* in place of the system's other separator */
const char *last_component(const char *path);
bool examine_file(const char *path, struct file_facts *facts);     /* false unless it is plain and readable */
ptrdiff_t read_file(const char *path, char *content, size_t room); /* the bytes read, or -1 */
void remove_file(const char *path);

/* The trace's files. They must work when the application has closed every handle, or used them all up. */

enum file { THE_TRACE, THE_COPY };

/* Creates or empties it. EEXIST if it is no trace, a live recorder holds it, or its first bytes contain
 * `mark`. With `is_durable`, each later write reaches the disk before it returns. `path` must stay valid. */
int claim_trace(const char *path, const char *mark, bool is_durable);
int reserve_file(enum file file, int64_t offset, int64_t size);
int write_file(enum file file, const char *bytes, size_t size, int64_t offset);
/* A reserved range at the end, where what is stored survives the process; or NULL. One at a time. */
char *map_trace(int64_t offset, size_t size);
void unmap_trace(void);
/* No range is mapped during these. */
int truncate_trace(int64_t size);
void end_trace(const char *last_words, size_t size, int64_t offset); /* as far as they fit */
void abandon_trace(void);                                            /* in a forked child */
/* Shows the trace as `text` until `end_copy`, and creates THE_COPY beside it. */
int begin_copy(size_t size, const char **text);
int end_copy(bool replaces_trace); /* atomically; otherwise the copy is removed */
/* Makes the directory too. A file of that size is taken to hold the data already. */
int write_blob_file(const char *directory, const char *path, const void *data, size_t size, bool *was_there);
bool is_disk_full(int error);
bool find_free_space(uint64_t *bytes); /* on the trace's disk */
uint64_t largest_file(void);

/* Loaded code. Never under the recorder's lock, as the dynamic linker has one of its own; `module_path`,
 * `module_time` and `forget_unwinder` excepted. */

/* A function that waits for a call to return: where it goes on, and its stack pointer. */
struct frame {
    uintptr_t return_address, stack;
};

struct loaded_module {
    uintptr_t bias;                 /* added to the addresses in its file */
    uintptr_t code_start, code_end; /* of the part in which it was found */
    const char *name;
    const void *headers; /* the system's own, which also tell modules apart */
    size_t header_count;
    const void *build_id;
    size_t build_id_size;
};

/* What the machine code says about a call. Whatever it does not say is 0. */
struct call_facts {
    uintptr_t callee;      /* the address in the instruction */
    uintptr_t destination; /* the same, or where the dynamic linker has made that lead */
    uintptr_t function;    /* the start of the calling function */
    size_t frame_size;     /* of that function, with its return address */
};

bool find_module(uintptr_t code,
                 struct loaded_module *module);              /* false for generated code, such as a JVM's */
const char *module_path(const struct loaded_module *module); /* until the next call */
bool module_time(const struct loaded_module *module, uint64_t *nanoseconds);
const void *module_base(const void *address); /* or NULL */
/* With no stack pointer in `frame`, it only decodes the instruction. */
struct call_facts examine_call(const struct loaded_module *module, struct frame frame, struct stack stack);
void forget_unwinder(void); /* after a module may have gone */
/* What the application would have got by that name, were it not for the recorder. */
void *next_definition(const char *name);
/* Looks in the module that holds the address, and then in what that module can reach. Never finds our own. */
void *symbol_beside(const void *address, const char *name);
/* In the module that holds `within`; if that is null, in the first other than this one that has it. */
void *find_function(const char *name, const void *within);
