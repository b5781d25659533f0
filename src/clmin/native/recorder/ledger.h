/* What lets the recorder drop the start of a trace and keep the rest replayable.
 *
 * The ledger knows which stored lines each named thing depends on. A cut is the number of a line, and can only
 * fall on a checkpoint: the lines from there on are the tail, and those that it needs from before, the prologue.
 */
#ifndef CLMIN_LEDGER_H
#define CLMIN_LEDGER_H
#include "recorder.h"

#include <sys/types.h>

#define NEVER UINT64_MAX

struct place {
    uint64_t line; /* counts all that were ever stored, from 1; so it is also the ledger's clock */
    off_t offset;  /* in the present file; -1 for a line that is made up when it is needed */
};

/* A thing is found by its kind and number, and a step by its owner and key. */
struct slot {
    struct slot *next;
    uintptr_t group;
    uint64_t key;
};

/* Whatever has a name. */
struct thing {
    struct slot slot;
    struct thing *older;
    struct step *maker, *ender, *state; /* `state` lists the steps that nothing has replaced */
    const struct step *last_user;       /* in the prologue that is being planned */
    uint64_t last_used;
    uint64_t set_at; /* of a user event; 0 for all else */
    uint64_t gate;   /* of a queue or an event: the number of the user event that holds it back */
    int64_t retains; /* less releases */
    unsigned mark;
    bool is_live;      /* the application holds it */
    bool is_borrowed;  /* a query found it, so it came with no reference */
    bool is_forgotten; /* no later line can name it */
};

enum step_kind {
    STEP_CALL,
    STEP_SETTING,  /* of a kernel or a program: what uses that needs it, even once it has been replaced */
    STEP_BUILD,    /* the same, except that another build does not need it */
    STEP_CONTENTS, /* kept as far as there is room */
    STEP_MARKER,   /* stands in for the command that made an event */
    STEP_COUNT     /* stands in for all the retains and releases of its owner */
};

/* A call with its result, another line, or a stand-in. */
struct step {
    struct slot slot;
    struct step *older, *next_state, **from, *next_marked;
    struct place entry, result;
    uint64_t until; /* the line that replaced it; NEVER while it holds, or is in flight */
    struct thing *owner, *gate, **names, *few_names[3];
    struct step **settings;
    uint64_t callback;
    int64_t retains;
    unsigned name_count, setting_count, thread, mark;
    enum step_kind kind;
    bool is_command, is_left_out;
};

/* ledger.c */
extern struct thing *newest_thing;
extern struct step *newest_step;
static inline struct name name_of(const struct thing *thing)
{
    return (struct name){(enum kind)thing->slot.group, thing->slot.key};
}
struct thing *find_thing(struct name name);
struct thing *first_of_kind(const struct step *step, enum kind kind);
void free_thing(struct thing *thing);
void free_step(struct step *step);

/* needs.c */
extern unsigned marking;
extern struct place *checkpoints;
extern size_t checkpoint_count;
void add_checkpoint(struct place place);
bool spans_checkpoint(uint64_t from, uint64_t until);
size_t mark_needed(uint64_t cut, size_t quota);
void drop_unmarked(uint64_t cut);
size_t collect_garbage(void);

/* prologue.c */
extern struct text prologue;
bool write_prologue(const char *file, size_t size, uint64_t cut, size_t room);
void adopt_prologue(void);
void forget_prologue(void);

/* blobs.c */
enum { HASH_DIGITS = 16 };
extern uint64_t blob_bytes;
void choose_blob_directory(const char *trace);
void end_of_call_data(void);
uint64_t unmark_blobs(void);
uint64_t mark_blobs(const char *list, size_t size, uint64_t room);
void delete_unmarked_blobs(void);
void forget_blobs(void);

/* room.c */
uint64_t bound(void);
bool read_max_size(void);
void review_bound(uint64_t file_size);
void note_full_disk(uint64_t file_size);
bool fits(uint64_t file_size, uint64_t more_blobs);
uint64_t room_for_copy(uint64_t file_size);
uint64_t room_for_blobs(uint64_t file_size);
uint64_t most_data_at_once(void);
void put_bound(void);

/* trim.c */
off_t copy_what_is_needed(const char *file, size_t size, int copy, uint64_t room);
void forget_trims(void);

/* output.c */
extern uint64_t next_line;
extern char trace_file[];
struct place write_line(void);
bool make_room_for_blob(uint64_t size);
bool recover_from(int error);
int open_even_if_none_left(const char *path, int flags);
void close_again(int descriptor);
int write_fully(int descriptor, const char *bytes, size_t size, off_t offset);
void sync_directory(const char *inside);
#endif
