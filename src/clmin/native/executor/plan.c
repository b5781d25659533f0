/* A plan's lanes (threads, callbacks and the exit handler) and what keeps them in order. */
#include "executor.h"

enum { PLAN_MAGIC = 0x314c5043, CALLBACK_WAIT_SECONDS = 5, SPINS_BEFORE_YIELD = 20000, MAX_COUNT = 1 << 27 };
enum lane_kind { MAIN_LANE, THREAD_LANE, CALLBACK_LANE, EXIT_LANE };

struct plan plan;
static struct lane {
    enum lane_kind kind;
    bool repeats, has_run;
    uint64_t stack;
    struct cursor steps;
    struct thread *thread;
} * lanes;
static uint32_t lane_count, *arrivals;
static struct semaphore *semaphores;
static bool threads_started;

static __thread struct thread_progress *mine;

struct thread_progress *this_thread(bool is_caller)
{
    static __thread struct thread_progress overflow;
    if (mine) return mine;
    uint32_t index = __atomic_fetch_add(&plan.progress->thread_count, 1, __ATOMIC_RELAXED);
    mine = index < MAX_PROGRESS_THREADS ? &plan.progress->threads[index] : &overflow;
    *mine = (struct thread_progress){thread_id(), NO_CALL, is_caller};
    return mine;
}

void post_semaphore(uint32_t index)
{
    if (index >= plan.semaphore_count) give_up("the plan has no semaphore %u", index);
    if (!plan.dry) raise_semaphore(semaphores, index);
}

void wait_semaphore(uint32_t index, bool bounded)
{
    if (index >= plan.semaphore_count) give_up("the plan has no semaphore %u", index);
    if (!plan.dry) lower_semaphore(semaphores, index, bounded ? CALLBACK_WAIT_SECONDS : 0);
}

void take_spin_lock(bool *lock)
{
    while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE)) yield_processor();
}

void give_spin_lock(bool *lock) { __atomic_clear(lock, __ATOMIC_RELEASE); }

/* The scheduler likes to keep threads that wake each other on one processor, where they cannot race. */
static void take_own_processor(void)
{
    static __thread bool has_one;
    static unsigned taken;
    if (!has_one && !plan.dry) keep_to_processor(__atomic_fetch_add(&taken, 1, __ATOMIC_RELAXED));
    has_one = true;
}

/* Waking from a sleep takes longer than most races last, so the threads spin. */
void meet(uint32_t index, uint32_t parties)
{
    if (index >= plan.barrier_count || !parties) give_up("the plan has no barrier %u", index);
    take_own_processor();
    uint32_t round = __atomic_fetch_add(&arrivals[index], 1, __ATOMIC_ACQ_REL) / parties;
    for (unsigned spins = 0;
         !plan.dry && __atomic_load_n(&arrivals[index], __ATOMIC_ACQUIRE) / parties == round; spins++)
        if (spins > SPINS_BEFORE_YIELD) yield_processor();
}

static void run_callback(void *object, struct lane *lane)
{
    if (lane && (lane->repeats || !__atomic_exchange_n(&lane->has_run, true, __ATOMIC_ACQ_REL)))
        run_steps(lane->steps, object);
}

static void on_event(void *event, int32_t status, struct lane *lane)
{
    (void)status;
    run_callback(event, lane);
}

static void on_error(const char *text, const void *details, size_t size, struct lane *lane)
{
    (void)text, (void)details, (void)size;
    run_callback(NULL, lane);
}

static void on_svm_free(void *queue, uint32_t count, void **pointers, struct lane *lane)
{
    (void)count, (void)pointers;
    run_callback(queue, lane);
}

static void native_kernel(void *arguments) { (void)arguments; }

void *callback_address(unsigned kind)
{
    switch (kind) {
    case CALLBACK_EVENT: return (void *)on_event;
    case CALLBACK_ERROR: return (void *)on_error;
    case CALLBACK_SVM_FREE: return (void *)on_svm_free;
    case CALLBACK_NATIVE: return (void *)native_kernel;
    default: return (void *)run_callback;
    }
}

static void run_thread(void *lane)
{
    this_thread(true);
    run_steps(((struct lane *)lane)->steps, NULL);
}

void start_threads(void)
{
    if (threads_started) return;
    threads_started = true;
    load_library();
    for (struct lane *lane = lanes; lane < lanes + lane_count; lane++)
        if (lane->kind == THREAD_LANE &&
            !(lane->thread = start_thread(run_thread, lane, (size_t)lane->stack)))
            give_up("out of memory for a thread");
}

static void run_lanes(enum lane_kind kind)
{
    for (uint32_t i = 0; i < lane_count; i++)
        if (lanes[i].kind == kind) run_steps(lanes[i].steps, NULL);
}

void run_exit_lane(void)
{
    begin_exit();
    run_lanes(EXIT_LANE);
}

_Noreturn void end_run(int status)
{
    flush_streams();
    report_printed();
    quit(status);
}

static uint32_t take_count(struct cursor *cursor)
{
    uint32_t count = take_u32(cursor);
    if (count > (plan.dry ? 1 << 16 : MAX_COUNT)) give_up("the plan is too large");
    return count;
}

/* Returns where it ends. */
static const unsigned char *read_plan(struct cursor cursor)
{
    if (take_u32(&cursor) != PLAN_MAGIC) give_up("this is not a plan for this version of the executor");
    plan.flags = take_u32(&cursor);
    plan.first_reported = (int32_t)take_u32(&cursor);
    plan.watched_error = (int32_t)take_u32(&cursor);
    plan.watched_name = take_string(&cursor);
    plan.slots = map_zeroed((uint64_t)(plan.slot_count = take_count(&cursor)) * sizeof *plan.slots);
    semaphores = make_semaphores(plan.semaphore_count = take_count(&cursor));
    arrivals = map_zeroed((uint64_t)(plan.barrier_count = take_count(&cursor)) * sizeof *arrivals);
    for (uint32_t files = take_u32(&cursor); files; files--) {
        const char *path = take_string(&cursor);
        struct cursor content = take_section(&cursor);
        if (!plan.dry) write_file(path, content.at, (size_t)(content.end - content.at), false);
    }
    uint32_t count = take_count(&cursor);
    lanes = map_zeroed((uint64_t)count * sizeof *lanes);
    for (struct lane *lane = lanes; lane < lanes + count; lane++) {
        lane->kind = take_u8(&cursor);
        lane->repeats = take_u8(&cursor);
        lane->stack = take_u64(&cursor);
        *take_slot(&cursor) = (uintptr_t)lane;
        lane->steps = take_section(&cursor);
    }
    lane_count = count;
    return cursor.at;
}

/* Goes through every step without touching a driver or a file: the entry point for fuzzing. */
void decode_plan(const void *bytes, size_t size)
{
    plan.dry = true;
    read_plan((struct cursor){bytes, (const unsigned char *)bytes + size});
    for (uint32_t i = 0; i < lane_count; i++) run_steps(lanes[i].steps, NULL);
    lane_count = 0;
}

/* Reads the one that begins at the offset, and returns the offset of its end. */
static size_t load_plan(size_t offset)
{
    size_t size = file_size(channel(PLAN));
    const unsigned char *bytes = size > offset ? map_file(channel(PLAN), size, false) : NULL;
    if (!plan.progress) plan.progress = map_file(channel(PROGRESS), sizeof *plan.progress, true);
    if (!bytes || !plan.progress) give_up("cannot map the plan: %s", last_error());
    this_thread(true);
    return (size_t)(read_plan((struct cursor){bytes + offset, bytes + size}) - bytes);
}

/* In the worker itself, whose copies then run other plans. */
void run_primer(void)
{
    load_plan(0);
    run_lanes(MAIN_LANE);
    mine = NULL;
}

/* Takes the first steps of a plan that is yet to come, and waits for it. That begins with the very same
 * steps, so the driver gets the calls that it would get in a new process. */
static void run_after_opening(size_t plan_offset)
{
    struct plan opening = plan;
    struct cursor taken = lanes->steps;
    run_lanes(MAIN_LANE);
    count_platforms(); /* even where another thread is to make the first call */
    wait_for_release();
    load_plan(plan_offset);
    size_t size = (size_t)(taken.end - taken.at);
    if (memcmp(take(&lanes->steps, size), taken.at, size)) give_up("the plan has another opening");
    for (uint32_t i = 0; i < opening.slot_count && i < plan.slot_count; i++)
        if (opening.slots[i]) plan.slots[i] = opening.slots[i];
    plan.progress->is_opening = threads_started = false;
    run_main_steps(lanes->steps);
}

_Noreturn void run_plan(void)
{
    size_t end = load_plan(0);
    if (plan.flags & PERTURB_MEMORY) perturb_memory();
    if (plan.flags & LIST_DEVICES) list_devices();
    if (plan.flags & REPORT_DATA) keep_printed_apart();
    if (plan.progress->is_opening) run_after_opening(end);
    else run_lanes(MAIN_LANE);
    for (uint32_t i = 0; threads_started && i < lane_count; i++)
        if (lanes[i].kind == THREAD_LANE) join_thread(lanes[i].thread);
    if (!(plan.flags & REAL_EXIT)) end_run(0);
    flush_streams();
    report_printed();
    plan.progress->exiting = true;
    exit(0);
}
