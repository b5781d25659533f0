#include "output.h"
#include "../system.h"
#include "../base/file.h"
#include "../base/text.h"
#include "needs.h"
#include "room.h"
#include "blobs.h"
#include "trim.h"

enum { FIRST_WINDOW = 64 << 10, LARGEST_WINDOW = 4 << 20 };
/* At least this many of each fit in the bound. */
enum { WINDOWS = 32, REVIEWS = 64, CHECKPOINTS = 128, LONGEST_STRETCH = 1 << 20 };

static int64_t next_checkpoint;
static uint64_t next_review; /* by the bytes of blobs */

/* True if it has just been opened, and wants its header. */
RARE bool open_trace(void)
{
    if (trace.state != UNOPENED) return false;
    choose_output();
    if (!read_max_size()) {
        _Static_assert(SMALLEST_MAX_SIZE == 1 << 20, "the message names it");
        refuse_to_record("CLMIN_MAX_SIZE must be a size such as 32M or 2G, and at least 1M");
        return false;
    }
    const char *path = open_file();
    if (path) choose_blob_directory(path);
    return path;
}

void end_header(void) { add_checkpoint((struct place){next_line, trace.length}); }

/* At every moment the file is a whole trace: the rename is atomic, and blobs are deleted only after it. */
static bool trim(uint64_t most_room)
{
    size_t size = (size_t)trace.length;
    give_back_reserve(LAST_WORDS);
    review_bound();
    uint64_t room = room_for_copy();
    const char *text;
    int error = begin_copy(size, &text);
    int64_t length = error ? -error : copy_what_is_needed(text, size, room < most_room ? room : most_room);
    if (!error && (error = end_copy(length > 0 && trace_is_open()))) length = -error;
    if (length <= 0) cut_short(length ? strerror((int)-length) : why_no_room());
    if (!trace_is_open()) return false;
    note_replaced_file(length);
    delete_unmarked_blobs();
    next_checkpoint = length;
    next_review = 0;
    return trace_is_open();
}

/* Whether what failed is worth another try. All that is sure to be free is what the trace can give back. */
static bool recover_from(int error)
{
    int64_t spare = trace.reserved - trace.length;
    if (!is_disk_full(error) || !checkpoint_count) {
        cut_short(strerror(error));
        return false;
    }
    note_full_disk();
    return trim((uint64_t)(spare - spare / 8));
}

static int64_t share_of_bound(unsigned parts, int64_t most)
{
    return bound() / parts < (uint64_t)most ? (int64_t)(bound() / parts) : most;
}

static bool make_room_for_blob(uint64_t size)
{
    if (!trace_is_open()) return false;
    if (blob_bytes >= next_review) {
        review_bound();
        next_review = blob_bytes + (uint64_t)share_of_bound(REVIEWS, LARGEST_WINDOW);
    }
    return fits((uint64_t)trace.reserved, size) || (trim(NEVER) && fits((uint64_t)trace.reserved, size));
}

/* False if there is no room for it. */
bool store_blob(uint64_t hash, const void *data, size_t size)
{
    if (use_blob(hash)) return true;
    if (!has_room_in_call(size_on_disk(size)) || !make_room_for_blob(size_on_disk(size))) return false;
    int error = write_blob(hash, data, size);
    if (error && recover_from(error)) error = write_blob(hash, data, size);
    return !error;
}

static int64_t window_size(void)
{
    if (trace.is_exiting) return 0;
    if (trace.length >= LARGEST_WINDOW) return share_of_bound(WINDOWS, LARGEST_WINDOW);
    return share_of_bound(WINDOWS, trace.length < LARGEST_WINDOW / 16 ? FIRST_WINDOW : LARGEST_WINDOW / 16);
}

RARE static void make_room_for_line(size_t size)
{
    unmap_window();
    for (int trims = 0; trace_is_open(); trims++) {
        review_bound();
        int64_t window = window_size(), usable = trace.length + (int64_t)size + window;
        int64_t end = trace.is_exiting ? usable : usable + window + LAST_WORDS;
        if (end < trace.reserved) end = trace.reserved;
        bool has_room = fits((uint64_t)end, 0);
        int error = has_room ? reserve(usable, end) : 0;
        if (has_room && !error) return;
        /* The second trim is for a disk that has filled up since the first. */
        if (trims == 2 || !checkpoint_count) cut_short(error ? strerror(error) : why_no_room());
        else if (error) recover_from(error);
        else trim(NEVER);
    }
}

/* Closes the line, and empties it. */
struct place write_line(void)
{
    PUT("}\n");
    size_t size = line.length;
    line.length = 0;
    if (trace.length + (int64_t)size > trace.usable) make_room_for_line(size);
    struct place place = {next_line, trace.length};
    if (!trace_is_open()) return place;
    /* A host's step can say what a wait has just brought about, so no cut may part it from that wait. */
    static const char OF_A_CALL[] = "{\"seq\":";
    if (trace.length >= next_checkpoint && size >= sizeof OF_A_CALL &&
        !memcmp(line.data, OF_A_CALL, sizeof OF_A_CALL - 1)) {
        if (checkpoint_count) add_checkpoint(place);
        next_checkpoint = trace.length + share_of_bound(CHECKPOINTS, LONGEST_STRETCH);
    }
    append(line.data, size);
    next_line++;
    return place;
}

/* In a forked child, which gets a trace of its own if it uses OpenCL. */
void forget_trace(void)
{
    next_checkpoint = next_review = checkpoint_count = 0;
    forget_file();
    forget_ledger();
    forget_blobs();
    forget_trims();
}
