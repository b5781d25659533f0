"""Core functions in place of an extension's, since any driver can run those."""

from collections.abc import Iterable

from clmin.api.model import Effect
from clmin.reduce.contract import Search, Terms
from clmin.trace.model import Trace
from clmin.trace.plain_enqueues import with_plain_enqueues
from clmin.trace.plain_memory import has_extension_memory, with_buffers, with_svm
from clmin.trace.values import Ref

_MOST_GROWTH = 2  # a command buffer that is enqueued again and again is shorter as it is


def _adopt_first(search: Search, translations: Iterable[Trace | None]) -> None:
    most = _MOST_GROWTH * len(search.best.calls)
    candidates = [trace for trace in translations if trace and 0 < len(trace.calls) <= most]
    # The calls that a translation adds may take ids beyond the last.
    while search.new_id() < max((trace.calls[-1].id for trace in candidates), default=0):
        pass
    search.first(candidates, Terms.ANY_SIZE, chance=0.5)


def _without_sync_points(trace: Trace) -> Trace:
    """While a command waits for another, that one cannot be deleted alone."""
    unordered = {
        call.id: call.with_args(
            num_sync_points_in_wait_list=0, sync_point_wait_list=None, sync_point=None
        ).changed(outs=())
        for call in trace.calls_that(Effect.RECORDS)
        if call["sync_point"] or call["sync_point_wait_list"]
    }
    return trace.with_changes(unordered)


def prefer_plain_enqueues(search: Search) -> None:
    """Runs before deletion too, which could otherwise lead to another bug, in the command buffers."""
    if search.best.calls_that(Effect.RECORDS):
        search.attempt(_without_sync_points(search.best))
        _adopt_first(search, [with_plain_enqueues(search.best)])


def prefer_plain_memory(search: Search) -> None:
    if has_extension_memory(search.best):
        # A kernel may reach back from an interior pointer, and Oclgrind allows that from a sub-buffer too.
        pointers = (call["arg_value"] for call in search.best.calls_that(Effect.SETS_ARGUMENT))
        has_interior = any(isinstance(pointer, Ref) and pointer.offset for pointer in pointers)
        translations = (None if has_interior else with_buffers(search.best), with_svm(search.best))
        _adopt_first(search, (trace for trace in translations if trace and not has_extension_memory(trace)))
