"""The statements and helpers that differ between systems. A repro holds only those of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from clmin.plan.steps import CALLBACK_WAIT_SECONDS


@dataclass(frozen=True)
class Dialect:
    """The defaults are Linux's. Texts with braces are for `str.format`; an empty one means there is none."""

    helpers: Mapping[str, str] = field(default_factory=dict)  # in place of the usual ones of those names
    prologue: Sequence[str] = ()  # of main
    has_weak_symbols: bool = True
    has_regular_expressions: bool = True
    putenv: str = "putenv"
    ignore_signal: str = "signal({name}, SIG_IGN);"
    set_limit: str = "set_limit(RLIMIT_{name}, {value});"
    set_stack_limit: str = "set_stack_limit({value});"
    set_traps: str = "fedisableexcept(FE_ALL_EXCEPT), feenableexcept({traps});"
    trap_names: Mapping[str, str] = field(default_factory=dict)  # where they are not those of fenv.h
    sleep: str = "nanosleep(&(struct timespec){{.tv_sec = {seconds}, .tv_nsec = {nanoseconds}}}, NULL);"
    thread_type: str = "pthread_t"
    thread_head: str = "static void *{name}(void *unused)"
    thread_end: str = "return unused;"
    join: str = "pthread_join({thread}, NULL);"
    counter_type: str = "atomic_ulong"
    once: Sequence[str] = (
        "static atomic_flag called = ATOMIC_FLAG_INIT;",
        "if (atomic_flag_test_and_set(&called)) return;",
    )
    semaphore_type: str = "sem_t"
    make_semaphore: str = "sem_init(&{semaphore}, 0, 0);"
    post: str = "sem_post(&{semaphore});"
    wait: str = "wait_for(&{semaphore});"
    wait_briefly: str = "wait_briefly_for(&{semaphore});"


LINUX = Dialect()


def _peak_memory(scale: str) -> str:
    return f"""
/* The most that was ever resident, which is all that the system tells simply. */
static long long memory_in_use(void)
{{
    struct rusage usage;
    require(getrusage(RUSAGE_SELF, &usage) == 0, "getrusage");
    return usage.ru_maxrss{scale};
}}"""


FREEBSD = Dialect(helpers={"memory_in_use": _peak_memory(" * 1024LL")})

MACOS = Dialect(
    helpers={
        "memory_in_use": _peak_memory(""),
        "set_traps": """
static void set_traps(unsigned traps)
{
    fenv_t state;
    fegetenv(&state);
#ifdef __x86_64__
    state.__mxcsr = (state.__mxcsr | FE_ALL_EXCEPT << 7) & ~(traps << 7);
#else
    state.__fpcr = (state.__fpcr & ~(FE_ALL_EXCEPT << 8)) | traps << 8;
#endif
    fesetenv(&state);
}""",
        "meet": """
/* Spins until all have arrived, so that their next calls start together. */
static void meet(atomic_ulong *arrived, unsigned long threads)
{
    unsigned long all = (atomic_fetch_add(arrived, 1) / threads + 1) * threads;
    for (unsigned long spins = 0; atomic_load(arrived) < all; spins++)
        if (spins > 20000) sched_yield();
}""",
    },
    set_traps="set_traps({traps});",
    semaphore_type="dispatch_semaphore_t",
    make_semaphore="{semaphore} = dispatch_semaphore_create(0);",
    post="dispatch_semaphore_signal({semaphore});",
    wait="dispatch_semaphore_wait({semaphore}, DISPATCH_TIME_FOREVER);",
    wait_briefly="dispatch_semaphore_wait({semaphore}, "
    f"dispatch_time(DISPATCH_TIME_NOW, {CALLBACK_WAIT_SECONDS} * NSEC_PER_SEC));",
)
