#include "callbacks.h"
#include "../base/self.h"
#include "../base/file.h"
#include "../base/memory.h"
#include "../base/text.h"
#include "../model/loans.h"
#include "../model/host.h"
#include "../model/lifetimes.h"
#include "calls.h"

struct callback {
    void *function, *user_data;
    uint64_t number;
    enum callback_kind kind;
};

struct interrupted {
    int depth;
    uint64_t callback;
};

static struct interrupted enter(struct callback *callback, const void *object)
{
    struct interrupted outer = {self.depth, self.callback};
    struct name name = {KIND_CALLBACK, callback->number};
    self.depth = 0;
    self.callback = callback->number;
    lock();
    end_short_loans();
    /* Error reports come at any time or never, so nothing in a replay may wait for them. */
    if (trace_is_open() && start_recording() && callback->kind != CALLBACK_ERROR && is_in_trace(name)) {
        PUT("{\"call\":\"host.callback\"");
        put_context();
        struct object *known = find_object(object);
        /* clLinkProgram can call back before it has returned the program. */
        if (callback->kind == CALLBACK_PROGRAM && object && (!known || known->name.kind != KIND_PROGRAM)) {
            PUT(",\"out\":{\"object\":");
            put_name((known = new_object(KIND_PROGRAM, object)) ? known->name : (struct name){0}, 0);
            PUT("}");
        }
        store_step(LASTS_AS_STATE, name, mixed_key(0, 0));
        if (callback->kind == CALLBACK_EVENT) after_wait(&(struct call){0});
    }
    unlock();
    return outer;
}

static bool can_come_again(enum callback_kind kind) { return kind == CALLBACK_ERROR || kind == CALLBACK_PROGRAM; }

static void leave(struct callback *callback, struct interrupted outer)
{
    self.depth = outer.depth;
    self.callback = outer.callback;
    if (can_come_again(callback->kind)) return;
    lock();
    forget_name((struct name){KIND_CALLBACK, callback->number});
    deallocate(callback);
    unlock();
}

static void on_object(void *object, struct callback *callback)
{
    struct interrupted outer = enter(callback, object);
    ((void (*)(void *, void *))callback->function)(object, callback->user_data);
    leave(callback, outer);
}

static void on_event(void *event, int32_t status, struct callback *callback)
{
    struct interrupted outer = enter(callback, event);
    ((void (*)(void *, int32_t, void *))callback->function)(event, status, callback->user_data);
    leave(callback, outer);
}

static void on_error(const char *text, const void *details, size_t size, struct callback *callback)
{
    struct interrupted outer = enter(callback, NULL);
    ((void (*)(const char *, const void *, size_t, void *))callback->function)(text, details, size,
                                                                               callback->user_data);
    leave(callback, outer);
}

static void on_svm_free(void *queue, uint32_t count, void **pointers, struct callback *callback)
{
    struct interrupted outer = enter(callback, queue);
    ((void (*)(void *, uint32_t, void **, void *))callback->function)(queue, count, pointers,
                                                                      callback->user_data);
    leave(callback, outer);
}

/* Writes the callback's name, and swaps the application's function and data for ours. */
void put_callback(enum callback_kind kind, void **function, void **user_data)
{
    if (!*function) {
        PUT("null");
        return;
    }
    struct name name = next_name(KIND_CALLBACK);
    put_name(name, 0);
    struct callback *callback = user_data ? allocate(sizeof *callback) : NULL;
    /* With no known end, it would keep its call in the trace for ever. */
    if (!callback || can_come_again(kind)) retire_name(name);
    if (!callback) return;
    *callback = (struct callback){*function, *user_data, name.number, kind};
    *user_data = callback;
    *function = kind == CALLBACK_EVENT      ? (void *)on_event
                : kind == CALLBACK_ERROR    ? (void *)on_error
                : kind == CALLBACK_SVM_FREE ? (void *)on_svm_free
                                            : (void *)on_object;
}
