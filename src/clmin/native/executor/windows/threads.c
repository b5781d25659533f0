/* Threads, their stacks and time. */
#include "win32.h"

#include <limits.h>
#include <process.h>

struct thread {
    HANDLE handle;
    void (*function)(void *), *argument;
};
/* All zeros is its first state, so making many costs nothing. */
struct semaphore {
    SRWLOCK lock;
    CONDITION_VARIABLE was_raised;
    size_t count;
};

static unsigned WINAPI run_thread(void *data)
{
    struct thread *thread = data;
    thread->function(thread->argument);
    return 0;
}

struct thread *start_thread(void (*function)(void *), void *argument, size_t stack)
{
    struct thread *thread = map_zeroed(sizeof *thread);
    *thread = (struct thread){.function = function, .argument = argument};
    thread->handle = (HANDLE)_beginthreadex(NULL, stack < UINT_MAX ? (unsigned)stack : 0, run_thread, thread,
                                            STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle ? thread : NULL;
}

void join_thread(struct thread *thread) { WaitForSingleObject(thread->handle, INFINITE); }

int32_t thread_id(void) { return (int32_t)GetCurrentThreadId(); }

struct semaphore *make_semaphores(size_t count)
{
    return map_zeroed((uint64_t)count * sizeof(struct semaphore));
}

void raise_semaphore(struct semaphore *all, size_t index)
{
    AcquireSRWLockExclusive(&all[index].lock);
    all[index].count++;
    ReleaseSRWLockExclusive(&all[index].lock);
    WakeConditionVariable(&all[index].was_raised);
}

void lower_semaphore(struct semaphore *all, size_t index, int most_seconds)
{
    struct semaphore *semaphore = &all[index];
    DWORD limit = most_seconds ? 1000 * (DWORD)most_seconds : INFINITE;
    AcquireSRWLockExclusive(&semaphore->lock);
    while (!semaphore->count &&
           SleepConditionVariableSRW(&semaphore->was_raised, &semaphore->lock, limit, 0)) {}
    semaphore->count -= semaphore->count > 0;
    ReleaseSRWLockExclusive(&semaphore->lock);
}

void keep_to_processor(unsigned turn)
{
    DWORD_PTR allowed = 0, all;
    if (!GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) || !allowed) return;
    for (turn %= (unsigned)__builtin_popcountll(allowed); turn; turn--) allowed &= allowed - 1;
    SetThreadAffinityMask(GetCurrentThread(), allowed & -allowed);
}

void yield_processor(void) { SwitchToThread(); }

void sleep_for(uint32_t milliseconds) { Sleep(milliseconds); }

int64_t microseconds_now(void)
{
    LARGE_INTEGER ticks, each_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&each_second);
    return (int64_t)((double)ticks.QuadPart * 1e6 / (double)each_second.QuadPart);
}
