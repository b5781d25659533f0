"""Makes the attempts on one host, until a replay fails as the application did."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from msgspec.structs import replace as replace_fields

from clmin.api.model import Effect
from clmin.check.gaps import has_made_up_values
from clmin.errors import DidNotFail, MachineLacks, OutOfTime
from clmin.failure.classify import Observation, Trouble
from clmin.failure.rate import Rate
from clmin.failure.target import Target
from clmin.logs import log
from clmin.pending import Pending
from clmin.reduce.guard import Guard
from clmin.reduce.passes.scrub import boldest_edit
from clmin.reduce.passes.slices import SURROUNDINGS, slices
from clmin.replay.outcome import Stop
from clmin.reproduce.attempts import (
    ATTEMPTS,
    FURTHER_ATTEMPTS,
    REPEATED,
    Attempt,
    Recorded,
    is_guard_page_fault,
)
from clmin.reproduce.no_failure import explanation
from clmin.run.baseline import Baseline
from clmin.run.budget import Budget
from clmin.run.experiment import Ending, always_fails
from clmin.run.runner import Runner, judged
from clmin.run.time_limits import BUILD_SECONDS, first_conditions
from clmin.text import counted
from clmin.trace.dependencies import without
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Trace
from clmin.trace.races import has_races, racers

_FIRST_SLICES = 3
OtherFailure = Callable[[Trace, Failure], None]


class Reproducer:
    """`met` is told of each other failure on the way."""

    def __init__(self, recorded: Recorded, runner: Runner, timeout: float | None, met: OtherFailure) -> None:
        self._recorded, self._runner, self._met = recorded, runner, met
        self._trace, self._crash, self._guard = recorded.trace, recorded.crash, recorded.guard
        self._conditions = first_conditions(recorded.trace, recorded.crash, timeout)
        self._tried: Counter[Attempt] = Counter()
        self._instead: dict[str, None] = {}
        self._slice_replays, self._refused = 0, list[Trace]()

    def find(self, budget: Budget) -> Baseline:
        if not self._trace.call_count:
            cut = self._trace.cut_short and f": it was cut short ({self._trace.cut_short})"
            raise DidNotFail(f"the trace has no OpenCL call{cut}")
        may_have_failed = self._crash or self._recorded.kind or self._trace.ending is None
        # If an excerpt does not fail readily, the whole recording is the better guess.
        dearer = () if self._trace.unread else (REPEATED, *(FURTHER_ATTEMPTS if may_have_failed else ()))
        attempts = (*ATTEMPTS, *dearer)
        if not (baseline := self._try_slices() or self._try_all(attempts, budget)):
            tried = [
                counted(n, a.name) if a is REPEATED else a.name for a, n in self._tried.items() if a.name
            ]
            raise DidNotFail(explanation(self._trace, self._recorded.whole, tried, self._instead))
        baseline = self._sharpened(baseline)
        self._guard.waits = baseline.target.failure.is_deferred
        self._guard.keeps_malloc_checks = baseline.trace.setting("malloc_checks") is not None
        is_smaller, refused = baseline.trace.call_count < self._trace.call_count, tuple(self._refused)
        return replace(baseline, slice_replays=self._slice_replays, refused=refused, is_smaller=is_smaller)

    def _try_all(self, attempts: Sequence[Attempt], budget: Budget) -> Baseline | None:
        """The plain replays are made whatever the budget, as without them there is nothing to show."""
        with suppress(OutOfTime):
            for attempt in attempts:
                with budget.enforced() if attempt.name else nullcontext():
                    tries = (self._try(attempt, trace) for trace in attempt.traces(self._recorded))
                    if baseline := next(filter(None, tries), None):
                        return baseline
            return None
        self._instead["The budget was spent before everything had been tried."] = None
        return None

    def _try_slices(self) -> Baseline | None:
        """If a few calls fail at the application's very instruction, the rest need never be built or run."""
        crash = self._crash
        if not crash or not (crash.site or crash.message or crash.address or crash.kind is FailureKind.HANG):
            return None
        if crash.heap_corruption or (
            crash.thread != "driver" and not (crash.call and self._recorded.in_flight)
        ):
            return None
        exact = Target(crash).in_another_program()
        narrow = islice(slices(self._trace, crash, self._recorded.in_flight), _FIRST_SLICES)
        near: Baseline | None = None
        has_built = False
        for candidate in filter(None, map(self._recorded.admitted, narrow)):
            self._slice_replays += 1
            run = self._runner.test(candidate, self._conditions)
            if not has_built and (has_built := bool(candidate.calls_that(Effect.COMPILES))):
                self._build_ahead(candidate)
            seen, is_same = _judged(run, exact.matches, "slice", candidate)
            found = Baseline(
                candidate, self._target(seen.failure), seen, self._conditions, self._guard, Rate()
            )
            if is_same:
                near = found
                break
            if not near and exact.is_at_another_address(seen.failure):
                near = replace(found, target=found.target.widened(crash))
            if not seen.failed:
                self._refused.append(candidate)
        if near:
            self._guard.narrow_to(near.trace)
        return near

    def _build_ahead(self, candidate: Trace) -> None:
        """While one worker waits for the first build, another is primed and puts the next in the cache."""
        plain = without(candidate, {call.id for call in candidate.calls_to(*SURROUNDINGS)})
        self._runner.prime_ahead(plain, self._conditions)
        edited = boldest_edit(plain) if self._runner.workers.jobs > 1 else None
        if admitted := edited and self._guard.admit(edited, candidate):
            self._runner.test(admitted, replace(self._conditions, total_seconds=BUILD_SECONDS, primed=True))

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
            self._guard = Guard(trace, self._guard.waits) if attempt.is_new else self._guard
            target = self._target(seen.failure)
            if self._crash and not attempt.exposes and (self._crash.heap_corruption or has_races(trace)):
                target = target.widened(self._crash)
            return Baseline(trace, target, seen, conditions, self._guard, Rate(attempt.is_flaky))
        if seen.failed and seen.outcome.stopped is not Stop.TIMEOUT:
            said = f": {seen.failure.message}" if seen.failure.message else ""
            self._instead[f"A replay ended otherwise ({seen}){said}, which is not followed."] = None
            self._met(trace, seen.failure)
        return None

    def _target(self, failure: Failure) -> Target:
        if self._crash and self._crash.call in failure.calls:
            failure = replace_fields(failure, call=self._crash.call)
        return Target(failure).widened(failure)

    def _is_wanted(self, attempt: Attempt, trace: Trace, failure: Failure) -> bool:
        """Whether a replay that ends so may stand for what the application did."""
        if self._recorded.kind:
            return failure.kind == self._recorded.kind
        if has_made_up_values(trace):
            # They stand for the application's own garbage only if the two end in the very same place.
            is_known = self._crash is not None or self._trace.ending is not None
            if is_known and not (
                self._crash and Target(self._crash.forgetting("address", "code")).matches(failure)
            ):
                return False
        if attempt.exposes and attempt.exposes(failure):
            return True
        if self._trace.ending is None:
            stuck = {call.function.name for call in self._recorded.stuck}
            return not (stuck and failure.call) or bool(
                failure.heap_corruption or stuck & {failure.call, *failure.calls}
            )
        if self._crash is None:
            # The application passed. Unless luck explains that, the failure is the replay's own.
            return not self._trace.lossy and (attempt.is_flaky or has_races(self._trace))
        # One race can end in a bad address, or in any of several assertions.
        is_racing = any(call.function.name == failure.call for call in racers(self._trace) if call.in_flight)
        target = Target(self._crash)
        return (is_racing and target.is_variation(failure)) or target.on_another_build().matches(failure)

    def _sharpened(self, baseline: Baseline) -> Baseline:
        """Returns a baseline that notices damage to the heap surely, where this one does so late and by luck.

        A guard page faults in the call that does the damage; malloc's checks at least always notice it.
        """
        if baseline.target.failure.heap_corruption and not baseline.trace.setting("guard_pages"):
            guarded = baseline.trace.with_switch("guard_pages")
            seen = self._runner.test(guarded, baseline.conditions).result()
            if is_guard_page_fault(seen.failure):
                return replace(baseline, trace=guarded, target=Target(seen.failure), seen=seen)
            checked = baseline.trace.with_switch("malloc_checks")
            ending = partial(Ending.of, is_target=baseline.target.matches)
            if always_fails(lambda: self._runner.test(checked, baseline.conditions).then(ending)):
                return replace(baseline, trace=checked)
        return baseline


def _judged(
    run: Pending[Observation], is_wanted: Callable[[Failure], bool], attempt: str, trace: Trace
) -> tuple[Observation, bool]:
    def shows(seen: Observation) -> bool:
        return seen.outcome.stopped is not Stop.TIMEOUT and is_wanted(seen.failure)

    return judged(run, shows, "replayed", attempt=attempt or "whole", calls=trace.call_count).result()
