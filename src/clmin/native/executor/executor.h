/* What the executor's files share. replay/encoding.py writes the plans that they read. */
#ifndef CLMIN_EXECUTOR_H
#define CLMIN_EXECUTOR_H
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../common/revisions.h"
#include "../workaround/workaround.h"
#include "system.h"

#ifdef __MINGW_PRINTF_FORMAT
#define PRINTS(format_at) __attribute__((format(__MINGW_PRINTF_FORMAT, format_at, format_at + 1)))
#else
#define PRINTS(format_at) __attribute__((format(printf, format_at, format_at + 1)))
#endif

enum { EXIT_FAILED = 1, EXIT_SETUP_FAILED = 77, EXIT_BROKEN, EXIT_NO_LIBRARY };
enum { MAX_PROGRESS_THREADS = 1100, NO_CALL = -1, UNKNOWN_ERROR = INT32_MIN };

/* Shared with the supervisor, which reads it after the run has died. */
struct progress {
    uint32_t calls_returned, builds_in_flight, exiting, thread_count;
    uint32_t is_opening;                /* it was started ahead, and has not yet come to the plan itself */
    int32_t stopped_at, stopped_status; /* the call whose error ended the run; its id plus one */
    struct thread_progress {
        int32_t tid, call, is_caller;
    } threads[MAX_PROGRESS_THREADS];
};

/* library.c */
void load_library(void);
void unload_library(void);
struct target find_target(unsigned function, void *platform);
uint32_t count_platforms(void);
void *find_platform(const char *name, size_t index);
void list_devices(void);
void print_build_log(void *program);

/* cursor.c */
struct cursor {
    const unsigned char *at, *end;
};
_Noreturn void leave(int status, const char *format, ...) PRINTS(2);
#define give_up(...) leave(EXIT_BROKEN, __VA_ARGS__)
const unsigned char *take(struct cursor *cursor, uint64_t size);
uint8_t take_u8(struct cursor *cursor);
uint32_t take_u32(struct cursor *cursor);
uint64_t take_u64(struct cursor *cursor);
struct cursor take_section(struct cursor *cursor);
const char *take_string(struct cursor *cursor);
char **split_at_command(char **words); /* ends the words at "--", and returns those after it */

/* operands.c */
enum { MAX_CALL_MAPPINGS = 64, MAX_CALL_BINDINGS = 4 };
/* The memory of one call's operands. It lasts until the lane's next call. */
struct scratch {
    char *arena;
    size_t used, mapping_count, binding_count;
    struct {
        void *start;
        size_t size;
    } mappings[MAX_CALL_MAPPINGS];
    struct binding {
        const uintptr_t *array;
        struct cursor slots;
    } bindings[MAX_CALL_BINDINGS];
    int32_t *error;
    void *room, *user_data;
};
void *map_zeroed(uint64_t size);
uintptr_t *take_slot(struct cursor *cursor);
char *take_address(struct cursor *cursor);
void take_content(struct cursor *cursor, char *to, uint64_t size);
uint64_t take_operand(struct cursor *cursor, struct scratch *scratch, int depth);
void bind_outputs(const struct scratch *scratch);
void clear_scratch(struct scratch *scratch);
void free_scratch(struct scratch *scratch);
void *temporary(struct scratch *scratch, uint64_t size);

/* plan.c */
enum {
    GUARD_PAGES = 1,
    KEEP_GOING = 2,
    REPORT_HASHES = 4,
    REPORT_DATA = 8,
    REAL_EXIT = 16,
    LIST_DEVICES = 32,
    PRINT_BUILD_LOGS = 64,
    PERTURB_MEMORY = 128
};
extern struct plan {
    bool dry; /* decode everything and do nothing */
    uint32_t flags, slot_count, semaphore_count, barrier_count;
    int32_t first_reported; /* the data of earlier calls is not reported */
    int32_t watched_error;
    const char *watched_name;
    uintptr_t *slots;
    struct progress *progress;
} plan;
void run_exit_lane(void);
void *callback_address(unsigned kind);
void start_threads(void);
void take_spin_lock(bool *lock);
void give_spin_lock(bool *lock);
void post_semaphore(uint32_t index);
void wait_semaphore(uint32_t index, bool bounded);
void meet(uint32_t index, uint32_t parties);
struct thread_progress *this_thread(bool is_caller);
_Noreturn void end_run(int status);
void decode_plan(const void *bytes, size_t size);
void run_primer(void);
_Noreturn void run_plan(void);

/* answers.c */
enum { RESULT_STATUS = 'S', RESULT_HASH = 'H', RESULT_DATA = 'D', RESULT_PRINTED = 'P' };
void report(uint32_t kind, int32_t call, const void *data, size_t size);
void observe(struct cursor *step);
void expect(struct cursor *step, struct scratch *scratch);
void expect_steady(struct cursor *step); /* growth.c */
void keep_printed_apart(void);
void report_printed(void);

/* steps.c */
void run_steps(struct cursor steps, void *callback_object);
void run_main_steps(struct cursor steps); /* those after its leading settings */

/* buffer.c */
struct buffer {
    char *data;
    size_t length, capacity;
};
void add_bytes(struct buffer *buffer, const void *data, size_t size);
void add_text(struct buffer *buffer, const char *format, ...) PRINTS(2);

/* supervise.c */
enum { TICK_MS = 40, KEPT_OUTPUT = 256 << 10, MAX_THREADS = 4096, MAX_PROCESSES = 512 };
#define LEFT_IN_BACKGROUND                                                                                   \
    "clmin: the command left a process in the background; recording until it ends, or Ctrl-C\n"
struct limits {
    long stall_ms, spin_ms, total_ms; /* 0: no limit. To spin is to stall, and not in a compiler */
    long build_ms;                    /* if more than stall_ms, what a build may take */
    uint64_t memory_bytes;
};
struct supervision {
    bool is_run;         /* a server's, and not the user's own command, whose children may outlast it */
    const char *scratch; /* that server's directory */
    bool backtrace, no_ptrace, find_deadlock;
    struct limits limits;
    const char *trace; /* to which the command is being recorded, or NULL */
    const struct progress *progress;
    bool is_traced;
    const char *stopped; /* why, or NULL */
    uint64_t output_bytes;
    struct buffer report, captured;
};
void supervise_until_request(struct supervision *how);
void supervise(struct supervision *how);
void stop_supervised(struct supervision *how, const char *why);

/* server.c */
int serve(const char *directory, bool warm);
#endif
