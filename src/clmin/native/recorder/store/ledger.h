/* What lets the recorder drop the start of a trace and keep the rest replayable.
 *
 * The ledger knows which stored lines each named thing depends on. A cut is the number of a line, and can only
 * fall on a checkpoint: the lines from there on are the tail, and those that it needs from before, the prologue.
 */
#pragma once
#include "../../api.h"
#include "../compiler.h"

#define NEVER UINT64_MAX

struct name {
    enum kind kind;
    uint64_t number;
};

struct place {
    uint64_t line; /* counts all that were ever stored, from 1; so it is also the ledger's clock */
    int64_t offset; /* in the present file; -1 for a line that is made up when it is needed */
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

/* The things that a line names, while it is being written. */
struct mentions {
    struct thing **things;
    size_t count, capacity;
    bool any_dropped;
};

extern struct mentions *mentions, main_mentions, aside_mentions;
extern uint64_t next_line;
extern size_t added_to_ledger; /* things and steps, since garbage was last collected */
extern struct thing *newest_thing;
extern struct step *newest_step;
static inline struct name name_of(const struct thing *thing)
{
    return (struct name){(enum kind)thing->slot.group, thing->slot.key};
}
void add_name(struct name name);
void retire_name(struct name name);
void forget_name(struct name name);
bool is_in_trace(struct name name);
bool mention(struct name name);
void put_label(struct name name, size_t offset);
void put_name(struct name name, size_t offset);
struct thing *find_thing(struct name name);
void retire(struct thing *thing);
struct step *new_step(enum step_kind kind, struct place place);
void add_use(struct step *step, struct thing *thing);
void attach(struct step *step, struct thing *owner, uint64_t key);
void replace(const struct thing *owner, uint64_t key);
struct thing *first_of_kind(const struct step *step, enum kind kind);
void free_thing(struct thing *thing);
void free_step(struct step *step);
void forget_ledger(void);
