/* Runs the steps of one lane. plan/steps.py says what each means. */
#include "executor.h"

enum { CHECKED = 1, POLLS = 2, BUILDS = 4, EXPECTS = 8 };

static _Noreturn void stop_at(int32_t call, int32_t status, int exit_status)
{
    plan.progress->stopped_at = call + 1;
    plan.progress->stopped_status = status;
    end_run(exit_status);
}

static void watch(int32_t call, const char *name, int32_t status)
{
    if (!status || status != plan.watched_error) return;
    fprintf(stderr, "%s returned %s\n", name, plan.watched_name);
    stop_at(call, status, EXIT_FAILED);
}

static void judge_status(int32_t call, const char *name, int32_t status, bool checked)
{
    if (plan.flags & REPORT_HASHES) report(RESULT_STATUS, call, &status, sizeof status);
    watch(call, name, status);
    if (status && checked && !(plan.flags & KEEP_GOING)) stop_at(call, status, EXIT_SETUP_FAILED);
}

static bool is_incomplete(int32_t status, uint32_t query, const void *answer)
{
    if (query != CL_EVENT_COMMAND_EXECUTION_STATUS) return status == CL_PROFILING_INFO_NOT_AVAILABLE;
    return !status && answer && *(const int32_t *)answer > CL_COMPLETE;
}

static void invoke(struct cursor *step, struct scratch *scratch)
{
    int32_t call = (int32_t)take_u32(step);
    uint32_t number = take_u32(step);
    if (number >= FUNCTION_COUNT) give_up("unknown function %u", number);
    const struct function *function = &FUNCTIONS[number];
    uint8_t flags = take_u8(step);
    int32_t expected = flags & EXPECTS ? (int32_t)take_u32(step) : 0;
    void *platform = function->is_extension ? (void *)*take_slot(step) : NULL;
    struct cursor result_slot = {take(step, 4), step->at};
    uint64_t arguments[MAX_PARAMETERS], result = 0;
    clear_scratch(scratch);
    for (unsigned i = 0; i < function->parameter_count; i++) arguments[i] = take_operand(step, scratch, 0);
    if (!plan.dry) {
        struct thread_progress *thread = this_thread(false);
        int32_t outer = thread->call;
        thread->call = call;
        struct target target = find_target(number, platform);
        if (flags & BUILDS) __atomic_add_fetch(&plan.progress->builds_in_flight, 1, __ATOMIC_RELAXED);
        result = is_touched(number) ? changed_call(number, target, arguments)
                                    : dispatch(number, target, arguments);
        if (flags & BUILDS) __atomic_sub_fetch(&plan.progress->builds_in_flight, 1, __ATOMIC_RELAXED);
        while (flags & POLLS && is_incomplete((int32_t)result, (uint32_t)arguments[1], scratch->room)) {
            yield_processor();
            result = dispatch(number, target, arguments);
        }
        thread->call = outer;
        __atomic_add_fetch(&plan.progress->calls_returned, 1, __ATOMIC_RELAXED);
    }
    *take_slot(&result_slot) = (uintptr_t)result;
    bind_outputs(scratch);
    int32_t status = function->returns == RETURNS_STATUS ? (int32_t)result
                     : scratch->error                    ? *scratch->error
                                                         : 0;
    if (function->returns == RETURNS_OBJECT && !result && !status) status = UNKNOWN_ERROR;
    if (plan.dry || is_dropped(number)) return;
    if (flags & BUILDS && plan.flags & PRINT_BUILD_LOGS)
        print_build_log((void *)(uintptr_t)(function->returns == RETURNS_OBJECT ? result : arguments[0]));
    judge_status(call, function->name, status, flags & CHECKED);
    if (flags & POLLS && !status && (uint32_t)arguments[1] == CL_EVENT_COMMAND_EXECUTION_STATUS)
        watch(call, function->name, *(const int32_t *)scratch->room);
    if (flags & EXPECTS && status != expected) {
        fprintf(stderr, "wrong result: %s gave %d\n", function->name, status);
        stop_at(call, status, EXIT_FAILED);
    }
}

static void pick_platform(struct cursor *step)
{
    int32_t call = (int32_t)take_u32(step);
    uintptr_t *slot = take_slot(step);
    uint32_t index = take_u32(step);
    const char *name = take_string(step);
    if (plan.dry) return;
    this_thread(false)->call = call;
    *slot = (uintptr_t)find_platform(name, index);
    this_thread(false)->call = NO_CALL;
}

static void store(struct cursor *step)
{
    char *to = take_address(step);
    uint64_t size = take_u64(step);
    if (!plan.dry) memset(to, 0, (size_t)size);
    take_content(step, plan.dry ? NULL : to, size);
}

static void revoke_block(struct cursor *step)
{
    char *block = take_address(step);
    size_t size = (size_t)take_u64(step), before = (uintptr_t)block % page_size();
    if (!plan.dry && block) protect_pages(block - before, before + size, false);
}

/* Restores a part of what surrounded the application. */
static void apply_setting(const char *what, const char *name, const char *value)
{
    const char *error = strcmp(what, "workaround") ? NULL : load_rules(value, strlen(value));
    if (error) give_up("the workaround is bad at line %s", error);
    set_process_state(what, name, value);
}

static void run_body(struct cursor steps, struct scratch *scratch, void *callback_object, bool in_loop)
{
    while (steps.at < steps.end) {
        uint8_t tag = take_u8(&steps);
        if (tag == 'I') invoke(&steps, scratch);
        else if (tag == 'F') pick_platform(&steps);
        else if (tag == 'S') store(&steps);
        else if (tag == 'R') revoke_block(&steps);
        else if (tag == 'O') observe(&steps);
        else if (tag == 'X') expect(&steps, scratch);
        else if (tag == 'Y') expect_steady(&steps);
        else if (tag == 'T' && !plan.dry) return run_main_steps(steps);
        else if (tag == 'T') continue;
        else if (tag == 'B') *take_slot(&steps) = (uintptr_t)callback_object;
        else if (tag == 'P') post_semaphore(take_u32(&steps));
        else if (tag == 'W' || tag == 'w') wait_semaphore(take_u32(&steps), tag == 'w');
        else if (tag == 'U') unload_library();
        else if (tag == 'M') {
            uint32_t barrier = take_u32(&steps);
            meet(barrier, take_u32(&steps));
        } else if (tag == 'Z') {
            uint32_t milliseconds = take_u32(&steps);
            if (!plan.dry) sleep_for(milliseconds);
        } else if (tag == 'G') {
            const char *what = take_string(&steps), *name = take_string(&steps), *value = take_string(&steps);
            if (!plan.dry) apply_setting(what, name, value);
        } else if (tag == 'L' && !in_loop) {
            uint32_t times = take_u32(&steps);
            struct cursor body = take_section(&steps);
            for (times = plan.dry ? 1 : times; times; times--) run_body(body, scratch, callback_object, true);
        } else {
            give_up("unknown step %u", tag);
        }
    }
}

void run_steps(struct cursor steps, void *callback_object)
{
    struct scratch scratch = {0};
    run_body(steps, &scratch, callback_object, false);
    free_scratch(&scratch);
}

static void run_rest(void *steps) { run_steps(*(struct cursor *)steps, NULL); }

void run_main_steps(struct cursor steps)
{
    start_threads();
    call_on_main_stack(run_rest, &steps);
}
