/* Finds out whether a call goes to the driver that the rules are for, and prepares the process if so. */
#include "engine.h"
#include "../common/named.h"

#include <stdio.h>

enum { MOST_DEVICES = 256, LONGEST_NAME = 1024 };
enum { THE_DRIVER = 1, ANOTHER = 2 };

static unsigned drivers_in_use;

/* Only a star is special, as versions have brackets in them. */
static bool matches(const char *pattern, const char *text)
{
    const char *after_star = NULL, *covered = NULL;
    while (*text) {
        if (*pattern == '*') after_star = ++pattern, covered = text;
        else if (*pattern == *text) pattern++, text++;
        else if (after_star) pattern = after_star, text = ++covered;
        else return false;
    }
    return !pattern[strspn(pattern, "*")];
}

static bool is_for_any_driver(void)
{
    return !strcmp(rules.platform, "*") && !strcmp(rules.versions.items[0], "*");
}

static bool is_the_driver(word device, bool explains)
{
    void *platform = NULL;
    char name[LONGEST_NAME] = "", version[LONGEST_NAME] = "";
    if (ASK(clGetDeviceInfo, device, CL_DEVICE_PLATFORM, &platform))
        DRIVER(clGetPlatformInfo, WORD(platform), CL_PLATFORM_NAME, sizeof name - 1, WORD(name));
    DRIVER(clGetDeviceInfo, device, CL_DRIVER_VERSION, sizeof version - 1, WORD(version));
    bool is_listed = false;
    EACH(const char, pattern, rules.versions) is_listed |= matches(pattern, version);
    is_listed &= matches(rules.platform, name);
    if (explains)
        fprintf(stderr, "clmin: the workaround is %s %s, version %s\n", is_listed ? "in force on" : "not for",
                name, version);
    return is_listed;
}

static bool is_the_drivers_context(word context, bool explains)
{
    void *devices[MOST_DEVICES] = {0};
    bool has_it = false;
    if (!ASK(clGetContextInfo, context, CL_CONTEXT_DEVICES, &devices)) return false;
    for (size_t i = 0; i < COUNT_OF(devices) && devices[i]; i++)
        has_it |= is_the_driver(WORD(devices[i]), explains);
    return has_it;
}

bool is_on_the_driver(const struct call *call)
{
    static const struct {
        unsigned function, query;
    } CONTEXT_OF[KIND_COUNT + 1] = {
        [KIND_QUEUE] = {CALL_clGetCommandQueueInfo, CL_QUEUE_CONTEXT},
        [KIND_MEM] = {CALL_clGetMemObjectInfo, CL_MEM_CONTEXT},
        [KIND_SAMPLER] = {CALL_clGetSamplerInfo, CL_SAMPLER_CONTEXT},
        [KIND_PROGRAM] = {CALL_clGetProgramInfo, CL_PROGRAM_CONTEXT},
        [KIND_KERNEL] = {CALL_clGetKernelInfo, CL_KERNEL_CONTEXT},
        [KIND_EVENT] = {CALL_clGetEventInfo, CL_EVENT_CONTEXT},
    };
    /* Nearly every process uses one driver, and then nothing need be asked. */
    unsigned in_use = __atomic_load_n(&drivers_in_use, __ATOMIC_ACQUIRE);
    if (in_use != (THE_DRIVER | ANOTHER)) return in_use == THE_DRIVER || is_for_any_driver();
    const struct facts *facts = &FACTS[call->function];
    word subject = facts->subject ? *argument(call, facts->subject) : 0;
    if (facts->subject_kind == KIND_CONTEXT) return is_the_drivers_context(subject, false);
    unsigned asker = CONTEXT_OF[facts->subject_kind].function, query = CONTEXT_OF[facts->subject_kind].query;
    void *context = NULL;
    if (query) call_driver(asker, (word[MAX_PARAMETERS]){subject, query, sizeof context, WORD(&context)});
    return !query || (context && is_the_drivers_context(WORD(context), false));
}

static bool makes_context(unsigned function) { return FACTS[function].creates == KIND_CONTEXT; }

static word note_context(struct call *call)
{
    word context = proceed(call);
    if (!context || status_of(call, context)) return context;
    bool is_ours = is_the_drivers_context(context, getenv(VERBOSE_VARIABLE));
    __atomic_or_fetch(&drivers_in_use, is_ours ? THE_DRIVER : ANOTHER, __ATOMIC_RELEASE);
    if (is_ours && rules.keep_loaded) keep_loaded(call->target.address);
    return context;
}

const struct change NOTE_CONTEXTS = {makes_context, note_context};

bool machine_has_the_driver(void)
{
    void *platforms[MOST_DEVICES] = {0};
    DRIVER(clGetPlatformIDs, COUNT_OF(platforms), WORD(platforms));
    for (size_t i = 0; i < COUNT_OF(platforms) && platforms[i]; i++) {
        void *devices[MOST_DEVICES] = {0};
        DRIVER(clGetDeviceIDs, WORD(platforms[i]), CL_DEVICE_TYPE_ALL, COUNT_OF(devices), WORD(devices));
        for (size_t j = 0; j < COUNT_OF(devices) && devices[j]; j++)
            if (is_the_driver(WORD(devices[j]), false)) return true;
    }
    return false;
}

static void prepare(void)
{
    /* A driver reads its variables as it starts, and only one that has started can say its version. */
    core_function(CALL_clGetPlatformIDs);
    if (!is_for_any_driver() && !copy_finds_the_driver()) return;
    EACH(const char, name, rules.unset) set_environment(name, NULL);
    EACH(struct variable, variable, rules.environment) set_environment(variable->name, variable->value);
    if (rules.stack_mebibytes) raise_stack_limit((size_t)rules.stack_mebibytes << 20);
}

static bool may_start_driver(unsigned function)
{
    enum kind subject = FACTS[function].subject_kind;
    bool needs_no_object =
        subject == KIND_PLATFORM || (subject == KIND_COUNT && FACTS[function].role == ROLE_QUERY);
    return (rules.unset.count || rules.environment.count || rules.stack_mebibytes) &&
           (needs_no_object || makes_context(function));
}

static word prepare_process(struct call *call)
{
    if (!callback_depth) once(prepare);
    return proceed(call);
}

const struct change PREPARE_PROCESS = {may_start_driver, prepare_process};
