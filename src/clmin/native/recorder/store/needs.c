#include "needs.h"
#include "../base/memory.h"

/* Stands for every checkpoint, present or to come. */
#define ANY_CUT 0
/* A checkpoint goes when its neighbours are this many times closer to each other than to the end. */
enum { THINNING = 4, MOST_OPTIONAL_STEPS = 1 << 14 };

struct place *checkpoints;
size_t checkpoint_count;
unsigned marking;
static struct step *to_visit;

/* Whatever is live at a checkpoint stays in memory, so old ones are kept far apart. */
RARE void add_checkpoint(struct place place)
{
    struct place *all = reallocate(checkpoints, (checkpoint_count + 1) * sizeof place);
    if (!all) return;
    checkpoints = all;
    all[checkpoint_count++] = place;
    size_t kept = 1;
    for (size_t i = 1; i < checkpoint_count; i++) {
        int64_t next = i + 1 < checkpoint_count ? all[i + 1].offset : place.offset;
        if (next - all[kept - 1].offset >= (place.offset - next) / THINNING) all[kept++] = all[i];
    }
    checkpoint_count = kept;
}

/* Whether a cut can fall after the one line and no later than the other. */
bool spans_checkpoint(uint64_t from, uint64_t until)
{
    size_t low = 0, high = checkpoint_count;
    if (until <= from || !high || checkpoints[high - 1].line <= from) return until == NEVER;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (checkpoints[middle].line <= from) low = middle + 1;
        else high = middle;
    }
    return checkpoints[low].line <= until;
}

static bool spans(uint64_t cut, uint64_t from, uint64_t until)
{
    return cut == ANY_CUT ? spans_checkpoint(from, until) : until >= cut;
}

static void mark_step(struct step *step)
{
    if (!step || step->mark == marking) return;
    step->mark = marking;
    step->next_marked = to_visit;
    to_visit = step;
}

static void mark_thing(struct thing *thing)
{
    if (!thing || thing->mark == marking) return;
    thing->mark = marking;
    thing->last_user = NULL;
    mark_step(thing->maker);
    mark_step(thing->ender);
    for (struct step *step = thing->state; step; step = step->next_state)
        if (!step->is_left_out) mark_step(step);
}

static void visit_marked(void)
{
    for (struct step *step; (step = to_visit);) {
        to_visit = step->next_marked;
        mark_thing(step->owner);
        for (unsigned i = 0; i < step->name_count; i++) mark_thing(step->names[i]);
        for (unsigned i = 0; i < step->setting_count; i++) mark_step(step->settings[i]);
    }
}

/* Contents, and commands that are held back, can be done without. The newest are kept. */
static size_t mark_steps(uint64_t cut, size_t quota)
{
    size_t optional = 0;
    for (struct step *step = newest_step; step; step = step->older) {
        uint64_t from = step->entry.line;
        bool holds = spans(cut, from, step->until), is_held = step->gate && spans(cut, from, step->gate->set_at);
        bool is_optional = (is_held || (holds && step->kind == STEP_CONTENTS)) && (cut == ANY_CUT || from < cut);
        step->is_left_out = is_optional && optional++ >= quota;
        /* What is still part of a thing's state is needed only if the thing is. */
        bool is_root = is_held || (holds && !step->from);
        if ((is_root && !step->is_left_out) || spans(cut, from, step->result.line)) mark_step(step);
    }
    return optional;
}

static void mark_lines_being_written(void)
{
    for (size_t i = 0; i < main_mentions.count; i++) mark_thing(main_mentions.things[i]);
    for (size_t i = 0; i < aside_mentions.count; i++) mark_thing(aside_mentions.things[i]);
}

/* Of the live things that the tail does not use, `quota` of each kind are kept: the oldest, which an application
 * sets up with, and the newest. So a leak of one kind costs nothing of another. Returns the least quota that
 * would leave nothing out. */
size_t mark_needed(uint64_t cut, size_t quota)
{
    size_t idle[KIND_COUNT] = {0}, passed[KIND_COUNT] = {0};
    marking++;
    size_t most = mark_steps(cut, quota);
    for (struct thing *thing = newest_thing; thing; thing = thing->older)
        idle[thing->slot.group] += thing->is_live && thing->last_used < cut;
    for (struct thing *thing = newest_thing; thing; thing = thing->older) {
        bool is_needed = thing->last_used >= cut || !thing->maker;
        if (thing->is_live && thing->last_used < cut) {
            size_t count = idle[thing->slot.group], newer = passed[thing->slot.group]++;
            is_needed |= newer < quota / 2 || count - newer <= quota - quota / 2;
            if (count > most) most = count;
        }
        if (is_needed) mark_thing(thing);
    }
    mark_lines_being_written();
    visit_marked();
    return most;
}

/* Frees the unmarked things, and the unmarked steps before that line. Returns how many of both are left. */
static size_t sweep(uint64_t before)
{
    size_t left = 0;
    for (struct step **link = &newest_step, *step; (step = *link);) {
        bool stays = step->mark == marking || step->entry.line >= before;
        if (stays) link = &step->older, left++;
        else *link = step->older, free_step(step);
    }
    for (struct thing **link = &newest_thing, *thing; (thing = *link);) {
        if (thing->mark == marking) link = &thing->older, left++;
        else *link = thing->older, free_thing(thing);
    }
    return left;
}

void drop_unmarked(uint64_t cut) { sweep(cut); }

APART size_t collect_garbage(void)
{
    marking++;
    mark_steps(ANY_CUT, MOST_OPTIONAL_STEPS);
    for (struct thing *thing = newest_thing; thing; thing = thing->older)
        if (!thing->is_forgotten || (thing->maker && spans_checkpoint(thing->maker->entry.line, thing->last_used)))
            mark_thing(thing);
    mark_lines_being_written();
    visit_marked();
    return sweep(NEVER);
}
