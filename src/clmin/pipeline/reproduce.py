"""The first stage: gets a trace to fail in a replay as the application did, trying harder and harder."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

from msgspec.structs import replace as replace_fields

from clmin import timeouts
from clmin.api import host
from clmin.api.model import Effect, Role
from clmin.api.table import has_effect
from clmin.check.checker import check_trace
from clmin.check.gaps import has_made_up_values, without_gaps
from clmin.errors import DidNotFail, MachineLacks, OutOfTime
from clmin.failure.classify import Observation, Trouble
from clmin.failure.rate import Rate
from clmin.failure.target import Target
from clmin.hosts.farm import leave_out
from clmin.logs import log
from clmin.pending import Pending
from clmin.pipeline.no_failure import explanation, memory_limits
from clmin.reduce.guard import Guard, waiting_for_commands
from clmin.reduce.passes.loops import looped_slices
from clmin.reduce.passes.scrub import boldest_edit
from clmin.reduce.passes.slices import SURROUNDINGS, slices
from clmin.reduce.rounds import recurring_leaks, rounds_of
from clmin.replay.outcome import Stop
from clmin.run.baseline import Baseline
from clmin.run.budget import Budget
from clmin.run.experiment import again_and_again
from clmin.run.runner import Conditions, Runner, judged
from clmin.run.time_limits import stall_seconds
from clmin.text import counted
from clmin.trace.dependencies import without
from clmin.trace.ending import crash_of
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Call, Thread, Trace, new_call
from clmin.trace.races import has_races, racers

_FIRST_SLICES = 3
_SPIN_SECONDS = 5.0  # the application is known to hang, and the repro must spin for longer
_RUNS_WITH_CHECKS = 4
_LOOP_SECONDS, _BUILD_AHEAD_SECONDS = 30.0, 5.0
# On each further host a flaky failure gets many chances, and a slow one at least a few.
_LEAST_ROUNDS, _MOST_ROUNDS, _ROUNDS_SECONDS = 10, 60, 10.0
_PASSES_THERE = "the original does not fail there"
OtherFailure = Callable[[Trace, Failure], None]


@dataclass(frozen=True)
class Attempt:
    """A way of trying. It does not apply where it has no traces."""

    name: str  # for the user, unless it is empty
    traces: Callable[["Reproducer"], Iterable[Trace]]
    fresh: bool = True
    cold: bool = False
    seconds: float = 0
    is_flaky: bool = False  # a failure that it finds comes by chance
    is_new: bool = False  # its calls have other ids than the recording's
    exposes: Callable[[Failure], object] | None = None  # what it brings out in place of the crash


def _is_guard_page_fault(failure: Failure) -> bool:
    return (failure.code, failure.address) == ("SEGV_ACCERR", "other")


def _in_loops(r: "Reproducer") -> Iterator[Trace]:
    if r.crash and r.crash.kind is FailureKind.SIGNAL and (r.crash.call or r.crash.thread == "driver"):
        loops = looped_slices(r.trace, r.crash, r.in_flight, r.guard.new_id)
        yield from filter(None, map(r.admitted, loops))


def _leaking(r: "Reproducer") -> Iterator[Trace]:
    """A replay takes less memory than the application did, and so needs more rounds to reach its limit."""
    if r.crash and (limits := memory_limits(r.trace)) and recurring_leaks(r.trace):
        for loop in (found.trace for found in rounds_of(without_gaps(r.trace)) if not found.leaker):
            first = [call.changed(id=-2 - i) for i, call in enumerate(limits)][::-1]
            yield loop.with_calls([*first, *loop.calls]).with_loop_times(lambda _: r.trace.call_count)


def _with_pauses(r: "Reproducer") -> Iterator[Trace]:
    if any(call.pause for call in r.whole.calls):
        yield r.whole.with_switch("recorded_pauses")


def _torn_down_early(r: "Reproducer") -> Iterator[Trace]:
    other = {host.EXIT: host.TEARDOWN, host.TEARDOWN: host.EXIT}
    if r.crash and r.crash.at_exit:
        yield r.whole.with_changes(
            {c.id: new_call(c.id, other[c.function]) for c in r.whole.calls_to(*other)}
        )


def _with_smaller_stacks(r: "Reproducer") -> Iterator[Trace]:
    """A runtime's own frames and guard zones take part of the stack."""
    if r.crash and r.crash.address == "stack" and r.whole.threads:
        yield replace(r.whole, threads={n: Thread(t.stack * 3 // 4) for n, t in r.whole.threads.items()})


def _exposing(switch: str) -> Callable[["Reproducer"], Iterable[Trace]]:
    return lambda r: (
        []
        if r.kind or (r.crash and r.crash.kind is not FailureKind.SIGNAL)
        else [r.whole.with_switch(switch)]
    )


_REPEATED = Attempt("more run", lambda r: again_and_again(r.whole), is_flaky=True)
ATTEMPTS = (
    Attempt("its leaks in a loop", _leaking, is_new=True),
    Attempt("", lambda r: r.plain, fresh=False),
    Attempt("", lambda r: r.plain),
    # If the failure comes by chance, a few calls in a loop bring it out sooner than the whole trace.
    Attempt("the last calls in a loop", _in_loops, seconds=_LOOP_SECONDS, is_flaky=True),
)
# These change the circumstances, which is worth it only if the application may have failed.
FURTHER_ATTEMPTS = (
    Attempt("cold caches", lambda r: [r.whole], cold=True),
    Attempt("the recorded timing", _with_pauses),
    Attempt("exit handlers in another order", _torn_down_early),
    Attempt("smaller stacks", _with_smaller_stacks),
    Attempt("guard pages", _exposing("guard_pages"), exposes=_is_guard_page_fault),
    Attempt("malloc checks", _exposing("malloc_checks"), exposes=lambda failure: failure.heap_corruption),
)


def reproduce(
    trace: Trace, runner: Runner, timeout: float | None, met: OtherFailure, budget: Budget | None = None
) -> tuple[Baseline, Runner]:
    """Finds the failure on one host. Returns it with a runner for the hosts that show it too."""
    hosts = list(runner.workers.hosts)
    while True:
        try:
            baseline = Reproducer(trace, runner.using(runner.workers.on(hosts[0])), timeout, met).find(
                budget or Budget()
            )
            break
        except (DidNotFail, MachineLacks) as error:
            if len(hosts) == 1:
                raise
            leave_out(hosts.pop(0), _PASSES_THERE if isinstance(error, DidNotFail) else error)
    doubtful = {name: runner.using(runner.workers.on(name)) for name in hosts[1:]}
    deadline = time.monotonic() + _ROUNDS_SECONDS
    for rounds in range(_MOST_ROUNDS):
        if rounds >= _LEAST_ROUNDS and time.monotonic() > deadline:
            break
        for name, run in {
            n: there.test(baseline.trace, baseline.conditions) for n, there in doubtful.items()
        }.items():
            try:
                if baseline.target.matches(run.result().failure):
                    del doubtful[name]
            except MachineLacks as error:
                leave_out(name, error)
                del doubtful[name]
                hosts.remove(name)
    for name in doubtful:
        leave_out(name, _PASSES_THERE)
    return baseline, runner.using(runner.workers.on(*(name for name in hosts if name not in doubtful)))


class Reproducer:
    def __init__(self, trace: Trace, runner: Runner, timeout: float | None, met: OtherFailure) -> None:
        self._runner, self._met, self.kind = runner, met, runner.goal.kind
        self.trace, self.crash = trace, None if self.kind else crash_of(trace)
        self._stuck = [call for call in trace.calls if call.in_flight]
        self.in_flight = [call.id for call in self._stuck]
        if self.crash and self.crash.kind is FailureKind.HANG and self._stuck:
            self.crash = replace_fields(self.crash, call=_first_to_hang(trace, self._stuck).function.name)
        waits = self.crash.is_deferred if self.crash else self.kind is FailureKind.CUSTOM
        self.guard = Guard(trace, waits, fills=self.kind is FailureKind.MISMATCH)
        self._conditions = Conditions(stall_seconds=stall_seconds(trace, timeout))
        if self.crash and self.crash.kind is FailureKind.HANG and not timeout:
            for_builds = 0 if has_effect(self.crash.call, Effect.COMPILES) else timeouts.WORK
            self._conditions = replace(self._conditions, spin_seconds=_SPIN_SECONDS, build_seconds=for_builds)
        self._tried: Counter[Attempt] = Counter()
        self._instead: dict[str, None] = {}
        self._slice_replays, self._refused = 0, list[Trace]()

    @cached_property
    def whole(self) -> Trace:
        return waiting_for_commands(without_gaps(self.trace), self.guard)

    @cached_property
    def plain(self) -> list[Trace]:
        """An excerpt is no more than a guess, and must be as valid as any other."""
        return list(filter(None, [self.admitted(self.whole) if self.trace.unread else self.whole]))

    def admitted(self, candidate: Trace) -> Trace | None:
        return self.guard.admit(without_gaps(candidate), self.trace)

    def find(self, budget: Budget) -> Baseline:
        if not self.trace.call_count:
            raise DidNotFail("the trace has no OpenCL call")
        may_have_failed = self.crash or self.kind or self.trace.ending is None
        # If an excerpt does not fail readily, the whole recording is the better guess.
        dearer = () if self.trace.unread else (_REPEATED, *(FURTHER_ATTEMPTS if may_have_failed else ()))
        attempts = (*ATTEMPTS, *dearer)
        if not (baseline := self._try_slices() or self._try_all(attempts, budget)):
            tried = [
                counted(n, a.name) if a is _REPEATED else a.name for a, n in self._tried.items() if a.name
            ]
            raise DidNotFail(explanation(self.trace, self.whole, tried, self._instead))
        baseline = self._sharpened(baseline)
        self.guard.waits = baseline.target.failure.is_deferred
        self.guard.keeps_malloc_checks = baseline.trace.setting("malloc_checks") is not None
        is_smaller, refused = baseline.trace.call_count < self.trace.call_count, tuple(self._refused)
        return replace(baseline, slice_replays=self._slice_replays, refused=refused, is_smaller=is_smaller)

    def _try_all(self, attempts: Sequence[Attempt], budget: Budget) -> Baseline | None:
        """The plain replays are made whatever the budget, as without them there is nothing to show."""
        with suppress(OutOfTime):
            for attempt in attempts:
                with budget.enforced() if attempt.name else nullcontext():
                    tries = (self._try(attempt, trace) for trace in attempt.traces(self))
                    if baseline := next(filter(None, tries), None):
                        return baseline
            return None
        self._instead["The budget was spent before everything had been tried."] = None
        return None

    def _try_slices(self) -> Baseline | None:
        """If a few calls fail at the application's very instruction, the rest need never be built or run."""
        crash = self.crash
        if not crash or not (crash.site or crash.message or crash.address or crash.kind is FailureKind.HANG):
            return None
        if crash.heap_corruption or (crash.thread != "driver" and not (crash.call and self.in_flight)):
            return None
        exact = Target(crash).in_another_program()
        narrow = islice(slices(self.trace, crash, self.in_flight), _FIRST_SLICES)
        near: Baseline | None = None
        for candidate in filter(None, map(self.admitted, narrow)):
            self._slice_replays += 1
            run = self._runner.test(candidate, self._conditions)
            if self._slice_replays == 1:
                self._build_ahead(candidate)
            seen, is_same = _judged(run, exact.matches, "slice", candidate)
            found = Baseline(
                candidate, self._target(seen.failure), seen, self._conditions, self.guard, Rate()
            )
            if is_same:
                near = found
                break
            if not near and exact.is_at_another_address(seen.failure):
                near = replace(found, target=found.target.widened(crash))
            if not seen.failed:
                self._refused.append(candidate)
        if near:
            self.guard.narrow_to(near.trace)
        return near

    def _build_ahead(self, candidate: Trace) -> None:
        """While one worker waits for the first build, another is primed and puts the next in the cache."""
        builds = any(call.function.role is Role.BUILD for call in candidate.calls)
        plain = without(candidate, {call.id for call in candidate.calls_to(*SURROUNDINGS)})
        edited = boldest_edit(plain) if builds and self._runner.workers.jobs > 1 else None
        if admitted := edited and self.guard.admit(edited, candidate):
            self._runner.test(
                admitted, replace(self._conditions, total_seconds=_BUILD_AHEAD_SECONDS, primed=True)
            )

    def _try(self, attempt: Attempt, trace: Trace) -> Baseline | None:
        if attempt.name and attempt not in self._tried:
            log.info("the replay has not failed yet", trying=attempt.name)
        self._tried[attempt] += 1
        conditions = replace(self._conditions, fresh=attempt.fresh, cold=attempt.cold)
        run = self._runner.test(trace, replace(conditions, total_seconds=attempt.seconds))
        seen, is_wanted = _judged(run, partial(self._is_wanted, attempt, trace), attempt.name, trace)
        if seen.trouble is Trouble.NO_LIBRARY:
            raise MachineLacks(seen.problem)
        if seen.problem:
            self._instead[f"The replay stopped early: {seen.problem}."] = None
        if is_wanted:
            self.guard = Guard(trace, self.guard.waits) if attempt.is_new else self.guard
            target = self._target(seen.failure)
            if self.crash and not attempt.exposes and (self.crash.heap_corruption or has_races(trace)):
                target = target.widened(self.crash)
            return Baseline(trace, target, seen, conditions, self.guard, Rate(attempt.is_flaky))
        if seen.failed and seen.outcome.stopped is not Stop.TIMEOUT:
            said = f": {seen.failure.message}" if seen.failure.message else ""
            self._instead[f"A replay ended otherwise ({seen}){said}, which is not followed."] = None
            self._met(trace, seen.failure)
        return None

    def _target(self, failure: Failure) -> Target:
        if self.crash and self.crash.call in failure.calls:
            failure = replace_fields(failure, call=self.crash.call)
        return Target(failure).widened(failure)

    def _is_wanted(self, attempt: Attempt, trace: Trace, failure: Failure) -> bool:
        """Whether a replay that ends so may stand for what the application did."""
        if self.kind:
            return failure.kind == self.kind
        if has_made_up_values(trace):
            # They stand for the application's own garbage only if the two end in the very same place.
            is_known = self.crash is not None or self.trace.ending is not None
            if is_known and not (
                self.crash and Target(self.crash.forgetting("address", "code")).matches(failure)
            ):
                return False
        if attempt.exposes and attempt.exposes(failure):
            return True
        if self.trace.ending is None:
            stuck = {call.function.name for call in self._stuck}
            return not (stuck and failure.call) or bool(
                failure.heap_corruption or stuck & {failure.call, *failure.calls}
            )
        if self.crash is None:
            # The application passed. Unless luck explains that, the failure is the replay's own.
            return not self.trace.lossy and (attempt.is_flaky or has_races(self.trace))
        # One race can end in a bad address, or in any of several assertions.
        is_racing = any(call.function.name == failure.call for call in racers(self.trace) if call.in_flight)
        target = Target(self.crash)
        return (is_racing and target.is_variation(failure)) or target.on_another_build().matches(failure)

    def _sharpened(self, baseline: Baseline) -> Baseline:
        """Returns a baseline that notices damage to the heap surely, where this one does so late and by luck.

        A guard page faults in the call that does the damage; malloc's checks at least always notice it.
        """
        if baseline.target.failure.heap_corruption and not baseline.trace.setting("guard_pages"):
            guarded = baseline.trace.with_switch("guard_pages")
            seen = self._runner.test(guarded, baseline.conditions).result()
            if _is_guard_page_fault(seen.failure):
                return replace(baseline, trace=guarded, target=Target(seen.failure), seen=seen)
            checked = baseline.trace.with_switch("malloc_checks")
            runs = [self._runner.test(checked, baseline.conditions) for _ in range(_RUNS_WITH_CHECKS)]
            if sum(baseline.target.matches(run.result().failure) for run in runs) == len(runs):
                return replace(baseline, trace=checked)
        return baseline


def _judged(
    run: Pending[Observation], is_wanted: Callable[[Failure], bool], attempt: str, trace: Trace
) -> tuple[Observation, bool]:
    def shows(seen: Observation) -> bool:
        return seen.outcome.stopped is not Stop.TIMEOUT and is_wanted(seen.failure)

    return judged(run, shows, "replayed", attempt=attempt or "whole", calls=trace.call_count).result()


def _first_to_hang(trace: Trace, stuck: list[Call]) -> Call:
    """Returns the earliest call in flight, passing over those that only wait for another thread to go on."""
    has_gates = len(stuck) > 1 and any(call.function.creates == "event" for call in trace.calls)
    waiting = {f.call_id for f in check_trace(trace) if f.rule == "never-completes"} if has_gates else set()
    return min(stuck, key=lambda call: call.id in waiting)
