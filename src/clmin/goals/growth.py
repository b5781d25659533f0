"""The goal that memory grows with each round of a loop, and the search for such a loop."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from msgspec.structs import replace as replace_fields

from clmin.api import host
from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.check.gaps import without_gaps
from clmin.check.leaks import count_unreleased, never_released
from clmin.compare.witnesses import Witness
from clmin.errors import DidNotFail
from clmin.failure.classify import Observation
from clmin.pending import Pending
from clmin.reduce.guard import zero_filled
from clmin.reduce.rounds import LoopedRound, rounds_of
from clmin.run.runner import Conclusion, Conditions, Goal, Runner, judged
from clmin.text import counted
from clmin.trace.ending import ended_in
from clmin.trace.failure import PASS, Failure, FailureKind
from clmin.trace.model import Call, Loop, Trace, new_call

_MOST_ROUNDS = 1 << 20
# Growth that lasts for the longer time is taken to be no cache that is filling.
_QUICK_MILLISECONDS, _SURE_MILLISECONDS = 100, 1500
_GROWTH = re.compile(r"^round \d+: (-?\d+) bytes more in each round$", re.MULTILINE)


def _body(trace: Trace) -> list[Call]:
    return [call for call in trace.calls if call.loop]


def measured(trace: Trace, milliseconds: int) -> Trace:
    """Returns the trace with a loop that goes on for that long, and fails if memory is then still growing."""
    if not (body := _body(trace)):
        return trace
    loop = Loop(body[-1].loop.name if body[-1].loop else "", _MOST_ROUNDS)
    check = new_call(body[-1].id, host.EXPECT_STEADY, milliseconds=milliseconds)
    endless = trace.with_calls(c.changed(loop=loop) if c.loop is body[-1].loop else c for c in trace.calls)
    last = next(call for call in endless.calls if call.id == body[-1].id)
    return endless.with_replacements({last.id: [last, check]})


def _in_words(seen: Observation) -> str | None:
    slopes = _GROWTH.findall(seen.outcome.output)
    return f"Memory grows by {int(slopes[-1]):,} bytes in each round." if slopes else None


class Grows(Goal):
    """With `leaker`, the id of a call, only a loop that leaks what that call makes counts."""

    kind = FailureKind.LEAK

    def __init__(self, leaker: int | None = None, milliseconds: int = _SURE_MILLISECONDS) -> None:
        super().__init__()
        self._leaker, self._milliseconds = leaker, milliseconds
        self.runs_elsewhere = leaker is None  # what is never released stays on any driver

    def test(self, runner: Runner, trace: Trace, conditions: Conditions) -> Pending[Observation]:
        body = _body(trace)
        leaker = next((call for call in never_released(body).values() if call.id == self._leaker), None)
        if not body or (self._leaker is not None and not leaker):
            return Pending(lambda: Observation(PASS))

        def placed(seen: Observation) -> Observation:
            if not _grows(seen) or not leaker:
                return seen
            failure = replace_fields(seen.failure, call=leaker.function.name)
            return replace(seen, failure=failure, call_ids=(leaker.id,))

        plain = trace.without_expectations()
        return runner.replay(measured(plain, self._milliseconds), conditions).then(placed)

    def test_on(
        self, runner: Runner, witness: Witness, trace: Trace, conditions: Conditions
    ) -> Pending[Observation]:
        return witness.replay(runner, measured(trace, self._milliseconds), conditions)

    def conclude(self, runner: Runner, trace: Trace, conditions: Conditions, new_id: int) -> Conclusion:
        final = measured(trace, _SURE_MILLISECONDS if self._leaker is None else self._milliseconds)
        return Conclusion(final, matched=_in_words(runner.replay(final, conditions).result()))


def _candidates(trace: Trace) -> Iterator[LoopedRound]:
    """Yields the loops that break no rule which the recording keeps."""
    if ended_in(trace, FailureKind.LEAK) and _body(trace):
        yield LoopedRound(trace, next(iter(never_released(_body(trace)).values()), None))
        return
    recorded = cache(lambda: _faults(trace))
    for loop, leaker in rounds_of(without_gaps(trace)):
        loop = zero_filled(loop, {f.object for f in check_trace(loop) if f.rule == "uninitialised"})
        if not (faults := _faults(loop)) or faults <= recorded():
            yield LoopedRound(replace(loop, ending=Failure(FailureKind.LEAK)), leaker)


def _faults(trace: Trace) -> set[tuple[str, str]]:
    return {(f.rule, f.object) for f in check_trace(trace) if f.severity is not Severity.CAUTION}


def _run(goal: Grows, runner: Runner, loop: Trace, conditions: Conditions) -> Observation:
    run = goal.test(runner, loop, conditions)
    return judged(run, _grows, "replayed", calls=loop.call_count).result()[0]


def _grows(seen: Observation) -> bool:
    return seen.failure.kind is FailureKind.LEAK


def find_growth(trace: Trace, runner: Runner, conditions: Conditions) -> tuple[Trace, Grows]:
    """Returns a loop that grows, and the goal that pursues it. Raises DidNotFail with what was tried."""
    tried = []
    for loop, chosen in _candidates(trace):
        leakers = never_released(_body(loop)).values()
        leaker = next((call.id for call in leakers if not chosen or call.defines == chosen.defines), None)
        quick, sure = Grows(leaker, _QUICK_MILLISECONDS), Grows(leaker)
        # What is never released is no cache, so only the driver's growth must last.
        seen = _run(sure if leaker is None else quick, runner, loop, conditions)
        if _grows(seen):
            is_quick = leaker is not None or _grows(_run(quick, runner, loop, conditions))
            return loop, quick if is_quick else sure
        calls = counted(sum(call.is_opencl for call in _body(loop)), "call")
        tried.append(f"A loop of {calls} {'did not grow' if seen.passed else f'ended with: {seen}'}.")
    raise DidNotFail("\n".join(dict.fromkeys(_explanation(trace, tried))))


def _explanation(trace: Trace, tried: list[str]) -> Iterator[str]:
    if not tried:
        yield "nothing in the trace repeats in a way that a loop can stand for. Record more rounds of it."
        return
    yield from ("memory does not keep growing when the repeating part is replayed.", *tried)
    if left := sum(group.count for group in count_unreleased(trace)):
        yield f"The application leaves {counted(left, 'object')} unreleased; `clmin check` lists them."
    yield (
        "A loop releases at once what the application releases late, waits for its commands in each round, "
        "and has none of the application's own memory. Growth from those causes does not show."
    )
