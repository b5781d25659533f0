"""The ways of replaying a recording that are tried, from the plainest to the most contrived."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec.structs import replace as replace_fields

from clmin.api import host
from clmin.check.checker import check_trace
from clmin.check.gaps import without_gaps
from clmin.reduce.guard import Guard, waiting_for_commands
from clmin.reduce.passes.loops import looped_slices
from clmin.reduce.rounds import recurring_leaks, rounds_of
from clmin.reproduce.no_failure import memory_limits
from clmin.run.experiment import again_and_again
from clmin.run.time_limits import PATIENT_SECONDS
from clmin.trace.ending import crash_of
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Call, Thread, Trace, new_call


class Recorded:
    """A recording, with what the attempts make of it. `kind` is the only one that counts, if one is given."""

    def __init__(self, trace: Trace, kind: FailureKind | None) -> None:
        self.trace, self.kind, self.crash = trace, kind, None if kind else crash_of(trace)
        self.stuck = [call for call in trace.calls if call.in_flight]
        self.in_flight = [call.id for call in self.stuck]
        if self.crash and self.crash.kind is FailureKind.HANG and self.stuck:
            self.crash = replace_fields(self.crash, call=_first_to_hang(trace, self.stuck).function.name)
        waits = self.crash.is_deferred if self.crash else kind is FailureKind.CUSTOM
        self.guard = Guard(trace, waits, fills=kind is FailureKind.MISMATCH)

    @cached_property
    def whole(self) -> Trace:
        return waiting_for_commands(without_gaps(self.trace), self.guard)

    @cached_property
    def plain(self) -> list[Trace]:
        """An excerpt is no more than a guess, and must be as valid as any other."""
        return list(filter(None, [self.admitted(self.whole) if self.trace.unread else self.whole]))

    def admitted(self, candidate: Trace) -> Trace | None:
        return self.guard.admit(without_gaps(candidate), self.trace)


def _first_to_hang(trace: Trace, stuck: list[Call]) -> Call:
    """Returns the earliest call in flight, passing over those that only wait for another thread to go on."""
    has_gates = len(stuck) > 1 and any(call.function.creates == "event" for call in trace.calls)
    waiting = {f.call_id for f in check_trace(trace) if f.rule == "never-completes"} if has_gates else set()
    return min(stuck, key=lambda call: call.id in waiting)


@dataclass(frozen=True)
class Attempt:
    """A way of trying. It does not apply where it has no traces."""

    name: str  # for the user, unless it is empty
    traces: Callable[[Recorded], Iterable[Trace]]
    fresh: bool = True
    cold: bool = False
    seconds: float = 0
    is_flaky: bool = False  # a failure that it finds comes by chance
    is_new: bool = False  # its calls have other ids than the recording's
    exposes: Callable[[Failure], object] | None = None  # what it brings out in place of the crash


def is_guard_page_fault(failure: Failure) -> bool:
    return (failure.code, failure.address) == ("SEGV_ACCERR", "other")


def _in_loops(r: Recorded) -> Iterator[Trace]:
    if r.crash and r.crash.kind is FailureKind.SIGNAL and (r.crash.call or r.crash.thread == "driver"):
        loops = looped_slices(r.trace, r.crash, r.in_flight, r.guard.new_id)
        yield from filter(None, map(r.admitted, loops))


def _leaking(r: Recorded) -> Iterator[Trace]:
    """A replay takes less memory than the application did, and so needs more rounds to reach its limit."""
    if r.crash and (limits := memory_limits(r.trace)) and recurring_leaks(r.trace):
        for loop in (found.trace for found in rounds_of(without_gaps(r.trace)) if not found.leaker):
            first = [call.changed(id=-2 - i) for i, call in enumerate(limits)][::-1]
            yield loop.with_calls([*first, *loop.calls]).with_loop_times(lambda _: r.trace.call_count)


def _with_pauses(r: Recorded) -> Iterator[Trace]:
    if any(call.pause for call in r.whole.calls):
        yield r.whole.with_switch("recorded_pauses")


def _torn_down_early(r: Recorded) -> Iterator[Trace]:
    other = {host.EXIT: host.TEARDOWN, host.TEARDOWN: host.EXIT}
    if r.crash and r.crash.at_exit:
        yield r.whole.with_changes(
            {c.id: new_call(c.id, other[c.function]) for c in r.whole.calls_to(*other)}
        )


def _with_smaller_stacks(r: Recorded) -> Iterator[Trace]:
    """A runtime's own frames and guard zones take part of the stack."""
    if r.crash and r.crash.address == "stack" and r.whole.threads:
        yield replace(r.whole, threads={n: Thread(t.stack * 3 // 4) for n, t in r.whole.threads.items()})


def _exposing(switch: str) -> Callable[[Recorded], Iterable[Trace]]:
    return lambda r: (
        []
        if r.kind or (r.crash and r.crash.kind is not FailureKind.SIGNAL)
        else [r.whole.with_switch(switch)]
    )


REPEATED = Attempt("more run", lambda r: again_and_again(r.whole), is_flaky=True)
ATTEMPTS = (
    Attempt("its leaks in a loop", _leaking, is_new=True),
    Attempt("", lambda r: r.plain, fresh=False),
    Attempt("", lambda r: r.plain),
    # If the failure comes by chance, a few calls in a loop bring it out sooner than the whole trace.
    Attempt("the last calls in a loop", _in_loops, seconds=PATIENT_SECONDS, is_flaky=True),
)
# These change the circumstances, which is worth it only if the application may have failed.
FURTHER_ATTEMPTS = (
    Attempt("cold caches", lambda r: [r.whole], cold=True),
    Attempt("the recorded timing", _with_pauses),
    Attempt("exit handlers in another order", _torn_down_early),
    Attempt("smaller stacks", _with_smaller_stacks),
    Attempt("guard pages", _exposing("guard_pages"), exposes=is_guard_page_fault),
    Attempt("malloc checks", _exposing("malloc_checks"), exposes=lambda failure: failure.heap_corruption),
)
