"""Decides whether a change avoids a failure. A pass counts only beside a failure without the change."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import replace

from clmin.explain.change import Change
from clmin.explain.table import outline
from clmin.explain.trials import Ending, Trials
from clmin.failure.rate import Tally, passes_to_be_sure
from clmin.pending import Pending
from clmin.run.primer import can_prime
from clmin.run.runner import RUNS_TO_CONCLUDE, Conditions
from clmin.trace.model import Trace

_FAILURES_TO_ESTIMATE = 5
# A copy in place of a map reads what nothing has filled, and the host then overwrites that.
_HARMLESS = {"uninitialised"}


class Trial(enum.Enum):
    """The values complete "The whole recording …"."""

    AVOIDS = "passes with it"
    NONE = "still fails with it"
    OTHER = "ends otherwise with it, and does not pass"
    ABSENT = "has nothing that it applies to"
    INVALID = "would break a rule with it"
    NO_BASELINE = "did not fail when replayed, so nothing can be said"


class Experiment:
    """`ladder` has the conditions to run under, the cheapest first."""

    def __init__(self, trials: Trials, ladder: Sequence[Conditions], is_flaky: bool) -> None:
        self._trials, self._ladder, self._is_flaky = trials, list(ladder), is_flaky
        self._tallies: dict[tuple[bool, bool, bool], Tally] = {}

    def start(self, change: Change) -> Pending[Trial]:
        changed = change.apply(self._trials.trace)
        if not self._ladder:
            return Pending(lambda: Trial.NO_BASELINE)
        if outline(changed) == outline(self._trials.trace):
            return Pending(lambda: Trial.ABSENT)
        if self._trials.new_faults(changed) - _HARMLESS:
            return Pending(lambda: Trial.INVALID)
        rung = self._ladder[0]
        unchanged = self._conditions(rung, change, changed)
        conditions = replace(unchanged, environment={**rung.environment, **change.environment})

        def run() -> Pending[Ending]:
            return self._trials.start(changed, conditions)

        def judged(first: Ending) -> Trial:
            if first is not Ending.PASSES:
                return _as_trial(first)
            # Only now, since a run that passes can fill a cache, after which any run would pass.
            if (tally := self._unchanged(unchanged)).failures:
                return self._confirmed(run, tally)
            self._ladder = [each for each in self._ladder if each is not rung]
            return self.start(change).result()

        return run().then(judged)

    def _conditions(self, rung: Conditions, change: Change, changed: Trace) -> Conditions:
        """Both traces run in the same kind of process, so that only the change can make the difference."""
        fresh = rung.fresh or bool(change.environment)
        primed = rung.primed and not fresh and can_prime(changed) and can_prime(self._trials.trace)
        return replace(rung, fresh=fresh, primed=primed)

    def _unchanged(self, conditions: Conditions) -> Tally:
        key = (conditions.fresh, conditions.cold, conditions.primed)
        if not (self._is_flaky and key in self._tallies):
            tally = Tally()
            wanted, most = (_FAILURES_TO_ESTIMATE, RUNS_TO_CONCLUDE) if self._is_flaky else (1, 1)
            while tally.failures < wanted and tally.runs < most:
                tally = tally.add(self._trials.start(self._trials.trace, conditions).result() is Ending.FAILS)
            self._tallies[key] = tally
        return self._tallies[key]

    def _confirmed(self, run: Callable[[], Pending[Ending]], unchanged: Tally) -> Trial:
        more = passes_to_be_sure(unchanged.lower_bound) if self._is_flaky else 0
        endings = (run().result() for _ in range(more))
        return _as_trial(next((each for each in endings if each is not Ending.PASSES), Ending.PASSES))


def _as_trial(ending: Ending) -> Trial:
    return {Ending.PASSES: Trial.AVOIDS, Ending.FAILS: Trial.NONE, Ending.OTHER: Trial.OTHER}[ending]
