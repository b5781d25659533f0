/* What the changes share. Each is a link in a chain: it gets a call, and may `proceed` with it. */
#pragma once
#include "workaround.h"
#include "../common/thread_local.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t word;
#define WORD(pointer) ((word)(uintptr_t)(pointer))
#define POINTER(value) ((void *)(uintptr_t)(value))
#define EACH(type, item, list)                                                                               \
    for (type **at_ = (type **)(list).items, *item;                                                          \
         at_ != (type **)(list).items + (list).count && (item = *at_); at_++)

/* tables.c, generated */
struct key {
    const char *name;
    enum { SWITCH, NUMBER, TEXT, TEXTS, FUNCTION, FUNCTION_SET, TABLE } form;
    size_t offset;
    const char *suits; /* a digit for each function */
    int64_t least, most;
};
struct facts {
    enum role role;
    unsigned effects;
    enum kind creates, subject_kind;
    const char *subject, *blocking, *output; /* parameters, or NULL */
    int callback, dispatch_place;            /* or -1 */
    struct start {
        const char *buffer, *offset;
        bool is_origin;
    } starts[3];
    const char *parameters[MAX_PARAMETERS + 1];
};
extern const struct key RULES_KEYS[], PROGRAM_KEYS[], ANSWER_KEYS[];
extern const struct facts FACTS[FUNCTION_COUNT];

/* reader.c */
struct variable {
    const char *name, *value;
};
extern struct rules rules;
const char *read_rules(const char *text, size_t size);

/* engine.c */
struct call {
    unsigned function;
    struct target target;
    word *arguments;
    uint32_t changes_left;
};
struct change {
    bool (*touches)(unsigned function);
    word (*make)(struct call *call);
};
extern THREAD_LOCAL int callback_depths; /* also above 0 for whatever a driver calls from within a call */
#define callback_depth OF_THIS_THREAD(callback_depths)
word proceed(struct call *call);
bool takes(unsigned function, const char *parameter);
word *argument(const struct call *call, const char *parameter); /* NULL if the function has no such one */
int32_t status_of(const struct call *call, word result);
word with_status(const struct call *call, int32_t status); /* what a call returns that made nothing */
word call_driver(unsigned function, const word *arguments);
#define ARGUMENT(parameter) (*argument(call, #parameter))
#define DRIVER(function, ...) call_driver(CALL_##function, (word[MAX_PARAMETERS]){__VA_ARGS__})
/* Whether the query succeeded. */
#define ASK(function, object, query, answer)                                                                 \
    !(int32_t)DRIVER(function, object, query, sizeof *(answer), WORD(answer))
void *allocate(size_t size); /* zeroed; never fails */
void append(struct list *list, void *item);
char *read_whole_file(const char *path, size_t most, size_t *size); /* or NULL, with errno set */

/* drivers.c */
bool is_on_the_driver(const struct call *call);
bool machine_has_the_driver(void);
extern const struct change PREPARE_PROCESS, NOTE_CONTEXTS;

/* order.c */
bool may_wait(void);
extern const struct change DROP_AT_EXIT, MARK_CALLBACKS, COUNT_USER_EVENTS, LOCK, PUT_OFF_RELEASES, WAIT,
    IN_ORDER;

/* memory.c, programs.c and reruns.c */
extern const struct change USE_PARENTS, COPY_FOR_MAPS;
extern const struct change EDIT_SOURCE, EDIT_OPTIONS, SOURCE_FOR_BINARIES, LIMIT_GROUPS;
extern const struct change COUNT_AND_ANSWER, ANY_DEVICE;

/* thread.c */
struct errand;
void run_errand(struct errand *errand);
extern const struct change LARGE_STACK, PLAIN_THREAD;

/* system.c, in the folder of each system. Texts are UTF-8. */
enum lock { CALLS, STATE };
void take_lock(enum lock lock);
void give_lock(enum lock lock);
void once(void (*function)(void));
bool copy_finds_the_driver(void); /* asks in a copy of the process, so that this one stays fresh */
void set_environment(const char *name, const char *value); /* NULL removes it */
void raise_stack_limit(size_t bytes);
void keep_loaded(const void *address);
FILE *open_stream(const char *path);
void *share_file(const char *path, size_t size);             /* or NULL */
bool run_in_new_thread(struct errand *errand, size_t stack); /* and waits; false if none could start */
word on_plain_thread(struct call *call);
