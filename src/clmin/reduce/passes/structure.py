"""Fewer threads and fewer objects for the same calls."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from clmin.api.model import Role
from clmin.reduce.contract import Search, Terms
from clmin.trace.model import Call, Thread, Trace
from clmin.trace.races import has_races, racers

_MERGED_KINDS = ("context", "queue")
_SEEN_BY_KERNELS = ("mem", "sampler", "kernel", "program", "svm")
_MOST_PARTNERS = 3


def _on_main_thread(trace: Trace, thread: int) -> Trace:
    return trace.with_calls(call.changed(thread=0) if call.thread == thread else call for call in trace.calls)


def in_turn(trace: Trace) -> Trace:
    return trace.with_calls(
        call.changed(until=call.id) if call.until > call.id else call for call in trace.calls
    )


def remove_threads(search: Search) -> None:
    threads = sorted({call.thread for call in search.best.calls} - {0})
    # On one thread nothing overlaps, so the calls go in turn before any thread is removed.
    if search.attempt(in_turn(search.best)) or not has_races(search.best):
        search.apply_all([partial(_on_main_thread, thread=thread) for thread in threads])
        return
    racing = {call.thread for call in racers(search.best)}
    search.apply_all([partial(_on_main_thread, thread=thread) for thread in threads if thread not in racing])
    if 0 not in racing:
        search.attempt(_on_main_thread(search.best, min(racing)))


def use_default_stacks(search: Search) -> None:
    for number in sorted({call.thread for call in search.best.calls if not call.callback} - {0}):
        best = search.best
        if (thread := best.threads.get(number)) and thread.stack:
            search.attempt(replace(best, threads={**best.threads, number: Thread()}), Terms.ANY_SIZE)


def _merged(trace: Trace, gone: Call, kept: Call) -> Trace:
    """Users of one object use the other. Its own reference counting goes with it."""
    counting = (Role.RETAIN, Role.RELEASE)
    calls = (
        c
        for c in trace.calls
        if c is not gone and not (c.function.role in counting and gone.returned in c.uses)
    )
    renamed = {gone.returned: kept.returned}
    return trace.with_calls(
        c.renamed(lambda n: renamed.get(n, n)) if gone.returned in c.uses else c for c in calls
    )


def merge_objects(search: Search) -> None:
    """Several contexts, queues or buffers become one."""
    kinds = _MERGED_KINDS + (() if search.has_unchecked_kernels() else _SEEN_BY_KERNELS)

    def candidates(best: Trace) -> Iterator[Trace]:
        made = [
            call for call in best.calls if call.function.creates in kinds and call.defines == (call.returned,)
        ]
        for index, gone in reversed(list(enumerate(made))):
            alike = (call for call in made[:index] if call.function.creates == gone.function.creates)
            partners = [call for call in alike if call.returned != gone.returned]
            yield from (_merged(best, gone, kept) for kept in partners[:_MOST_PARTNERS])

    while search.first(candidates(search.best)) is not None:
        pass
