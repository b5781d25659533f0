/* All that the executor asks of the operating system. windows/ implements it, and so does posix/ together
 * with linux/ or freebsd/. Paths and variables are UTF-8. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LONGEST_PATH = 4096 };

/* Memory */

void *map_pages(size_t size, bool is_open); /* zeroed; or NULL */
void unmap_pages(void *start, size_t size);
bool protect_pages(void *start, size_t size, bool is_open);
size_t page_size(void);
long long memory_in_use(void);
void perturb_memory(void); /* where the allocator can fill what it hands out */

/* Files */

typedef intptr_t file_t;
enum { NO_FILE = -1 };

file_t open_file(const char *path);
file_t temporary_file(const char *directory); /* gone once it is closed */
void close_file(file_t file);
bool read_all(file_t file, void *bytes, size_t size);
bool write_all(file_t file, const void *bytes, size_t size);
size_t file_size(file_t file);
bool seek_file(file_t file, size_t offset);
bool empty_file(file_t file);
void *map_file(file_t file, size_t size, bool is_shared); /* or NULL; read-only unless it is shared */
void unmap_file(void *start, size_t size);
/* Makes the directories that it needs. Readers never see half a file. */
void write_file(const char *path, const void *data, size_t size, bool is_program);
void empty_directory(const char *path);
bool print_to(file_t file);                     /* in place of standard output */
size_t as_plain_lines(char *text, size_t size); /* leaves \n alone to end a line; returns the new size */
const char *last_error(void);

/* Threads */

struct thread;
struct semaphore;

struct thread *start_thread(void (*function)(void *), void *argument, size_t stack); /* or NULL */
void join_thread(struct thread *thread);
int32_t thread_id(void);
struct semaphore *make_semaphores(size_t count);
void raise_semaphore(struct semaphore *all, size_t index);
void lower_semaphore(struct semaphore *all, size_t index, int most_seconds); /* 0: no limit */
void keep_to_processor(unsigned turn); /* in turn, of those that the supervisor may use */
void yield_processor(void);
void sleep_for(uint32_t milliseconds);
int64_t microseconds_now(void);

/* Libraries. The first two leave with EXIT_NO_LIBRARY. */

void *open_library(const char *path);
void *open_usual_library(void);
void close_library(void *library);
void *find_symbol(void *library, const char *name);
bool path_of_code(const void *address, char path[LONGEST_PATH]);

/* This process */

char **begin_process(int *count, char **words); /* returns the command line */
int run_system_command(char **words);           /* one that not every system has; -1 if there is none such */
bool get_variable(const char *name, char value[LONGEST_PATH]); /* false if it is missing or empty */
void set_process_state(const char *what, const char *name, const char *value); /* see trace/settings.py */
void call_on_main_stack(void (*function)(void *), void *argument); /* within the limit that was set */
void flush_streams(void);
_Noreturn void quit(int status); /* runs no exit handler */

/* A server, and what its runs inherit */

enum channel { PROGRESS, PLAN, RESULTS, CHANNEL_COUNT };

file_t channel(enum channel which);
/* Makes the channels, and takes the standard streams away from drivers, which print and read on them. */
void become_server(const char *directory, file_t *requests, file_t *replies);
bool read_request_size(uint32_t *size);
void apply_variables(char *const *entries); /* NAME=VALUE, or NAME to remove it */
/* From now on a run with no command is a copy of this process, which has loaded the driver, or has run the
 * plan as its primer. Leaves if there can be no copy. */
void warm_up(bool is_primed);
void wait_for_release(void); /* in a run that is gated */

/* The one command that is being supervised, and what it starts */

struct supervision;
struct launch {
    char *const *words, *const *variables;
    const char *directory; /* only a server's runs have one; their output is captured */
    bool has_plan, is_gated, has_own_processes;
};

void start_supervised(const struct launch *launch, struct supervision *how);
void release_supervised(void);
bool is_going_on(struct supervision *how);
bool wait_for_news(struct supervision *how); /* for a tick at most; returns whether a request has come */
/* Whether since the last time it ran a kernel's code, or did nothing at all though it is in a call. */
bool is_spinning(bool is_in_call);
const char *find_excess(const struct supervision *how, int64_t elapsed_ms, bool has_moved); /* or NULL */
void kill_supervised(const struct supervision *how);
void finish_supervised(struct supervision *how);
bool is_orphaned(void); /* whoever wanted a command watched has gone */
