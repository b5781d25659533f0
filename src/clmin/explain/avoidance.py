"""Decides whether a change avoids a failure. A pass counts only beside a failure without the change."""

import enum
from dataclasses import replace
from functools import partial

from clmin.explain.change import Change
from clmin.explain.trials import Trials
from clmin.pending import Pending
from clmin.plan.steps import MALLOC_CHECK_ENVIRONMENT
from clmin.run.experiment import Ending, Experiment
from clmin.run.priming import can_prime
from clmin.run.runner import Conditions
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Trace

# Each lays the heap out anew, so that a change which only moves damage about fails under one of them.
_HEAPS = (
    {**MALLOC_CHECK_ENVIRONMENT, "MALLOC_PERTURB_": "165"},
    {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0", "MALLOC_PERTURB_": "90"},
    {"MALLOC_MMAP_THRESHOLD_": "4096"},
)


class Avoidance(enum.Enum):
    """The values complete "The whole recording …"."""

    AVOIDS = "passes with it"
    NONE = "still fails with it"
    OTHER = "ends otherwise with it, and does not pass"
    ABSENT = "has nothing that it applies to"
    INVALID = "would break a rule with it"
    NO_BASELINE = "did not fail when replayed, so nothing can be said"


class ChangeTester:
    """Moves to dearer conditions where the unchanged trace passes under the cheaper ones."""

    def __init__(self, trials: Trials, conditions: Conditions, is_flaky: bool, failure: Failure) -> None:
        self._trials, self._is_flaky = trials, is_flaky
        self._is_miscompiled = failure.kind is FailureKind.MISMATCH and trials.trace.launches_kernels
        self._heaps = _HEAPS if failure.heap_corruption or failure.address == "other" else ()
        plain = replace(conditions, primed=False)
        rungs = [conditions, plain, replace(plain, fresh=True, cold=True)]
        self._ladder = [rung for i, rung in enumerate(rungs) if rung not in rungs[:i]]
        self._experiments: dict[tuple[bool, bool, bool], Experiment | None] = {}

    def start(self, change: Change) -> Pending[Avoidance]:
        changed = change.apply(self._trials.trace)
        if not self._ladder:
            return Pending(lambda: Avoidance.NO_BASELINE)
        if changed.key == self._trials.trace.key:
            return Pending(lambda: Avoidance.ABSENT)
        if self._trials.new_faults(changed):
            return Pending(lambda: Avoidance.INVALID)
        rung = self._ladder[0]
        conditions = self._conditions(rung, change, changed)
        run = partial(self._trials.start, changed, conditions)

        def is_only_hidden() -> bool:
            if self._is_miscompiled and self._trials.writes_outside_buffers(change.apply, conditions):
                return True
            fresh = replace(conditions, fresh=True, primed=False)
            heaps = (replace(fresh, environment={**fresh.environment, **heap}) for heap in self._heaps)
            runs = [self._trials.start(changed, each) for each in heaps]
            return any(each.result() is not Ending.PASSES for each in runs)

        def judged(first: Ending) -> Avoidance:
            if first is not Ending.PASSES:
                return _BY_ENDING[first]
            # Only now, since a run that passes can fill a cache, after which any run would pass.
            if experiment := self._experiment(conditions):
                ending = experiment.ending(run, first)
                return Avoidance.NONE if ending is Ending.PASSES and is_only_hidden() else _BY_ENDING[ending]
            self._ladder = [each for each in self._ladder if each is not rung]
            return self.start(change).result()

        return run().then(judged)

    def _conditions(self, rung: Conditions, change: Change, changed: Trace) -> Conditions:
        """Both traces run in the same kind of process, so that only the change can make the difference."""
        fresh = rung.fresh or change.needs_new_process
        primed = rung.primed and not fresh and can_prime(changed) and can_prime(self._trials.trace)
        return replace(rung, fresh=fresh, primed=primed)

    def _experiment(self, conditions: Conditions) -> Experiment | None:
        key = (conditions.fresh, conditions.cold, conditions.primed)
        if not (self._is_flaky and key in self._experiments):
            unchanged = partial(self._trials.start, self._trials.trace, conditions)
            self._experiments[key] = Experiment.beside(unchanged, self._is_flaky)
        return self._experiments[key]


_BY_ENDING = {Ending.PASSES: Avoidance.AVOIDS, Ending.FAILS: Avoidance.NONE, Ending.OTHER: Avoidance.OTHER}
