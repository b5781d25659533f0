/* Changes with which clmin puts questions to the application. None is a workaround. */
#include "engine.h"

static uint64_t occurrences[FUNCTION_COUNT], *shared_counts;

static void hand_over(const char *path, char *to)
{
    size_t size;
    char *both = to ? read_whole_file(path, SIZE_MAX / 4, &size) : NULL;
    /* Where the two agree there may be a gap between rows, which holds the application's own bytes. */
    for (size_t i = 0; both && i < size / 2; i++)
        if (both[i] != both[size / 2 + i]) to[i] = both[size / 2 + i];
    free(both);
}

static word answered(struct call *call, const struct answer *answer)
{
    const struct facts *facts = &FACTS[call->function];
    bool is_late = facts->blocking && !(uint32_t)*argument(call, facts->blocking);
    if (*answer->data && is_late && !may_wait()) return proceed(call);
    if (*answer->data && is_late) *argument(call, facts->blocking) = CL_TRUE;
    word result = proceed(call);
    if (status_of(call, result) != answer->status) return result;
    if (*answer->data)
        hand_over(answer->data, POINTER(facts->output ? *argument(call, facts->output) : result));
    return answer->new_status == answer->status ? result : with_status(call, (int32_t)answer->new_status);
}

static bool is_counted(unsigned function)
{
    if (*rules.call_counts && !shared_counts)
        shared_counts = share_file(rules.call_counts, sizeof occurrences);
    return (shared_counts || rules.answer.count) && FACTS[function].role != ROLE_HOST;
}

static word count_and_answer(struct call *call)
{
    if (shared_counts) __atomic_add_fetch(&shared_counts[call->function], 1, __ATOMIC_RELAXED);
    uint64_t occurrence = __atomic_add_fetch(&occurrences[call->function], 1, __ATOMIC_RELAXED);
    EACH(struct answer, answer, rules.answer)
    if (answer->function == call->function && (uint64_t)answer->occurrence == occurrence)
        return answered(call, answer);
    return proceed(call);
}

const struct change COUNT_AND_ANSWER = {is_counted, count_and_answer};

static bool names_a_type(unsigned function) { return rules.any_device && takes(function, "device_type"); }

static word with_any_type(struct call *call)
{
    word result = proceed(call);
    if (status_of(call, result) != CL_DEVICE_NOT_FOUND) return result;
    ARGUMENT(device_type) = CL_DEVICE_TYPE_ALL;
    return proceed(call);
}

const struct change ANY_DEVICE = {names_a_type, with_any_type};
