#include "prologue.h"
#include "../system.h"
#include "../base/memory.h"
#include "../base/tables.h"
#include "needs.h"

enum { RETAINS_SPELLED_OUT = 8, MOST_RETAINS = 100000000 /* the rounds that a loop may have */ };

/* The order of those that belong to one line. */
enum part { STORED_ENTRY, STORED_RESULT, MARKER, WAIT, RETAINS, RELEASE };

static struct item {
    uint64_t line;
    enum part part;
    unsigned thread;
    struct step *step;
    int64_t offset;
} *items;
static size_t item_count;
struct text prologue;

static void add_item(uint64_t line, enum part part, struct step *step, unsigned thread)
{
    struct item *all = reallocate(items, (item_count + 1) * sizeof *all);
    if (all) (items = all)[item_count++] = (struct item){line, part, thread, step, 0};
}

static bool precedes(const struct item *one, const struct item *other)
{
    return one->line != other->line ? one->line < other->line : one->part < other->part;
}

static void swap_items(size_t one, size_t other)
{
    struct item held = items[one];
    items[one] = items[other];
    items[other] = held;
}

static void sift_down(size_t parent, size_t count)
{
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        child += child + 1 < count && precedes(&items[child], &items[child + 1]);
        if (!precedes(&items[parent], &items[child])) return;
        swap_items(parent, child);
    }
}

/* qsort would use the application's heap. */
static void sort_items(void)
{
    for (size_t i = item_count / 2; i--;) sift_down(i, item_count);
    for (size_t left = item_count; left-- > 1;) swap_items(0, left), sift_down(0, left);
}

/* Retains come at once, and a last release only after the last use that is kept: what kept the object alive
 * in between may have been dropped. */
static void add_count(struct step *count)
{
    const struct step *maker = count->owner->maker, *user = count->owner->last_user;
    if (count->retains > 0) add_item(maker->result.line, RETAINS, count, maker->thread);
    else if (user && user->result.line > count->entry.line) add_item(user->result.line, RELEASE, count, user->thread);
    else add_item(count->entry.line, RELEASE, count, count->thread);
}

static void list_items(uint64_t cut)
{
    item_count = 0;
    for (struct step *step = newest_step; step; step = step->older) {
        if (step->mark != marking || step->entry.line >= cut || step->kind == STEP_COUNT) continue;
        add_item(step->entry.line, step->kind == STEP_MARKER ? MARKER : STORED_ENTRY, step, step->thread);
        if (step->result.line >= cut) continue;
        if (step->result.offset >= 0) add_item(step->result.line, STORED_RESULT, step, step->thread);
        if (step->is_command) add_item(step->result.line, WAIT, step, step->thread);
        for (unsigned i = 0; i < step->name_count; i++) {
            const struct step **user = &step->names[i]->last_user;
            if (!*user || (*user)->result.line < step->result.line) *user = step;
        }
    }
    for (struct step *step = newest_step; step; step = step->older)
        if (step->mark == marking && step->entry.line < cut && step->kind == STEP_COUNT) add_count(step);
    sort_items();
}

static void put_stored(const char *start, const char *end_of_file, const struct step *step)
{
    static const char KEY[] = ",\"callback\":\"";
    const char *end = (const char *)memchr(start, '\n', (size_t)(end_of_file - start)) + 1;
    const struct thing *callback = find_thing((struct name){KIND_CALLBACK, step->callback});
    bool is_orphan = step->callback && (!callback || callback->mark != marking);
    const char *key = is_orphan ? find_bytes(start, (size_t)(end - start), KEY) : NULL;
    if (key) {
        put_bytes(start, (size_t)(key - start));
        start = strchr(key + sizeof KEY - 1, '"') + 1;
    }
    put_bytes(start, (size_t)(end - start));
}

/* Leaves the arguments open. */
static void begin_stand_in(const char *function, unsigned thread, const char *param, const struct thing *subject)
{
    PUT("{\"call\":\"");
    put_text(function);
    PUT("\",\"stand_in\":true");
    if (thread) PUT(",\"thread\":"), put_unsigned(thread);
    PUT(",\"args\":{\"");
    put_text(param);
    PUT("\":");
    put_label(name_of(subject), 0);
}

static void put_marker(const struct item *item)
{
    begin_stand_in("clEnqueueMarker", item->thread, "command_queue", item->step->names[0]);
    PUT(",\"event\":true},\"ret\":\"CL_SUCCESS\",\"out\":{\"event\":");
    put_label(name_of(item->step->names[1]), 0);
    PUT("}}\n");
}

static void put_count(const struct item *item)
{
    const struct thing *owner = item->step->owner;
    const struct counting *functions = &COUNTING[owner->slot.group];
    int64_t retains = item->step->retains;
    /* Releases beyond the last did their harm long ago, or none. */
    int64_t count = retains > 0 ? retains : !owner->is_borrowed;
    bool is_loop = count > RETAINS_SPELLED_OUT;
    for (int64_t i = 0; functions->param && i < (is_loop ? 1 : count); i++) {
        begin_stand_in(retains > 0 ? functions->retain : functions->release, item->thread, functions->param, owner);
        PUT("},\"ret\":\"CL_SUCCESS\"");
        if (is_loop) {
            PUT(",\"loop\":\"retains_of_");
            put_text(LABEL_OPENINGS[owner->slot.group].bytes + 1);
            put_unsigned(owner->slot.key);
            PUT("\",\"times\":");
            put_signed(count < MOST_RETAINS ? count : MOST_RETAINS);
        }
        PUT("}\n");
    }
}

/* The application's own waits are gone, so each old command gets one; a run of markers shares it. While a user
 * event holds any command back, a wait might never return. */
static void put_wait(const struct item *item, uint64_t held_until)
{
    const struct thing *queue = first_of_kind(item->step, KIND_QUEUE);
    const struct item *next = item + 1 < items + item_count ? item + 1 : NULL;
    bool is_shared = next && (next->line == item->line ? next->part == WAIT : next->part == MARKER);
    if (is_shared && first_of_kind(next->step, KIND_QUEUE) == queue) return;
    begin_stand_in(item->line < held_until ? "clFlush" : "clFinish", item->thread, "command_queue", queue);
    PUT("}}\n");
}

/* Into `prologue`. False if it takes more than `room`. */
bool write_prologue(const char *file, size_t size, uint64_t cut, size_t room)
{
    uint64_t held_until = 0;
    list_items(cut);
    exchange_line(&prologue);
    line.length = 0;
    for (struct item *item = items; item < items + item_count && line.length <= room; item++) {
        const struct step *step = item->step;
        item->offset = (int64_t)line.length;
        for (unsigned i = 0; item->part == STORED_ENTRY && step->is_command && i < step->name_count; i++)
            if (step->names[i]->set_at > held_until) held_until = step->names[i]->set_at;
        switch (item->part) {
        case STORED_ENTRY: put_stored(file + step->entry.offset, file + size, step); break;
        case STORED_RESULT: put_stored(file + step->result.offset, file + size, step); break;
        case MARKER:
            /* Unless the command itself is kept. */
            if (item == items || item[-1].line != item->line) put_marker(item);
            break;
        case WAIT: put_wait(item, held_until); break;
        default: put_count(item);
        }
    }
    exchange_line(&prologue);
    return prologue.length <= room;
}

/* Tells the ledger where its lines now are. */
void adopt_prologue(void)
{
    for (struct item *item = items; item < items + item_count; item++) {
        if (item->part == STORED_ENTRY) item->step->entry.offset = item->offset;
        if (item->part == STORED_RESULT) item->step->result.offset = item->offset;
    }
}

void forget_prologue(void)
{
    deallocate(items);
    deallocate(prologue.data);
    items = NULL;
    prologue = (struct text){0};
}
