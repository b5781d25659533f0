/* Changes to when things happen. */
#include "engine.h"

enum { MOST_PROPERTIES = 64 };

static bool is_exiting;
static int unset_user_events;

static bool has_any(const bool *functions) { return memchr(functions, true, FUNCTION_COUNT); }

/* Calls in exit handlers */

void begin_exit(void) { __atomic_store_n(&is_exiting, true, __ATOMIC_RELAXED); }

static bool drops(unsigned function) { return rules.drop_at_exit && FACTS[function].role != ROLE_HOST; }

bool is_dropped(unsigned function)
{
    return drops(function) && __atomic_load_n(&is_exiting, __ATOMIC_RELAXED);
}

/* Only tidying up may seem to succeed. To say so of a read would hand the application rubbish. */
static word drop_at_exit(struct call *call)
{
    if (!is_dropped(call->function)) return proceed(call);
    enum role role = FACTS[call->function].role;
    return with_status(call, role == ROLE_RELEASE || role == ROLE_RETAIN ? CL_SUCCESS : CL_INVALID_OPERATION);
}

const struct change DROP_AT_EXIT = {drops, drop_at_exit};

/* A wait that the application did not ask for must not be made in a callback, nor while a user event is
 * unset, as it might never end. So both are tracked. */

static bool adds_waits(void)
{
    return has_any(rules.finish_after) || has_any(rules.blocking) || rules.one_lock || rules.answer.count;
}

bool may_wait(void) { return !callback_depth && __atomic_load_n(&unset_user_events, __ATOMIC_ACQUIRE) <= 0; }

static bool concerns_user_events(unsigned function)
{
    return adds_waits() &&
           (FACTS[function].creates == KIND_EVENT || FACTS[function].effects & EFFECT_COMPLETES);
}

static word count_user_events(struct call *call)
{
    int change = FACTS[call->function].creates == KIND_EVENT ? 1 : -1;
    word result = proceed(call);
    if (!status_of(call, result)) __atomic_add_fetch(&unset_user_events, change, __ATOMIC_RELEASE);
    return result;
}

const struct change COUNT_USER_EVENTS = {concerns_user_events, count_user_events};

struct callback {
    void *function, *user_data;
};

static void on_event(void *event, int32_t status, struct callback *callback)
{
    callback_depth++;
    ((void (*)(void *, int32_t, void *))callback->function)(event, status, callback->user_data);
    callback_depth--;
    free(callback);
}

static void on_destruction(void *object, struct callback *callback)
{
    callback_depth++;
    ((void (*)(void *, void *))callback->function)(object, callback->user_data);
    callback_depth--;
    free(callback);
}

static bool takes_callback(unsigned function)
{
    int kind = FACTS[function].callback;
    return (adds_waits() || has_any(rules.release_after_callback) || has_any(rules.release_after_wait)) &&
           (kind == CALLBACK_EVENT || kind == CALLBACK_MEM || kind == CALLBACK_CONTEXT);
}

static word mark_callback(struct call *call)
{
    if (!ARGUMENT(pfn_notify)) return proceed(call);
    struct callback *callback = allocate(sizeof *callback);
    *callback = (struct callback){POINTER(ARGUMENT(pfn_notify)), POINTER(ARGUMENT(user_data))};
    ARGUMENT(pfn_notify) =
        FACTS[call->function].callback == CALLBACK_EVENT ? WORD(on_event) : WORD(on_destruction);
    ARGUMENT(user_data) = WORD(callback);
    word result = proceed(call);
    if (status_of(call, result)) free(callback);
    return result;
}

const struct change MARK_CALLBACKS = {takes_callback, mark_callback};

static bool blocks(const struct call *call)
{
    word *blocking = argument(call, FACTS[call->function].blocking);
    return FACTS[call->function].role == ROLE_WAIT || (blocking && (uint32_t)*blocking);
}

/* One lock */

static bool is_locked(unsigned function) { return rules.one_lock && FACTS[function].role != ROLE_HOST; }

/* The thread that holds the lock may be waiting for this callback; and this wait, for another thread's call.
 */
static word under_lock(struct call *call)
{
    if (callback_depth) return proceed(call);
    take_lock(CALLS);
    bool keeps_lock = !blocks(call) || may_wait();
    if (!keeps_lock) give_lock(CALLS);
    word result = proceed(call);
    if (keeps_lock) give_lock(CALLS);
    return result;
}

const struct change LOCK = {is_locked, under_lock};

/* Releases that are put off */

struct release {
    struct call call;
    word arguments[MAX_PARAMETERS];
};
static struct list after_callback, after_wait;

static struct list emptied(struct list *list)
{
    take_lock(STATE);
    struct list taken = *list;
    *list = (struct list){0};
    give_lock(STATE);
    return taken;
}

static void release_all(struct list releases)
{
    EACH(struct release, release, releases)
    {
        proceed(&release->call);
        free(release);
    }
    free(releases.items);
}

static bool concerns_releases(unsigned function)
{
    bool may_block = FACTS[function].role == ROLE_WAIT || FACTS[function].blocking;
    return has_any(rules.release_after_callback) || (has_any(rules.release_after_wait) && may_block) ||
           rules.release_after_wait[function] || rules.never_release[function];
}

static word put_off_release(struct call *call)
{
    unsigned function = call->function;
    if (rules.never_release[function]) return CL_SUCCESS;
    if (rules.release_after_wait[function] || (rules.release_after_callback[function] && callback_depth)) {
        struct release *release = allocate(sizeof *release);
        release->call = *call;
        release->call.arguments =
            memcpy(release->arguments, call->arguments, FUNCTIONS[function].parameter_count * sizeof(word));
        take_lock(STATE);
        append(rules.release_after_wait[function] ? &after_wait : &after_callback, release);
        give_lock(STATE);
        return CL_SUCCESS;
    }
    if (callback_depth) return proceed(call);
    /* A wait that is already under way says nothing about a later release. */
    struct list awaited = blocks(call) ? emptied(&after_wait) : (struct list){0};
    word result = proceed(call);
    release_all(awaited);
    if (__atomic_load_n(&after_callback.count, __ATOMIC_RELAXED)) release_all(emptied(&after_callback));
    return result;
}

const struct change PUT_OFF_RELEASES = {concerns_releases, put_off_release};

/* Waits */

static bool is_waited_for(unsigned function)
{
    return rules.finish_after[function] || rules.blocking[function];
}

static word with_wait(struct call *call)
{
    if (rules.blocking[call->function] && may_wait())
        *argument(call, FACTS[call->function].blocking) = CL_TRUE;
    word result = proceed(call);
    if (rules.finish_after[call->function] && may_wait() && !status_of(call, result))
        DRIVER(clFinish, ARGUMENT(command_queue));
    return result;
}

const struct change WAIT = {is_waited_for, with_wait};

/* In-order queues */

static bool makes_queue(unsigned function) { return rules.in_order && FACTS[function].creates == KIND_QUEUE; }

/* A queue on the device must be out of order. */
static word in_order(word flags)
{
    return flags & CL_QUEUE_ON_DEVICE ? flags : flags & ~(word)CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
}

static word with_queue_in_order(struct call *call)
{
    word copy[MOST_PROPERTIES + 1] = {0}, *given = POINTER(ARGUMENT(properties));
    if (call->function == CALL_clCreateCommandQueue) ARGUMENT(properties) = in_order(ARGUMENT(properties));
    else if (given) {
        for (size_t i = 0; i < MOST_PROPERTIES && (copy[i] = given[i]); i += 2)
            copy[i + 1] = given[i] == CL_QUEUE_PROPERTIES ? in_order(given[i + 1]) : given[i + 1];
        ARGUMENT(properties) = WORD(copy);
    }
    return proceed(call);
}

const struct change IN_ORDER = {makes_queue, with_queue_in_order};
