/* Changes to how kernels are built and launched. */
#include "engine.h"
#include "../common/hash.h"

#define SPACE " \t\r\n"
enum { MOST_DEVICES = 256, DIMENSIONS = 3 };

struct text {
    char *data; /* ends in a zero byte */
    size_t length, room;
};

static void add(struct text *text, const char *data, size_t size)
{
    if (text->length + size >= text->room &&
        !(text->data = realloc(text->data, text->room = 2 * (text->length + size) + 1)))
        abort();
    memcpy(text->data + text->length, data, size);
    text->data[text->length += size] = 0;
}

/* Empty for a program that has none. */
static char *source_of(word program)
{
    size_t size = 0;
    DRIVER(clGetProgramInfo, program, CL_PROGRAM_SOURCE, 0, 0, WORD(&size));
    char *source = allocate(size + 1);
    if (size) DRIVER(clGetProgramInfo, program, CL_PROGRAM_SOURCE, size, WORD(source));
    return source;
}

/* The source */

static bool edits_source(unsigned function)
{
    EACH(struct program, rule, rules.program)
    if (*rule->before && FACTS[function].effects & EFFECT_TAKES_SOURCE) return true;
    return false;
}

static bool starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* Every rule looks at the source as the application gave it, so that none hides another's place. */
static word with_edited_source(struct call *call)
{
    const char **strings = POINTER(ARGUMENT(strings));
    const size_t *lengths = POINTER(ARGUMENT(lengths));
    struct text given = {0}, edited = {0};
    for (uint32_t i = 0; strings && i < (uint32_t)ARGUMENT(count); i++) {
        if (!strings[i]) return free(given.data), proceed(call);
        add(&given, strings[i], lengths && lengths[i] ? lengths[i] : strlen(strings[i]));
    }
    struct list suited = {0};
    EACH(struct program, rule, rules.program)
    if (given.data && *rule->before && strstr(given.data, rule->containing)) append(&suited, rule);
    for (const char *at = given.data; suited.count && at < given.data + given.length; add(&edited, at++, 1)) {
        size_t replaced = 0;
        EACH(struct program, rule, suited)
        {
            size_t length = strlen(rule->replacing);
            if (!starts_with(at, rule->replacing) || !starts_with(at + length, rule->before)) continue;
            add(&edited, rule->insert, strlen(rule->insert));
            replaced = length > replaced ? length : replaced;
        }
        at += replaced;
    }
    if (edited.data)
        ARGUMENT(count) = 1, ARGUMENT(strings) = WORD(&edited.data), ARGUMENT(lengths) = WORD(&edited.length);
    word program = proceed(call);
    free(given.data), free(edited.data), free(suited.items);
    return program;
}

const struct change EDIT_SOURCE = {edits_source, with_edited_source};

/* Build options */

static const char *after_word(const char *at)
{
    while (*at && !strchr(SPACE, *at)) {
        const char *closing = *at == '"' || *at == '\'' ? strchr(at + 1, *at) : NULL;
        at = closing ? closing + 1 : at + 1 + (*at == '\\' && at[1]);
    }
    return at;
}

static const char *after_option(const char *option)
{
    const char *end = after_word(option), *value = end + strspn(end, SPACE);
    bool takes_value = end - option == 2 && *option == '-' && strchr("DUI", option[1]);
    return takes_value && *value ? after_word(value) : end;
}

static void add_option(struct text *options, const struct program *rule, const char *option, size_t length)
{
    EACH(const char, dropped, rule->drop_options)
    if (strlen(dropped) == length && starts_with(option, dropped)) return;
    const char *path = option + (starts_with(option, "-I") ? 2 + strspn(option + 2, SPACE) : length);
    const char *last = option + length - 1;
    if (options->length) add(options, " ", 1);
    if (rule->unquote_includes && path < last && *path == '"' && *last == '"' &&
        path + 1 + strcspn(path + 1, SPACE "\"") == last) {
        add(options, option, (size_t)(path - option));
        add(options, path + 1, (size_t)(last - path - 1));
    } else add(options, option, length);
}

static bool changes_options(const struct program *rule)
{
    return *rule->add_options || rule->drop_options.count || rule->unquote_includes;
}

static bool edits_options(unsigned function)
{
    EACH(struct program, rule, rules.program)
    if (changes_options(rule) && FACTS[function].role == ROLE_BUILD) return true;
    return false;
}

static word with_edited_options(struct call *call)
{
    char *source = source_of(ARGUMENT(program)), *latest = NULL;
    EACH(struct program, rule, rules.program)
    {
        if (!changes_options(rule) || !strstr(source, rule->containing)) continue;
        struct text options = {0};
        add(&options, rule->add_options, strlen(rule->add_options));
        const char *at = ARGUMENT(options) ? POINTER(ARGUMENT(options)) : "";
        for (const char *end; *(at += strspn(at, SPACE)); at = end)
            add_option(&options, rule, at, (size_t)((end = after_option(at)) - at));
        free(latest);
        ARGUMENT(options) = WORD(latest = options.data);
    }
    word result = proceed(call);
    free(source), free(latest);
    return result;
}

const struct change EDIT_OPTIONS = {edits_options, with_edited_options};

/* Source for a binary */

struct origin {
    uint64_t binary; /* its hash */
    char *source, *options;
    word stand_in; /* the program last made in its place */
};
static struct list origins;

static void note_binary(word program, const void *binary)
{
    size_t sizes[MOST_DEVICES] = {0}, length = 0;
    void *devices[MOST_DEVICES] = {0};
    char *source = source_of(program);
    if (!*source || !binary || !ASK(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, &sizes) ||
        !ASK(clGetProgramInfo, program, CL_PROGRAM_DEVICES, &devices))
        return free(source);
    DRIVER(clGetProgramBuildInfo, program, WORD(*devices), CL_PROGRAM_BUILD_OPTIONS, 0, 0, WORD(&length));
    struct origin *origin = allocate(sizeof *origin);
    *origin = (struct origin){content_hash(binary, *sizes), source, allocate(length + 1), 0};
    DRIVER(clGetProgramBuildInfo, program, WORD(*devices), CL_PROGRAM_BUILD_OPTIONS, length,
           WORD(origin->options));
    take_lock(STATE);
    append(&origins, origin);
    give_lock(STATE);
}

static word from_source(struct call *call)
{
    const size_t *lengths = POINTER(ARGUMENT(lengths));
    const void **binaries = POINTER(ARGUMENT(binaries));
    if (!(uint32_t)ARGUMENT(num_devices) || !lengths || !binaries || !*binaries) return proceed(call);
    uint64_t binary = content_hash(*binaries, *lengths);
    struct origin *found = NULL;
    take_lock(STATE);
    EACH(struct origin, origin, origins) found = origin->binary == binary ? origin : found;
    give_lock(STATE);
    if (!found) return proceed(call);
    if (ARGUMENT(binary_status))
        memset(POINTER(ARGUMENT(binary_status)), 0, (uint32_t)ARGUMENT(num_devices) * sizeof(int32_t));
    struct origin *use = memcpy(allocate(sizeof *use), found, sizeof *use);
    use->stand_in =
        DRIVER(clCreateProgramWithSource, ARGUMENT(context), 1, WORD(&use->source), 0, ARGUMENT(errcode_ret));
    take_lock(STATE);
    append(&origins, use);
    give_lock(STATE);
    return use->stand_in;
}

/* A binary has its options built in, so the application need not give them again. */
static word with_first_options(struct call *call)
{
    /* A handle can be given out again, for another program. */
    char *source = source_of(ARGUMENT(program));
    take_lock(STATE);
    EACH(struct origin, origin, origins)
    if (origin->stand_in == ARGUMENT(program) && !strcmp(origin->source, source))
        ARGUMENT(options) = WORD(origin->options);
    give_lock(STATE);
    free(source);
    return proceed(call);
}

static bool concerns_binaries(unsigned function)
{
    return rules.source_for_binaries &&
           (function == CALL_clGetProgramInfo || function == CALL_clBuildProgram ||
            function == CALL_clCreateProgramWithBinary);
}

static word source_for_binary(struct call *call)
{
    if (call->function == CALL_clCreateProgramWithBinary) return from_source(call);
    if (call->function == CALL_clBuildProgram) return with_first_options(call);
    word result = proceed(call);
    if (!status_of(call, result) && (uint32_t)ARGUMENT(param_name) == CL_PROGRAM_BINARIES &&
        ARGUMENT(param_value))
        note_binary(ARGUMENT(program), *(void **)POINTER(ARGUMENT(param_value)));
    return result;
}

const struct change SOURCE_FOR_BINARIES = {concerns_binaries, source_for_binary};

/* Smaller work-groups */

static bool has_groups(unsigned function)
{
    return rules.largest_group && takes(function, "local_work_size");
}

static bool requires_its_size(const struct call *call)
{
    void *device = NULL;
    size_t required[DIMENSIONS] = {0};
    if (ARGUMENT(command_queue))
        (void)ASK(clGetCommandQueueInfo, ARGUMENT(command_queue), CL_QUEUE_DEVICE, &device);
    DRIVER(clGetKernelWorkGroupInfo, ARGUMENT(kernel), WORD(device), CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
           sizeof required, WORD(required));
    return *required;
}

/* A size that the application chose only gets smaller, so what is sized for it stays large enough. */
static word in_smaller_groups(struct call *call)
{
    const size_t *counts =
        POINTER(ARGUMENT(local_work_size) ? ARGUMENT(local_work_size) : ARGUMENT(global_work_size));
    size_t sizes[DIMENSIONS], room = (size_t)rules.largest_group;
    uint32_t dimensions = (uint32_t)ARGUMENT(work_dim);
    if (!counts || dimensions > DIMENSIONS || requires_its_size(call)) return proceed(call);
    for (uint32_t i = 0; i < dimensions; room /= sizes[i++])
        for (sizes[i] = counts[i] && counts[i] < room ? counts[i] : room; counts[i] % sizes[i];) sizes[i]--;
    ARGUMENT(local_work_size) = WORD(sizes);
    return proceed(call);
}

const struct change LIMIT_GROUPS = {has_groups, in_smaller_groups};
