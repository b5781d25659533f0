#include "lines.h"
#include "../base/self.h"
#include "../base/file.h"
#include "../base/memory.h"
#include "../base/text.h"
#include "needs.h"
#include "blobs.h"
#include "output.h"

enum { FEWEST_COLLECTED = 256, MAX_LOSSY = 256 };
enum { KEY_OF_COUNT = 1, KEY_OF_ANSWERS };

static struct text aside_line; /* or the main one, while that is set aside */
static size_t kept_by_collection, lossy_count;

/* A line that must reach the trace before the one under construction. */
void begin_aside(void)
{
    if (mentions == &main_mentions) exchange_line(&aside_line);
    mentions = &aside_mentions;
}

void end_aside(void)
{
    if (mentions == &aside_mentions) exchange_line(&aside_line);
    mentions = &main_mentions;
}

void store_aside(void)
{
    store_line();
    end_aside();
}

void put_context(void)
{
    if (self.number) {
        PUT(",\"thread\":");
        put_unsigned(self.number);
    }
    struct name callback = {KIND_CALLBACK, self.callback};
    if (self.callback && is_in_trace(callback)) {
        PUT(",\"callback\":");
        put_name(callback, 0);
    }
}

/* Takes the names of the line that has just been stored. Returns the last of those that it made. */
static struct thing *take_names(struct step *step)
{
    struct thing *made = NULL;
    for (size_t i = 0; i < mentions->count; i++) {
        struct thing *thing = mentions->things[i];
        thing->last_used = next_line - 1;
        if (!step) continue;
        /* A call can do without the callback that it was made in, which keeps chains of them short. */
        if (thing->slot.group == KIND_CALLBACK && thing->maker) step->callback = thing->slot.key;
        else add_use(step, thing);
        if (!thing->maker) (made = thing)->maker = step;
    }
    mentions->count = 0;
    mentions->any_dropped = false;
    return made;
}

static void collect_if_due(void)
{
    if (added_to_ledger < FEWEST_COLLECTED + kept_by_collection) return;
    kept_by_collection = collect_garbage();
    added_to_ledger = 0;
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
    if (mentions->any_dropped || !owner) {
        line.length = 0;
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

void store_call_entry(struct effects *call)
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

APART static void pin_settings(struct step *step, bool is_build)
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
APART static void note_command(struct step *step)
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

static void note_effects(const struct effects *call, enum role role, struct step *step, struct thing *made)
{
    static const enum step_kind KINDS[] = {
        [LASTS_AS_SETTING] = STEP_SETTING, [LASTS_AS_BUILD] = STEP_BUILD, [LASTS_AS_CONTENTS] = STEP_CONTENTS};
    struct thing *subject = call->subject;
    if (role == ROLE_ENQUEUE) note_command(step);
    else if (role == ROLE_QUERY && made) note_answers(step, subject);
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

void store_call_result(const struct effects *call, enum role role, bool succeeded)
{
    struct place place = write_line();
    struct step *step = trace_is_open() ? call->step : NULL;
    struct thing *made = take_names(step);
    if (!step) return;
    step->result = place;
    step->until = 0;
    if (succeeded) note_effects(call, role, step, made);
    /* A callback that the driver refused never runs. */
    struct thing *callback = succeeded ? NULL : first_of_kind(step, KIND_CALLBACK);
    if (callback) retire(callback);
    collect_if_due();
}

/* With the lock held. Says each thing once. */
RARE void mark_lossy(const char *what, const char *why)
{
    static uint64_t said[MAX_LOSSY];
    uint64_t key = text_hash(what);
    for (size_t i = 0; i < lossy_count; i++)
        if (said[i] == key) return;
    if (lossy_count == MAX_LOSSY) return;
    said[lossy_count++] = key;
    begin_aside();
    PUT("{\"lossy\":");
    put_words(what);
    line.length -= line.length > 0;
    PUT(": ");
    put_text(why);
    PUT("\"");
    store_aside();
}

void forget_lossy_marks(void) { lossy_count = 0; }
