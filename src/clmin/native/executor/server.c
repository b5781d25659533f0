/* A worker: takes requests on standard input and answers on standard output, locally or through ssh.
 *
 * A message is a 32-bit length and then fields, each a tag byte, a 32-bit length and bytes.
 * replay/worker.py is the other end. A message that arrives during a run cancels that run.
 *
 * "ready" starts a run ahead of its time. Its plan is an opening, which the plan of the next "run" continues.
 */
#include "executor.h"

#include <limits.h>

enum { MAX_WORDS = 1024 };

struct request {
    const char *operation, *path, *options, *directory;
    struct cursor data;
    char *words[MAX_WORDS + 1], *environment[MAX_WORDS + 1];
    size_t word_count, environment_count;
    struct limits limits;
};

static file_t requests, replies;
static struct progress *progress;
static const char *run_directory;
static struct supervision current;
static size_t opening_size; /* of the run that is ready; 0 if none is */

static size_t size_of(struct cursor data) { return (size_t)(data.end - data.at); }

static void add_field(struct buffer *reply, char tag, const void *data, size_t size)
{
    uint32_t length = (uint32_t)size;
    add_bytes(reply, &tag, 1);
    add_bytes(reply, &length, sizeof length);
    add_bytes(reply, data, size);
}

static void add_file_field(struct buffer *reply, char tag, file_t file)
{
    size_t size = file_size(file);
    void *data = size && size < INT_MAX ? map_file(file, size, false) : NULL;
    if (data || !size) add_field(reply, tag, data, size);
    if (data) unmap_file(data, size);
}

static bool send_reply(struct buffer *reply)
{
    uint32_t length = (uint32_t)reply->length;
    bool sent = write_all(replies, &length, sizeof length) && write_all(replies, reply->data, length);
    free(reply->data);
    return sent;
}

static void parse_request(struct cursor fields, struct request *request)
{
    *request = (struct request){.operation = "", .path = "", .options = "", .directory = run_directory};
    while (fields.at < fields.end) {
        uint8_t tag = take_u8(&fields);
        if (tag == 'D') {
            request->data = take_section(&fields);
            continue;
        }
        char *text = (char *)take_string(&fields);
        if (tag == 'O') request->operation = text;
        if (tag == 'P') request->path = text;
        if (tag == 'F') request->options = text;
        if (tag == 'W') request->directory = text;
        if (tag == 'S') request->limits.stall_ms = atol(text);
        if (tag == 'B') request->limits.build_ms = atol(text);
        if (tag == 'K') request->limits.spin_ms = atol(text);
        if (tag == 'T') request->limits.total_ms = atol(text);
        if (tag == 'M') request->limits.memory_bytes = strtoull(text, NULL, 10);
        if (tag == 'A' && request->word_count < MAX_WORDS) request->words[request->word_count++] = text;
        if (tag == 'E' && request->environment_count < MAX_WORDS)
            request->environment[request->environment_count++] = text;
    }
}

static void report_progress(struct buffer *report)
{
    add_text(report, "exiting %u\nopening %u\n", progress->exiting, progress->is_opening);
    if (progress->stopped_at)
        add_text(report, "stopped_at %d %d\n", progress->stopped_at - 1, progress->stopped_status);
    for (uint32_t i = 0; i < progress->thread_count && i < MAX_PROGRESS_THREADS; i++)
        add_text(report, "thread %d %d %d\n", progress->threads[i].tid, progress->threads[i].call,
                 progress->threads[i].is_caller);
}

/* A plan says where it ends, so what a longer one has left behind it does no harm. */
static void store_plan(struct cursor data, size_t offset)
{
    if (!seek_file(channel(PLAN), offset) || !write_all(channel(PLAN), data.at, size_of(data)))
        give_up("cannot prepare a run: %s", last_error());
}

static void prepare_channels(const struct request *request)
{
    if (!empty_file(channel(RESULTS))) give_up("cannot prepare a run: %s", last_error());
    store_plan(request->data, 0);
    memset(progress, 0, sizeof *progress);
}

static void start(const struct request *request, bool is_opening)
{
    prepare_channels(request);
    progress->is_opening = is_opening;
    current = (struct supervision){
        .is_run = true,
        .scratch = run_directory,
        .backtrace = strchr(request->options, 'b'),
        .find_deadlock = strchr(request->options, 'd'),
        .no_ptrace = strchr(request->options, 'n'),
        .limits = request->limits,
        .progress = progress,
    };
    struct launch launch = {request->words,         request->environment,
                            request->directory,     .has_plan = size_of(request->data),
                            .is_gated = is_opening, .has_own_processes = strchr(request->options, 'p')};
    start_supervised(&launch, &current);
}

static void forget_run(void)
{
    free(current.report.data);
    free(current.captured.data);
    opening_size = 0;
    empty_directory(run_directory);
}

static void abandon_ready_run(void)
{
    if (!opening_size) return;
    if (is_going_on(&current)) stop_supervised(&current, "cancelled");
    supervise(&current);
    forget_run();
}

static bool run(const struct request *request)
{
    if (opening_size) {
        store_plan(request->data, opening_size);
        current.limits = request->limits;
        release_supervised();
    } else {
        start(request, false);
    }
    supervise(&current);
    report_progress(&current.report);
    struct buffer reply = {0};
    add_field(&reply, 'R', current.report.data, current.report.length);
    add_field(&reply, 'D', current.captured.data, current.captured.length);
    add_file_field(&reply, 'S', channel(RESULTS));
    /* Before the reply, since another worker may then start a run in the same directory. */
    forget_run();
    return send_reply(&reply);
}

static bool get_file(const char *path)
{
    struct buffer reply = {0};
    file_t file = open_file(path);
    if (file != NO_FILE) {
        add_file_field(&reply, 'D', file);
        close_file(file);
    }
    return send_reply(&reply);
}

/* Returns whether the other end is still there. */
static bool answer(const struct request *request)
{
    const char *operation = request->operation;
    if (!strcmp(operation, "run")) return run(request);
    if (!strcmp(operation, "get")) return get_file(request->path);
    if (!strcmp(operation, "put"))
        write_file(request->path, request->data.at, size_of(request->data), strchr(request->options, 'x'));
    if (!strcmp(operation, "ready")) {
        abandon_ready_run();
        start(request, true);
        opening_size = size_of(request->data);
    }
    if (strcmp(operation, "prime")) return true;
    apply_variables(request->environment);
    prepare_channels(request);
    warm_up(true);
    return send_reply(&(struct buffer){0});
}

int serve(const char *directory, bool warm)
{
    become_server(run_directory = directory, &requests, &replies);
    if (!(progress = map_file(channel(PROGRESS), sizeof *progress, true)))
        give_up("cannot map a file in %s: %s", directory, last_error());
    if (warm) warm_up(false);
    static struct request request;
    uint32_t size;
    for (bool open = send_reply(&(struct buffer){0}); open && read_request_size(&size);) {
        /* Mapped, not allocated: a forked run should start with the same heap whatever came before. */
        unsigned char *message = map_zeroed(size);
        if (!read_all(requests, message, size)) break;
        parse_request((struct cursor){message, message + size}, &request);
        open = answer(&request);
        /* The environment points into a primer's. */
        if (strcmp(request.operation, "prime")) unmap_pages(message, size ? size : 1);
        if (opening_size) supervise_until_request(&current);
    }
    abandon_ready_run();
    /* The driver's exit handlers may be the very thing that crashes. */
    quit(0);
}
