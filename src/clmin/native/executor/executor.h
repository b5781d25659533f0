/* What the executor's files share. replay/encoding.py writes the plans that they read. */
#ifndef CLMIN_EXECUTOR_H
#define CLMIN_EXECUTOR_H
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#include "../common/revisions.h"
#include "../common/state.h"
#include "../workaround/workaround.h"

/* A run inherits these three from its supervisor, through fork and exec alike. */
enum { PROGRESS_FD = 100, PLAN_FD, RESULTS_FD };
enum { EXIT_FAILED = 1, EXIT_SETUP_FAILED = 77, EXIT_BROKEN, EXIT_NO_LIBRARY };
enum { MAX_PROGRESS_THREADS = 1100, NO_CALL = -1, UNKNOWN_ERROR = INT32_MIN };

/* Shared with the supervisor, which reads it after the run has died. */
struct progress {
    uint32_t calls_returned, builds_in_flight, exiting, thread_count;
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
_Noreturn void leave(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define give_up(...) leave(EXIT_BROKEN, __VA_ARGS__)
const unsigned char *take(struct cursor *cursor, uint64_t size);
uint8_t take_u8(struct cursor *cursor);
uint32_t take_u32(struct cursor *cursor);
uint64_t take_u64(struct cursor *cursor);
struct cursor take_section(struct cursor *cursor);
const char *take_string(struct cursor *cursor);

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

/* settings.c */
void apply_setting(const char *what, const char *name, const char *value);
void write_file(const char *path, const void *data, size_t size, int mode);

/* supervise.c */
struct buffer {
    char *data;
    size_t length, capacity;
};
struct supervision {
    bool follow_children, backtrace, no_ptrace, find_deadlock;
    long stall_ms, spin_ms, total_ms; /* 0: no limit. To spin is to stall, and not in a compiler */
    long build_ms; /* if more than stall_ms, what a build may take */
    uint64_t memory_bytes;
    int output, cancel; /* descriptors, or -1 */
    pid_t owner;        /* if set, the run ends when this is no longer the supervisor's parent */
    const char *traces; /* the directory in which the command is being recorded, or NULL */
    const struct progress *progress;
    struct buffer report, captured;
};
void add_bytes(struct buffer *buffer, const void *data, size_t size);
void add_text(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
pid_t fork_supervised(struct supervision *how);
void supervise(pid_t child, struct supervision *how);

/* faults.c and health.c */
void forget_faults(void);
void note_signal(pid_t thread, int signal_number, bool with_backtrace);
void note_system_call(pid_t thread);
bool is_handling_fault(pid_t thread);
bool is_in_kernel_code(pid_t thread);
void report_faults(struct buffer *report, pid_t process);
pid_t process_of(pid_t thread);
pid_t parent_of(pid_t process);
bool is_running(pid_t thread);
void for_each_thread(pid_t process, void (*visit)(pid_t process, pid_t thread));
bool is_waiting_for_ever(pid_t process);
bool measure(pid_t process, uint64_t *resident_bytes, long *threads, uint64_t *cpu_ticks);

/* offspring.c */
struct census {
    long processes, threads;
    uint64_t resident_bytes;
};
struct census count_offspring(int signal_number);
bool has_offspring(void);
void end_offspring(void);

/* copies.c */
bool park_threads(void);
pid_t copy_process(void);
void revive_threads(void);

/* daemons.c */
bool may_still_record(const pid_t *processes, size_t count, const char *traces);

/* backtrace.c */
void add_backtrace(struct buffer *text, pid_t process, pid_t thread);

/* confine.c */
int confine(char **words);

/* server.c */
void volunteer_for_oom_killer(void);
int serve(const char *directory, bool warm);
#endif
