/* A plan's lanes (threads, callbacks and the exit handler) and what keeps them in order. */
#include "executor.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum { PLAN_MAGIC = 0x314c5043, CALLBACK_WAIT_SECONDS = 5, SPINS_BEFORE_YIELD = 20000, MAX_COUNT = 1 << 27 };
enum { PERTURBING_BYTE = 0x4b };
enum lane_kind { MAIN_LANE, THREAD_LANE, CALLBACK_LANE, EXIT_LANE };

struct plan plan;
static struct lane {
    enum lane_kind kind;
    bool repeats, has_run;
    uint64_t stack;
    struct cursor steps;
    pthread_t thread;
} *lanes;
static uint32_t lane_count, *arrivals;
static sem_t *semaphores;
static bool threads_started;

static __thread struct thread_progress *mine;

struct thread_progress *this_thread(bool is_caller)
{
    static __thread struct thread_progress overflow;
    if (mine) return mine;
    uint32_t index = __atomic_fetch_add(&plan.progress->thread_count, 1, __ATOMIC_RELAXED);
    mine = index < MAX_PROGRESS_THREADS ? &plan.progress->threads[index] : &overflow;
    *mine = (struct thread_progress){(int32_t)syscall(SYS_gettid), NO_CALL, is_caller};
    return mine;
}

void post_semaphore(uint32_t index)
{
    if (index >= plan.semaphore_count) give_up("the plan has no semaphore %u", index);
    if (!plan.dry) sem_post(&semaphores[index]);
}

void wait_semaphore(uint32_t index, bool bounded)
{
    if (index >= plan.semaphore_count) give_up("the plan has no semaphore %u", index);
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += CALLBACK_WAIT_SECONDS;
    while (!plan.dry &&
           (bounded ? sem_timedwait(&semaphores[index], &limit) : sem_wait(&semaphores[index])) &&
           errno == EINTR) {}
}

/* The scheduler likes to keep threads that wake each other on one processor, where they cannot race. */
static void take_own_processor(void)
{
    static __thread bool has_one;
    static unsigned taken;
    cpu_set_t allowed, mine;
    if (has_one || plan.dry || sched_getaffinity(getppid(), sizeof allowed, &allowed)) return;
    has_one = true;
    int skipped = (int)(__atomic_fetch_add(&taken, 1, __ATOMIC_RELAXED) % (unsigned)CPU_COUNT(&allowed)),
        processor = 0;
    while (!CPU_ISSET(processor, &allowed) || skipped--) processor++;
    CPU_ZERO(&mine);
    CPU_SET(processor, &mine);
    sched_setaffinity(0, sizeof mine, &mine);
}

/* Waking from a sleep takes longer than most races last, so the threads spin. */
void meet(uint32_t index, uint32_t parties)
{
    if (index >= plan.barrier_count || !parties) give_up("the plan has no barrier %u", index);
    take_own_processor();
    uint32_t round = __atomic_fetch_add(&arrivals[index], 1, __ATOMIC_ACQ_REL) / parties;
    for (unsigned spins = 0;
         !plan.dry && __atomic_load_n(&arrivals[index], __ATOMIC_ACQUIRE) / parties == round; spins++)
        if (spins > SPINS_BEFORE_YIELD) sched_yield();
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

static void *run_thread(void *lane)
{
    this_thread(true);
    run_steps(((struct lane *)lane)->steps, NULL);
    return NULL;
}

void start_threads(void)
{
    if (plan.dry || threads_started) return;
    threads_started = true;
    load_library();
    for (struct lane *lane = lanes; lane < lanes + lane_count; lane++) {
        if (lane->kind != THREAD_LANE) continue;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        size_t least = (size_t)PTHREAD_STACK_MIN;
        if (lane->stack)
            pthread_attr_setstacksize(&attributes, lane->stack < least ? least : (size_t)lane->stack);
        if (pthread_create(&lane->thread, &attributes, run_thread, lane))
            give_up("out of memory for a thread");
        pthread_attr_destroy(&attributes);
    }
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
    fflush(NULL);
    report_printed();
    _exit(status);
}

static uint32_t take_count(struct cursor *cursor)
{
    uint32_t count = take_u32(cursor);
    if (count > (plan.dry ? 1 << 16 : MAX_COUNT)) give_up("the plan is too large");
    return count;
}

static void read_plan(struct cursor cursor)
{
    if (take_u32(&cursor) != PLAN_MAGIC) give_up("this is not a plan for this version of the executor");
    plan.flags = take_u32(&cursor);
    plan.first_reported = (int32_t)take_u32(&cursor);
    plan.watched_error = (int32_t)take_u32(&cursor);
    plan.watched_name = take_string(&cursor);
    plan.slots = map_zeroed((uint64_t)(plan.slot_count = take_count(&cursor)) * sizeof *plan.slots);
    semaphores = map_zeroed((uint64_t)(plan.semaphore_count = take_count(&cursor)) * sizeof *semaphores);
    for (uint32_t i = 0; i < plan.semaphore_count; i++) sem_init(&semaphores[i], 0, 0);
    arrivals = map_zeroed((uint64_t)(plan.barrier_count = take_count(&cursor)) * sizeof *arrivals);
    for (uint32_t files = take_u32(&cursor); files; files--) {
        const char *path = take_string(&cursor);
        struct cursor content = take_section(&cursor);
        if (!plan.dry) write_file(path, content.at, (size_t)(content.end - content.at), 0600);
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
}

/* Goes through every step without touching a driver or a file: the entry point for fuzzing. */
void decode_plan(const void *bytes, size_t size)
{
    plan.dry = true;
    read_plan((struct cursor){bytes, (const unsigned char *)bytes + size});
    for (uint32_t i = 0; i < lane_count; i++) run_steps(lanes[i].steps, NULL);
    lane_count = 0;
}

static void load_plan(void)
{
    off_t size = lseek(PLAN_FD, 0, SEEK_END);
    const unsigned char *bytes =
        size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, PLAN_FD, 0) : MAP_FAILED;
    plan.progress = mmap(NULL, sizeof *plan.progress, PROT_READ | PROT_WRITE, MAP_SHARED, PROGRESS_FD, 0);
    if (bytes == MAP_FAILED || plan.progress == MAP_FAILED)
        give_up("cannot map the plan: %s", strerror(errno));
    this_thread(true);
    read_plan((struct cursor){bytes, bytes + size});
}

/* In the worker itself, whose copies then run other plans. */
void run_primer(void)
{
    load_plan();
    run_lanes(MAIN_LANE);
    mine = NULL;
}

_Noreturn void run_plan(void)
{
    revive_threads();
    load_plan();
#ifdef M_PERTURB
    if (plan.flags & PERTURB_MEMORY) mallopt(M_PERTURB, PERTURBING_BYTE);
#endif
    if (plan.flags & LIST_DEVICES) list_devices();
    if (plan.flags & REPORT_DATA) keep_printed_apart();
    run_lanes(MAIN_LANE);
    for (uint32_t i = 0; threads_started && i < lane_count; i++)
        if (lanes[i].kind == THREAD_LANE) pthread_join(lanes[i].thread, NULL);
    if (!(plan.flags & REAL_EXIT)) end_run(0);
    fflush(stdout);
    report_printed();
    plan.progress->exiting = true;
    exit(0);
}
