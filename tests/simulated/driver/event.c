/* Events, and the driver's own thread that runs their commands.
 *
 * A blocking command runs on its caller's thread and any other on the driver's, so that tests can have a
 * crash on either. One lock guards all scheduling; commands and callbacks run without it. */
#include "driver.h"
#include <pthread.h>
#include <time.h>

typedef void(CL_CALLBACK *event_callback)(cl_event, cl_int, void *);

struct callback {
    struct callback *next;
    event_callback function;
    cl_int status;
    void *user_data;
};

struct _cl_event {
    struct object object;
    cl_context context;
    cl_command_queue queue; /* null for a user event */
    struct command command;
    atomic_int status;
    cl_event previous; /* in the same queue; it orders this one, but its failure is not inherited */
    cl_event *wait_list;
    cl_uint wait_count;
    cl_event next_pending;
    struct callback *callbacks;
    cl_ulong queued_at, finished_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static cl_event pending, *pending_end = &pending;

static cl_ulong now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static bool is_finished(cl_event event)
{
    return event->status <= CL_COMPLETE;
}

static bool is_ready(cl_event event)
{
    for (cl_uint i = 0; i < event->wait_count; i++)
        if (!is_finished(event->wait_list[i])) return false;
    return !event->previous || is_finished(event->previous);
}

static void wait_until(bool (*condition)(cl_event), cl_event event)
{
    pthread_mutex_lock(&lock);
    while (!condition(event)) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

/* The caller holds a reference, since a callback may release the application's. */
static void finish(cl_event event, cl_int status)
{
    pthread_mutex_lock(&lock);
    event->finished_at = now();
    event->status = status;
    if (event->queue && event->queue->last == event) event->queue->last = NULL;
    struct callback *callbacks = event->callbacks;
    event->callbacks = NULL;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);

    while (callbacks) {
        struct callback callback = *callbacks;
        free(callbacks);
        callback.function(event, status < 0 ? status : callback.status, callback.user_data);
        callbacks = callback.next;
    }
}

static void execute(const struct command *command)
{
    size_t step = command->source_size ? command->source_size : command->size;
    for (size_t done = 0; done < command->size; done += step)
        memmove((char *)command->target + done, command->source, step);
    if (command->after) command->after();
}

static cl_int run(cl_event event)
{
    cl_int status = CL_COMPLETE;
    for (cl_uint i = 0; i < event->wait_count; i++) {
        if (event->wait_list[i]->status < 0) status = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
        clReleaseEvent(event->wait_list[i]);
    }
    if (status == CL_COMPLETE) execute(&event->command);
    if (status == CL_COMPLETE) status = fault_after_launch(CL_OUT_OF_RESOURCES);

    /* Buffers go before the event completes, so that a release after a wait frees them at once. */
    for (int i = 0; i < 2; i++)
        if (event->command.buffers[i]) clReleaseMemObject(event->command.buffers[i]);
    if (event->previous) clReleaseEvent(event->previous);
    free(event->command.owned);
    free(event->wait_list);
    finish(event, status);
    clReleaseEvent(event);
    return status;
}

static cl_event take_ready(void)
{
    for (cl_event *link = &pending; *link; link = &(*link)->next_pending) {
        cl_event event = *link;
        if (!is_ready(event)) continue;
        *link = event->next_pending;
        if (!*link) pending_end = link;
        return event;
    }
    return NULL;
}

static void *work(void *unused)
{
    for (;;) {
        cl_event event;
        pthread_mutex_lock(&lock);
        while (!(event = take_ready())) pthread_cond_wait(&changed, &lock);
        pthread_mutex_unlock(&lock);
        run(event);
    }
    return unused;
}

static void create_worker(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL)) abort();
    pthread_setname_np(thread, "simulated");
    pthread_detach(thread);
}

/* Started with the first queue: a process that has only listed platforms may still fork. */
void start_worker(void)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, create_worker);
}

static cl_event create_event(cl_context context, struct command command, cl_int status)
{
    cl_event event = create_object(EVENT, sizeof *event);
    event->context = retain(context);
    event->command = command;
    event->status = status;
    event->queued_at = now();
    return event;
}

cl_int check_enqueue(cl_command_queue queue, cl_uint wait_count, const cl_event *wait_list)
{
    if (!is(queue, QUEUE)) return CL_INVALID_COMMAND_QUEUE;
    if (!wait_count != !wait_list) return CL_INVALID_EVENT_WAIT_LIST;
    for (cl_uint i = 0; i < wait_count; i++)
        if (!is(wait_list[i], EVENT)) return CL_INVALID_EVENT_WAIT_LIST;
    return CL_SUCCESS;
}

cl_int submit(cl_command_queue queue, struct command command, bool blocking, cl_uint wait_count,
              const cl_event *wait_list, cl_event *event_ret)
{
    cl_event event = create_event(queue->context, command, CL_QUEUED);
    event->queue = retain(queue);
    event->wait_count = wait_count;
    event->wait_list = duplicate(wait_list, wait_count * sizeof *wait_list);
    for (cl_uint i = 0; i < wait_count; i++) retain(wait_list[i]);
    for (int i = 0; i < 2; i++) retain(command.buffers[i]);
    if (event_ret) *event_ret = retain(event);

    pthread_mutex_lock(&lock);
    event->previous = retain(queue->last);
    queue->last = event;
    if (!blocking) {
        *pending_end = event;
        pending_end = &event->next_pending;
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);

    if (!blocking) return CL_SUCCESS;
    wait_until(is_ready, event);
    return run(event);
}

void drain(cl_command_queue queue)
{
    pthread_mutex_lock(&lock);
    while (queue->last) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events)
{
    if (!count || !events) return CL_INVALID_VALUE;
    for (cl_uint i = 0; i < count; i++)
        if (!is(events[i], EVENT)) return CL_INVALID_EVENT;
    cl_int status = CL_SUCCESS;
    for (cl_uint i = 0; i < count; i++) {
        wait_until(is_finished, events[i]);
        if (events[i]->status < 0) status = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    }
    return fault_after_launch(-9999) ?: status;
}

cl_event clCreateUserEvent(cl_context context, cl_int *errcode_ret)
{
    if (!is(context, CONTEXT)) return with_status(NULL, CL_INVALID_CONTEXT, errcode_ret);
    cl_event event = create_event(context, (struct command){.type = CL_COMMAND_USER}, CL_SUBMITTED);
    return with_status(event, CL_SUCCESS, errcode_ret);
}

cl_int clSetUserEventStatus(cl_event event, cl_int status)
{
    if (!is(event, EVENT) || event->queue) return CL_INVALID_EVENT;
    if (status > CL_COMPLETE) return CL_INVALID_VALUE;
    if (is_finished(event)) return CL_INVALID_OPERATION;
    finish(retain(event), status);
    return clReleaseEvent(event);
}

/* Callbacks for the earlier states also wait for the end, as the specification allows. */
cl_int clSetEventCallback(cl_event event, cl_int status, event_callback function, void *user_data)
{
    if (!is(event, EVENT)) return CL_INVALID_EVENT;
    if (!function || status < CL_COMPLETE || status > CL_SUBMITTED) return CL_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    bool late = is_finished(event);
    struct callback callback = {event->callbacks, function, status, user_data};
    if (!late) event->callbacks = duplicate(&callback, sizeof callback);
    pthread_mutex_unlock(&lock);
    if (late) function(event, event->status < 0 ? event->status : status, user_data);
    return CL_SUCCESS;
}

DEFINE_RETAIN(clRetainEvent, cl_event, EVENT, CL_INVALID_EVENT)

cl_int clReleaseEvent(cl_event event)
{
    if (!is(event, EVENT)) return CL_INVALID_EVENT;
    if (release_is_last(event)) {
        if (event->queue) clReleaseCommandQueue(event->queue);
        clReleaseContext(event->context);
        free(event);
    }
    return CL_SUCCESS;
}

cl_int clGetEventInfo(cl_event event, cl_event_info name, size_t size, void *value, size_t *size_ret)
{
    if (!is(event, EVENT)) return CL_INVALID_EVENT;
    switch (name) {
    case CL_EVENT_CONTEXT: return ANSWER(cl_context, event->context);
    case CL_EVENT_COMMAND_QUEUE: return ANSWER(cl_command_queue, event->queue);
    case CL_EVENT_COMMAND_TYPE: return ANSWER(cl_command_type, event->command.type);
    case CL_EVENT_COMMAND_EXECUTION_STATUS: return ANSWER(cl_int, event->status);
    case CL_EVENT_REFERENCE_COUNT: return ANSWER(cl_uint, event->object.references);
    default: return CL_INVALID_VALUE;
    }
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size, void *value,
                               size_t *size_ret)
{
    if (!is(event, EVENT)) return CL_INVALID_EVENT;
    bool profiled = event->queue && event->queue->properties & CL_QUEUE_PROFILING_ENABLE;
    if (!profiled || event->status != CL_COMPLETE) return CL_PROFILING_INFO_NOT_AVAILABLE;
    switch (name) {
    case CL_PROFILING_COMMAND_QUEUED:
    case CL_PROFILING_COMMAND_SUBMIT:
    case CL_PROFILING_COMMAND_START: return ANSWER(cl_ulong, event->queued_at);
    case CL_PROFILING_COMMAND_END:
    case CL_PROFILING_COMMAND_COMPLETE: return ANSWER(cl_ulong, event->finished_at);
    default: return CL_INVALID_VALUE;
    }
}
