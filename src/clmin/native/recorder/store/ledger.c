#include "ledger.h"
#include "../../common/named.h"
#include "../../common/hash.h"
#include "../base/self.h"
#include "../base/memory.h"
#include "../base/tables.h"

enum { FIRST_BUCKETS = 256 };

uint64_t next_line = 1;
size_t added_to_ledger;
struct mentions main_mentions, aside_mentions, *mentions = &main_mentions;
struct thing *newest_thing;
struct step *newest_step;
static struct step *spare_steps;
static struct slot **buckets;
static size_t bucket_count, slot_count;

static struct slot **bucket_of(uintptr_t group, uint64_t key)
{
    return &buckets[(size_t)((group * PRIME2 + key) * PRIME1 >> 32) & (bucket_count - 1)];
}

static struct slot *find_slot(uintptr_t group, uint64_t key)
{
    struct slot *slot = buckets ? *bucket_of(group, key) : NULL;
    while (slot && (slot->key != key || slot->group != group)) slot = slot->next;
    return slot;
}

static void link_slot(struct slot *slot)
{
    struct slot **bucket = bucket_of(slot->group, slot->key);
    slot->next = *bucket;
    *bucket = slot;
}

static void add_slot(struct slot *slot, uintptr_t group, uint64_t key)
{
    if (slot_count == bucket_count) {
        size_t old_count = bucket_count, wanted = old_count ? 2 * old_count : FIRST_BUCKETS;
        struct slot **old = buckets, **larger = allocate(wanted * sizeof *larger);
        if (!larger) return;
        buckets = larger;
        bucket_count = wanted;
        for (size_t i = 0; i < old_count; i++)
            for (struct slot *moved = old[i], *next; moved; moved = next) next = moved->next, link_slot(moved);
        deallocate(old);
    }
    *slot = (struct slot){NULL, group, key};
    link_slot(slot);
    slot_count++;
}

static void remove_slot(struct slot *slot)
{
    if (!slot->key) return;
    struct slot **link = bucket_of(slot->group, slot->key);
    while (*link != slot) link = &(*link)->next;
    *link = slot->next;
    slot->key = 0;
    slot_count--;
}

void forget_ledger(void)
{
    newest_thing = NULL;
    newest_step = NULL;
    buckets = NULL;
    bucket_count = slot_count = 0;
}

struct thing *find_thing(struct name name) { return (struct thing *)find_slot(name.kind, name.number); }

bool is_in_trace(struct name name) { return find_thing(name); }

void add_name(struct name name)
{
    struct thing *thing = allocate(sizeof *thing);
    if (!thing) return;
    *thing = (struct thing){.older = newest_thing, .is_live = true, .last_used = next_line};
    add_slot(&thing->slot, name.kind, name.number);
    newest_thing = thing;
    added_to_ledger++;
}

void retire(struct thing *thing)
{
    if (thing->is_live) thing->last_used = next_line;
    thing->is_live = false;
}

/* From now on it is kept only for the lines that name it. */
void retire_name(struct name name)
{
    struct thing *thing = find_thing(name);
    if (thing) retire(thing);
}

void forget_name(struct name name)
{
    struct thing *thing = find_thing(name);
    if (!thing) return;
    retire(thing);
    thing->is_forgotten = true;
}

/* Says that the line being written depends on it. False if what made it has been dropped. */
bool mention(struct name name)
{
    struct thing *thing = find_thing(name);
    mentions->any_dropped |= !thing;
    if (!thing) return false;
    if (mentions->count == mentions->capacity) {
        size_t capacity = 2 * mentions->count + 8;
        struct thing **names = reallocate(mentions->things, capacity * sizeof thing);
        if (!names) return false;
        mentions->things = names;
        mentions->capacity = capacity;
    }
    mentions->things[mentions->count++] = thing;
    return true;
}

void put_label(struct name name, size_t offset)
{
    put_short(&LABEL_OPENINGS[name.kind]);
    put_unsigned(name.number);
    if (offset) {
        PUT("+");
        put_unsigned(offset);
    }
    PUT("\"");
}

/* What has been dropped is written as an address that a replay would have to make up, and so leaves out. */
void put_name(struct name name, size_t offset)
{
    if (mention(name)) put_label(name, offset);
    else PUT("{\"invalid\":4294967296}");
}

struct thing *first_of_kind(const struct step *step, enum kind kind)
{
    for (unsigned i = 0; step && i < step->name_count; i++)
        if (step->names[i]->slot.group == kind) return step->names[i];
    return NULL;
}

struct step *new_step(enum step_kind kind, struct place place)
{
    struct step *step = spare_steps ? spare_steps : allocate(sizeof *step);
    if (!step) return NULL;
    spare_steps = step->older;
    /* Field by field, as clearing all of it would be much of a call's cost. */
    step->slot.key = step->callback = 0;
    step->older = newest_step;
    step->from = step->settings = NULL;
    step->entry = place;
    step->result = (struct place){place.line, -1};
    step->until = NEVER;
    step->owner = step->gate = NULL;
    step->names = step->few_names;
    step->name_count = step->setting_count = step->mark = 0;
    step->thread = self.number;
    step->kind = kind;
    step->is_command = step->is_left_out = false;
    added_to_ledger++;
    return newest_step = step;
}

static void detach(struct step *step)
{
    remove_slot(&step->slot);
    if (step->from && (*step->from = step->next_state)) step->next_state->from = step->from;
    step->from = NULL;
}

void free_step(struct step *step)
{
    detach(step);
    if (step->names != step->few_names) deallocate(step->names);
    if (step->settings) deallocate(step->settings);
    step->older = spare_steps;
    spare_steps = step;
}

void free_thing(struct thing *thing)
{
    remove_slot(&thing->slot);
    while (thing->state) detach(thing->state);
    deallocate(thing);
}

void add_use(struct step *step, struct thing *thing)
{
    if (step->name_count >= COUNT_OF(step->few_names)) {
        struct thing **old = step->names == step->few_names ? NULL : step->names;
        struct thing **names = reallocate(old, (step->name_count + 1) * sizeof thing);
        if (!names) return;
        if (!old) memcpy(names, step->few_names, sizeof step->few_names);
        step->names = names;
    }
    step->names[step->name_count++] = thing;
}

void replace(const struct thing *owner, uint64_t key)
{
    struct step *old = (struct step *)find_slot((uintptr_t)owner + KIND_COUNT, key);
    if (!old) return;
    detach(old);
    old->until = next_line - 1;
}

/* Makes it part of the owner's state, or with no owner of the process's, in place of one with the same key. */
void attach(struct step *step, struct thing *owner, uint64_t key)
{
    step->owner = owner;
    step->until = NEVER;
    if (key) replace(owner, key);
    if (key) add_slot(&step->slot, (uintptr_t)owner + KIND_COUNT, key);
    if (!owner) return;
    if ((step->next_state = owner->state)) owner->state->from = &step->next_state;
    *(step->from = &owner->state) = step;
}
