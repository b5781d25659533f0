/* The chain of changes, and what they all need. */
#include "engine.h"
#include "../common/named.h"

#include <errno.h>
#include <stdio.h>

enum { LARGEST_FILE = 16 << 20 };

/* From the application's side to the driver's. The first few are made on any driver, as they find out which
 * it is, or must see every call. */
static const struct change *const CHANGES[] = {
    &COUNT_AND_ANSWER,
    &PREPARE_PROCESS,
    &ANY_DEVICE,
    &NOTE_CONTEXTS,
    /* */
    &DROP_AT_EXIT,
    &LOCK,
    &COUNT_USER_EVENTS,
    &MARK_CALLBACKS,
    &PUT_OFF_RELEASES,
    &WAIT,
    &IN_ORDER,
    &USE_PARENTS,
    &COPY_FOR_MAPS,
    &EDIT_SOURCE,
    &EDIT_OPTIONS,
    &SOURCE_FOR_BINARIES,
    &LIMIT_GROUPS,
    &LARGE_STACK,
    &PLAIN_THREAD,
};
enum { ON_ANY_DRIVER = (1 << 4) - 1 };

uint32_t changes_of[FUNCTION_COUNT];
THREAD_LOCAL int callback_depths;

void *allocate(size_t size)
{
    void *block = calloc(1, size ? size : 1);
    if (!block) abort();
    return block;
}

void append(struct list *list, void *item)
{
    /* It is full whenever its count is a power of two. */
    bool is_full = !(list->count & (list->count - 1));
    if (is_full && !(list->items = realloc(list->items, (2 * list->count + 1) * sizeof item))) abort();
    list->items[list->count++] = item;
}

char *read_whole_file(const char *path, size_t most, size_t *size)
{
    FILE *file = open_stream(path);
    if (!file) return NULL;
    char *content = NULL;
    for (size_t room = *size = 0; *size == room && room <= most;) {
        if (!(content = realloc(content, room = 2 * room + BUFSIZ))) abort();
        *size += fread(content + *size, 1, room - *size, file);
    }
    int error = ferror(file) ? errno : *size > most ? EFBIG : 0;
    fclose(file);
    if (!(errno = error)) return content;
    free(content);
    return NULL;
}

const char *load_rules(const char *text, size_t size)
{
    const char *error = read_rules(text, size);
    for (unsigned function = 0; !error && function < FUNCTION_COUNT; function++)
        for (unsigned i = 0; i < COUNT_OF(CHANGES); i++)
            changes_of[function] |= (uint32_t)CHANGES[i]->touches(function) << i;
    return error;
}

void touch(unsigned function) { changes_of[function] |= 1; /* the first change only counts */ }

const char *load_rules_file(const char *path)
{
    static char message[4608];
    size_t size;
    char *text = read_whole_file(path, LARGEST_FILE, &size);
    const char *error = text ? load_rules(text, size) : strerror(errno);
    if (error) snprintf(message, sizeof message, "%s:%s%s", path, text ? "" : " ", error);
    free(text);
    return error ? message : NULL;
}

static word in_driver(unsigned function, struct target target, const word *arguments)
{
    callback_depth++;
    word result = dispatch(function, target, arguments);
    callback_depth--;
    return result;
}

word call_driver(unsigned function, const word *arguments)
{
    void *address = core_function(function);
    if (address) return in_driver(function, (struct target){address, 0}, arguments);
    return FUNCTIONS[function].returns == RETURNS_STATUS ? (word)CL_INVALID_OPERATION : 0;
}

word proceed(struct call *call)
{
    if (!call->changes_left) return in_driver(call->function, call->target, call->arguments);
    struct call inner = *call;
    inner.changes_left &= inner.changes_left - 1;
    return CHANGES[__builtin_ctz(call->changes_left)]->make(&inner);
}

word changed_call(unsigned function, struct target target, word *arguments)
{
    struct call call = {function, target, arguments, changes_of[function]};
    if (call.changes_left & ~ON_ANY_DRIVER && !is_on_the_driver(&call)) call.changes_left &= ON_ANY_DRIVER;
    /* A change must learn how the call went, even where the application does not ask. */
    int32_t status = CL_SUCCESS;
    word *error = argument(&call, "errcode_ret");
    if (error && !*error) *error = WORD(&status);
    return proceed(&call);
}

static int place_of(unsigned function, const char *parameter)
{
    for (int i = 0; parameter && FACTS[function].parameters[i]; i++)
        if (!strcmp(FACTS[function].parameters[i], parameter)) return i;
    return -1;
}

bool takes(unsigned function, const char *parameter) { return place_of(function, parameter) >= 0; }

word *argument(const struct call *call, const char *parameter)
{
    int place = place_of(call->function, parameter);
    return place < 0 ? NULL : &call->arguments[place];
}

int32_t status_of(const struct call *call, word result)
{
    word *error = argument(call, "errcode_ret");
    if (error) return *(int32_t *)POINTER(*error);
    return FUNCTIONS[call->function].returns == RETURNS_STATUS ? (int32_t)result : CL_SUCCESS;
}

word with_status(const struct call *call, int32_t status)
{
    word *error = argument(call, "errcode_ret");
    if (error) *(int32_t *)POINTER(*error) = status;
    return FUNCTIONS[call->function].returns == RETURNS_STATUS ? (word)status : 0;
}
