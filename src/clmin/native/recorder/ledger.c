/* Notes, as each line is stored, what it makes, uses, replaces and ends. */
#include "ledger.h"

enum { FIRST_BUCKETS = 256, FEWEST_COLLECTED = 256, KEY_OF_COUNT = 1, KEY_OF_ANSWERS };

struct thing *newest_thing;
struct step *newest_step;
static struct step *spare_steps;
static struct slot **buckets;
static size_t bucket_count, slot_count, added_since_collection, kept_by_collection;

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
    bucket_count = slot_count = checkpoint_count = 0;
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
    added_since_collection++;
}

static void retire(struct thing *thing)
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
    line->names_dropped |= !thing;
    if (!thing) return false;
    if (line->name_count == line->name_capacity) {
        size_t capacity = 2 * line->name_count + 8;
        struct thing **names = reallocate(line->names, capacity * sizeof thing);
        if (!names) return false;
        line->names = names;
        line->name_capacity = capacity;
    }
    line->names[line->name_count++] = thing;
    return true;
}

struct thing *first_of_kind(const struct step *step, enum kind kind)
{
    for (unsigned i = 0; step && i < step->name_count; i++)
        if (step->names[i]->slot.group == kind) return step->names[i];
    return NULL;
}

static struct step *new_step(enum step_kind kind, struct place place)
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
    added_since_collection++;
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

static void add_use(struct step *step, struct thing *thing)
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

static void replace(const struct thing *owner, uint64_t key)
{
    struct step *old = (struct step *)find_slot((uintptr_t)owner + KIND_COUNT, key);
    if (!old) return;
    detach(old);
    old->until = next_line - 1;
}

/* Makes it part of the owner's state, or with no owner of the process's, in place of one with the same key. */
static void attach(struct step *step, struct thing *owner, uint64_t key)
{
    step->owner = owner;
    step->until = NEVER;
    if (key) replace(owner, key);
    if (key) add_slot(&step->slot, (uintptr_t)owner + KIND_COUNT, key);
    if (!owner) return;
    if ((step->next_state = owner->state)) owner->state->from = &step->next_state;
    *(step->from = &owner->state) = step;
}

/* Takes the names of the line that has just been stored. Returns the last of those that it made. */
static struct thing *take_names(struct step *step)
{
    struct thing *made = NULL;
    for (size_t i = 0; i < line->name_count; i++) {
        struct thing *thing = line->names[i];
        thing->last_used = next_line - 1;
        if (!step) continue;
        /* A call can do without the callback that it was made in, which keeps chains of them short. */
        if (thing->slot.group == KIND_CALLBACK && thing->maker) step->callback = thing->slot.key;
        else add_use(step, thing);
        if (!thing->maker) (made = thing)->maker = step;
    }
    line->name_count = 0;
    line->names_dropped = false;
    return made;
}

static void collect_if_due(void)
{
    if (added_since_collection < FEWEST_COLLECTED + kept_by_collection) return;
    kept_by_collection = collect_garbage();
    added_since_collection = 0;
}

static struct step *store_as(enum step_kind kind)
{
    struct place place = write_line();
    return trace_is_open() ? new_step(kind, place) : NULL;
}

/* For a line about the process, which holds until the next with that key. With a key of 0, for ever. */
void store_fact(uint64_t key)
{
    struct step *step = store_as(STEP_CALL);
    /* It may describe what no call has made yet, and so is never a maker. */
    take_names(NULL);
    if (step) step->callback = self.callback;
    if (step) attach(step, NULL, key);
    collect_if_due();
}

void store_line(void) { store_fact(0); }

/* For something that the host did to `subject`. A replay could do nothing with one about what was dropped. */
void store_step(enum lasting lasting, struct name subject, uint64_t key)
{
    struct thing *owner = find_thing(subject);
    if (line->names_dropped || !owner) {
        line->length = 0;
        take_names(NULL);
        return;
    }
    mention(subject);
    struct step *step = store_as(lasting == LASTS_AS_CONTENTS ? STEP_CONTENTS : STEP_CALL);
    take_names(step);
    if (step && lasting) attach(step, owner, key);
    else if (step) step->until = 0;
    collect_if_due();
}

void store_call_entry(struct call *call)
{
    take_names(call->step = store_as(STEP_CALL));
    end_of_call_data();
}

static void count_reference(struct thing *thing, int change)
{
    thing->retains += change;
    /* Retaining and releasing a root device does nothing. */
    if (thing->is_borrowed && thing->slot.group == KIND_DEVICE) return;
    thing->is_live = thing->retains >= thing->is_borrowed;
    struct step *count = thing->retains ? new_step(STEP_COUNT, (struct place){next_line - 1, -1}) : NULL;
    if (count) count->retains = thing->retains;
    if (count) attach(count, thing, KEY_OF_COUNT);
    else replace(thing, KEY_OF_COUNT);
}

static void pin_settings(struct step *step, bool is_build)
{
    for (unsigned i = 0; i < step->name_count; i++) {
        enum kind kind = name_of(step->names[i]).kind;
        if (kind != KIND_KERNEL && kind != KIND_PROGRAM) continue;
        for (struct step *setting = step->names[i]->state; setting; setting = setting->next_state) {
            if (setting->kind != STEP_SETTING && (setting->kind != STEP_BUILD || is_build)) continue;
            struct step **all = reallocate(step->settings, (step->setting_count + 1) * sizeof step);
            if (all) (step->settings = all)[step->setting_count++] = setting;
        }
    }
}

static struct thing *unset_gate(struct thing *thing)
{
    if (thing->gate) thing = find_thing((struct name){KIND_EVENT, thing->gate});
    return thing && thing->set_at == NEVER ? thing : NULL;
}

/* A command that a user event holds back has yet to run, however old it is. Any other is as good as over, and
 * a marker can stand in for it: otherwise each event would need the one that it waited for, and so on. */
static void note_command(struct step *step)
{
    struct thing *event = NULL;
    struct thing *queue = first_of_kind(step, KIND_QUEUE), *recorded = first_of_kind(step, KIND_COMMAND_BUFFER);
    if (!queue && recorded && (queue = first_of_kind(recorded->maker, KIND_QUEUE))) add_use(step, queue);
    if (!queue) return;
    step->is_command = true;
    for (unsigned i = 0; i < step->name_count; i++) {
        struct thing *thing = step->names[i], *gate = unset_gate(thing);
        if (thing->maker == step && thing->slot.group == KIND_EVENT) event = thing;
        if (gate && (!step->gate || gate->slot.key > step->gate->slot.key)) step->gate = gate;
    }
    queue->gate = step->gate ? step->gate->slot.key : 0;
    if (step->gate) add_use(step, step->gate);
    struct step *marker = event ? new_step(STEP_MARKER, (struct place){step->result.line, -1}) : NULL;
    if (!marker) return;
    add_use(marker, queue);
    add_use(marker, event);
    marker->until = 0;
    marker->is_command = true;
    event->maker = marker;
    event->gate = queue->gate;
}

/* Platforms and devices are there for good. Other answers last as long as what was asked about. */
static void note_answers(struct step *step, struct thing *subject)
{
    enum kind answer = KIND_COUNT;
    for (unsigned i = 0; i < step->name_count; i++) {
        struct thing *thing = step->names[i];
        if (thing->maker != step) continue;
        thing->is_borrowed = true;
        thing->is_live = thing->slot.group == KIND_PLATFORM || thing->slot.group == KIND_DEVICE;
        if (!thing->is_live) answer = name_of(thing).kind;
    }
    if (answer != KIND_COUNT && subject) attach(step, subject, KEY_OF_ANSWERS + answer);
}

static void note_ends(struct step *step, enum kind kind)
{
    for (unsigned i = 0; i < step->name_count; i++) {
        struct thing *thing = step->names[i];
        if (thing->slot.group != kind || thing->ender) continue;
        thing->ender = step;
        retire(thing);
    }
}

static void note_effects(const struct call *call, struct step *step, struct thing *made)
{
    static const enum step_kind KINDS[] = {
        [LASTS_AS_SETTING] = STEP_SETTING, [LASTS_AS_BUILD] = STEP_BUILD, [LASTS_AS_CONTENTS] = STEP_CONTENTS};
    struct thing *subject = call->subject;
    if (call->role == ROLE_ENQUEUE) note_command(step);
    else if (call->role == ROLE_QUERY && made) note_answers(step, subject);
    else if (made && made->slot.group == KIND_EVENT) made->set_at = NEVER;
    else if (made && made->slot.group == KIND_SYNC_POINT) made->is_live = false;
    bool may_be_kept = call->lasting || step->gate || (made && made->maker == step) ||
                       spans_checkpoint(step->entry.line, step->result.line);
    if (call->needs_settings && may_be_kept) pin_settings(step, call->lasting == LASTS_AS_BUILD);
    if (call->ends) note_ends(step, call->ends);
    if (!subject) return;
    if (call->references) count_reference(subject, call->references);
    if (call->completes && subject->set_at == NEVER) subject->set_at = step->entry.line;
    if (!call->lasting) return;
    step->kind = KINDS[call->lasting];
    attach(step, subject, call->key);
}

void store_call_result(struct call *call, bool succeeded)
{
    struct place place = write_line();
    struct step *step = trace_is_open() ? call->step : NULL;
    struct thing *made = take_names(step);
    if (!step) return;
    step->result = place;
    step->until = 0;
    if (succeeded) note_effects(call, step, made);
    /* A callback that the driver refused never runs. */
    struct thing *callback = succeeded ? NULL : first_of_kind(step, KIND_CALLBACK);
    if (callback) retire(callback);
    collect_if_due();
}
