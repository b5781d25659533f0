#include "trim.h"
#include "../system.h"
#include "../base/memory.h"
#include "../base/tables.h"
#include "needs.h"
#include "room.h"
#include "blobs.h"
#include "prologue.h"

enum { LONGEST_NOTICES = 512 };
enum worth { STALE, CURRENT, ESSENTIAL };

/* A list of blobs in the copy. Without it, the memory that it describes is zeros. */
static struct datum {
    const char *text;
    size_t size;
    int64_t offset, line_offset;
    int64_t removed; /* from the copy, up to the end of this one */
    enum worth worth;
    bool is_kept;
} *data;
static size_t datum_count;
static struct {
    bool calls, data, live;
} dropped;

void forget_trims(void) { memset(&dropped, 0, sizeof dropped); }

/* Code, included files and arguments would be something else as zeros. */
static bool is_contents(const char *start, const char *end)
{
    static const char KEY[] = "\"call\":\"";
    const char *name = find_bytes(start, (size_t)(end - start), KEY);
    for (const char *const *known = TAKE_CONTENTS; name && *known; known++) {
        size_t length = strlen(*known);
        if (!strncmp(name + sizeof KEY - 1, *known, length) && name[sizeof KEY - 1 + length] == '"') return true;
    }
    return false;
}

static void find_data(const char *text, size_t size, int64_t offset)
{
    static const char KEY[] = ",\"blobs\":[";
    const char *end = text + size;
    for (const char *at = text; blob_bytes && (at = find_bytes(at, (size_t)(end - at), KEY)); at++) {
        struct datum *all = reallocate(data, (datum_count + 1) * sizeof *all);
        if (!all) return;
        const char *start = at;
        while (start > text && start[-1] != '\n') start--;
        (data = all)[datum_count++] = (struct datum){.text = at,
                                                     .size = (size_t)(strchr(at, ']') + 1 - at),
                                                     .offset = offset + (at - text),
                                                     .line_offset = offset + (start - text),
                                                     .worth = is_contents(start, at) ? STALE : ESSENTIAL};
    }
}

static size_t count_data_before(int64_t offset)
{
    size_t low = 0, high = datum_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (data[middle].offset < offset) low = middle + 1;
        else high = middle;
    }
    return low;
}

/* Whole or not at all. */
static bool keep(struct datum *datum, uint64_t *taken, uint64_t room)
{
    uint64_t cost = datum->is_kept ? 0 : mark_blobs(datum->text, datum->size, room > *taken ? room - *taken : 0);
    if (cost == NEVER) return false;
    *taken += cost;
    return datum->is_kept = true;
}

static bool keep_essential_data(const char *tail, size_t size, uint64_t *taken)
{
    datum_count = 0;
    find_data(prologue.data, prologue.length, 0);
    find_data(tail, size, (int64_t)prologue.length);
    *taken = unmark_blobs();
    for (size_t i = 0; i < datum_count; i++)
        if (data[i].worth == ESSENTIAL && !keep(&data[i], taken, most_data_at_once())) return false;
    return true;
}

/* The newest data has the first half of the room, then what live objects hold, then the next newest. */
static void choose_contents(uint64_t taken, uint64_t room)
{
    mark_needed(next_line, SIZE_MAX);
    for (const struct step *step = newest_step; step; step = step->older) {
        if (step->mark != marking || step->entry.offset < 0) continue;
        size_t i = count_data_before(step->entry.offset);
        for (; i < datum_count && data[i].line_offset == step->entry.offset; i++) data[i].worth = CURRENT;
    }
    size_t left = datum_count;
    while (left && taken < room / 2 && keep(&data[left - 1], &taken, left == datum_count ? room : room / 2)) left--;
    for (size_t i = left; i--;)
        if (data[i].worth == CURRENT) keep(&data[i], &taken, room);
    while (left && keep(&data[left - 1], &taken, room)) left--;
    int64_t removed = 0;
    for (size_t i = 0; i < datum_count; i++)
        data[i].removed = removed += data[i].is_kept ? 0 : (int64_t)data[i].size;
    dropped.data |= removed > 0;
}

/* Leaves the choice marked in the ledger, and its prologue written. Returns the checkpoint, or NULL. */
static const struct place *choose_cut(const char *file, size_t size, size_t room, uint64_t *blobs_taken)
{
    const struct place *cut = checkpoints, *last = checkpoints + checkpoint_count - 1;
    while (cut < last && size - (size_t)cut->offset > room - room / 8) cut++;
    for (size_t quota = SIZE_MAX;;) {
        size_t tail = size - (size_t)cut->offset, most = mark_needed(cut->line, quota);
        /* Live objects give way only to the newest calls, which have a claim to a quarter. */
        bool has_tail_to_spare = cut < last && tail > room / 4;
        if (write_prologue(file, size, cut->line, room - tail) &&
            keep_essential_data(file + cut->offset, tail, blobs_taken)) {
            dropped.calls |= cut != checkpoints;
            dropped.live |= quota < most;
            return cut;
        }
        /* With a quota of 1, each kind keeps its oldest. */
        if (!has_tail_to_spare && most > 1 && quota > 1) quota = (quota < most ? quota : most) / 2;
        else if (cut < last) cut++;
        else return NULL;
    }
}

static void move_tail(const struct place *cut, int64_t distance)
{
    uint64_t first = cut->line;
    for (struct step *step = newest_step; step; step = step->older) {
        if (step->entry.line >= first && step->entry.offset >= 0) step->entry.offset += distance;
        if (step->result.line >= first && step->result.offset >= 0) step->result.offset += distance;
    }
    checkpoint_count -= (size_t)(cut - checkpoints);
    memmove(checkpoints, cut, checkpoint_count * sizeof *cut);
    for (size_t i = 0; i < checkpoint_count; i++) checkpoints[i].offset += distance;
}

static void close_gaps(struct place *place, int64_t notices)
{
    size_t before = place->offset < 0 ? 0 : count_data_before(place->offset);
    if (place->offset >= 0 && place->line >= checkpoints->line) place->offset += notices;
    if (before) place->offset -= data[before - 1].removed;
}

static void put_notice(bool applies, const char *what)
{
    if (!applies) return;
    PUT("{\"lossy\":\"" DROPPED);
    put_text(what);
    PUT(", to stay within ");
    put_bound();
    PUT("\"}\n");
}

struct writer {
    int error;
    int64_t length;
    size_t next_datum;
};

/* Leaves out the data that is not kept. `offset` is where the text would start with all of it. */
static void write_part(struct writer *to, const char *text, size_t size, int64_t offset)
{
    for (const char *at = text, *end = text + size; at < end && !to->error;) {
        while (to->next_datum < datum_count && data[to->next_datum].is_kept) to->next_datum++;
        const struct datum *gap = to->next_datum < datum_count ? &data[to->next_datum] : NULL;
        bool is_here = gap && gap->offset < offset + (int64_t)size;
        size_t part = (size_t)((is_here ? gap->text : end) - at);
        to->error = write_file(THE_COPY, at, part, to->length);
        to->length += (int64_t)part;
        at += part + (is_here ? gap->size : 0);
        to->next_datum += is_here;
    }
}

static int64_t write_copy(const char *tail, size_t size)
{
    struct text notices = {0};
    exchange_line(&notices);
    put_notice(dropped.data, "old data, which a replay takes for zeros");
    put_notice(dropped.calls, "old calls, except those that live objects need");
    put_notice(dropped.live, "some live objects and their contents, as there were too many");
    exchange_line(&notices);
    /* On ext4, a file with unallocated blocks is flushed to disk when it replaces another. */
    int64_t length = (int64_t)(prologue.length + notices.length + size) -
                     (datum_count ? data[datum_count - 1].removed : 0);
    struct writer to = {.error = reserve_file(THE_COPY, 0, length)};
    write_part(&to, prologue.data, prologue.length, 0);
    write_part(&to, notices.data, notices.length, -(int64_t)notices.length);
    write_part(&to, tail, size, (int64_t)prologue.length);
    for (struct step *step = newest_step; step; step = step->older) {
        close_gaps(&step->entry, (int64_t)notices.length);
        close_gaps(&step->result, (int64_t)notices.length);
    }
    for (size_t i = 0; i < checkpoint_count; i++) close_gaps(&checkpoints[i], (int64_t)notices.length);
    deallocate(notices.data);
    return to.error ? -to.error : length;
}

/* Returns the length of the copy, which is at most `room`; 0 if there can be none; or minus an error code. The
 * blobs that it needs are left marked. Unless it returns a length, the recording cannot go on. */
int64_t copy_what_is_needed(const char *file, size_t size, uint64_t room)
{
    uint64_t taken;
    int64_t length = 0;
    add_checkpoint((struct place){next_line, (int64_t)size});
    const struct place *cut = room > LONGEST_NOTICES ? choose_cut(file, size, room - LONGEST_NOTICES, &taken) : NULL;
    if (cut) {
        size_t start = (size_t)cut->offset;
        adopt_prologue();
        drop_unmarked(cut->line);
        move_tail(cut, (int64_t)prologue.length - cut->offset);
        choose_contents(taken, room_for_blobs(prologue.length + size - start));
        length = write_copy(file + start, size - start);
    }
    forget_prologue();
    deallocate(data);
    data = NULL;
    return length;
}
