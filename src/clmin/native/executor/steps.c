/* Runs the steps of one lane. plan/steps.py says what each means. */
#include "executor.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <sys/uio.h>

#include "../common/hash.h"

enum { CHECKED = 1, POLLS = 2 };
enum { RESULT_STATUS = 'S', RESULT_HASH = 'H', RESULT_DATA = 'D' };

static void report(uint32_t kind, int32_t call, const void *data, size_t size)
{
    uint32_t head[3] = {kind, (uint32_t)call, (uint32_t)size};
    struct iovec parts[] = {{head, sizeof head}, {(void *)data, size}};
    if (writev(RESULTS_FD, parts, 2) != (ssize_t)(sizeof head + size))
        give_up("cannot write results: %s", strerror(ENOSPC));
}

static _Noreturn void stop_at(int32_t call, int32_t status, int exit_status)
{
    plan.progress->stopped_at = call + 1;
    plan.progress->stopped_status = status;
    end_run(exit_status);
}

static void judge_status(int32_t call, const char *name, int32_t status, bool checked)
{
    if (plan.flags & REPORT_HASHES) report(RESULT_STATUS, call, &status, sizeof status);
    if (status && status == plan.watched_error) {
        fprintf(stderr, "%s returned %s\n", name, plan.watched_name);
        stop_at(call, status, EXIT_FAILED);
    }
    if (status && checked && !(plan.flags & KEEP_GOING)) stop_at(call, status, EXIT_SETUP_FAILED);
}

static void invoke(struct cursor *step, struct scratch *scratch)
{
    int32_t call = (int32_t)take_u32(step);
    uint32_t number = take_u32(step);
    if (number >= FUNCTION_COUNT) give_up("unknown function %u", number);
    const struct function *function = &FUNCTIONS[number];
    uint8_t flags = take_u8(step);
    struct cursor result_slot = {take(step, 4), step->at};
    uint64_t arguments[MAX_PARAMETERS], result = 0;
    clear_scratch(scratch);
    for (unsigned i = 0; i < function->parameter_count; i++) arguments[i] = take_operand(step, scratch, 0);
    if (!plan.dry) {
        struct thread_progress *thread = this_thread(false);
        int32_t outer = thread->call;
        thread->call = call;
        void *target = function_address(number);
        result = dispatch(number, target, arguments);
        while (flags & POLLS && !result && scratch->room && *(int32_t *)scratch->room > CL_COMPLETE) {
            sched_yield();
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
    if (!plan.dry) judge_status(call, function->name, status, flags & CHECKED);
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

static void observe(struct cursor *step)
{
    int32_t call = (int32_t)take_u32(step);
    const char *data = take_address(step);
    uint64_t size = take_u64(step);
    if (plan.dry || !data) return;
    if (plan.flags & REPORT_DATA)
        report(RESULT_DATA, call, data, size < INT32_MAX / 2 ? (size_t)size : INT32_MAX / 2);
    if (plan.flags & REPORT_HASHES)
        report(RESULT_HASH, call, &(uint64_t){content_hash(data, (size_t)size)}, 8);
}

static bool is_close(const char *got, const char *expected, size_t width, double tolerance)
{
    float floats[2] = {0};
    double values[2] = {0};
    memcpy(width == sizeof(float) ? (void *)&floats[0] : &values[0], got, width);
    memcpy(width == sizeof(float) ? (void *)&floats[1] : &values[1], expected, width);
    double actual = values[0] + floats[0], wanted = values[1] + floats[1];
    return (isnan(actual) && isnan(wanted)) || fabs(actual - wanted) <= tolerance * fmax(1, fabs(wanted));
}

static void expect(struct cursor *step, struct scratch *scratch)
{
    const char *got = take_address(step);
    uint64_t size = take_u64(step);
    uint8_t width = take_u8(step); /* of a floating-point value; 0 compares exactly */
    double tolerance;
    memcpy(&tolerance, take(step, sizeof tolerance), sizeof tolerance);
    if (width && width != sizeof(float) && width != sizeof(double))
        give_up("no float is %u bytes wide", width);
    char *expected = plan.dry ? NULL : temporary(scratch, size);
    take_content(step, expected, size);
    size_t stride = width ? width : 1;
    for (size_t at = 0; expected && at + stride <= size; at += stride) {
        if (!memcmp(got + at, expected + at, stride) ||
            (width && is_close(got + at, expected + at, width, tolerance)))
            continue;
        fprintf(stderr, "wrong result: at byte %zu\n", at);
        end_run(EXIT_FAILED);
    }
}

static void run_body(struct cursor steps, struct scratch *scratch, void *callback_object, bool in_loop)
{
    while (steps.at < steps.end) {
        uint8_t tag = take_u8(&steps);
        if (tag == 'I') invoke(&steps, scratch);
        else if (tag == 'F') pick_platform(&steps);
        else if (tag == 'S') store(&steps);
        else if (tag == 'O') observe(&steps);
        else if (tag == 'X') expect(&steps, scratch);
        else if (tag == 'T') start_threads();
        else if (tag == 'B') *take_slot(&steps) = (uintptr_t)callback_object;
        else if (tag == 'P') post_semaphore(take_u32(&steps));
        else if (tag == 'W' || tag == 'w') wait_semaphore(take_u32(&steps), tag == 'w');
        else if (tag == 'U') unload_library();
        else if (tag == 'M') {
            uint32_t barrier = take_u32(&steps);
            meet(barrier, take_u32(&steps));
        } else if (tag == 'Z') {
            uint32_t milliseconds = take_u32(&steps);
            if (!plan.dry) usleep(milliseconds * 1000);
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
