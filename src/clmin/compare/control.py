"""The controls: drivers on which the original passes, so that the result must too."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.compare.witnesses import Witness
from clmin.failure.classify import Observation
from clmin.logs import log
from clmin.pending import Pending
from clmin.run.baseline import Baseline
from clmin.run.experiment import Ending, Experiment
from clmin.run.priming import without_surroundings
from clmin.run.runner import Conditions, Runner
from clmin.run.time_limits import BRIEF_SECONDS, SURE_HANG_SECONDS, limit_after
from clmin.trace.model import Trace

# On the original, before a candidate is blamed. A control that fails half the time is trusted once in 8.
_TRUST = Experiment(least_runs=3)


class Controls:
    """All of `asked_for` on which the original passes; if none, the first such of `others`."""

    def __init__(
        self,
        baseline: Baseline,
        runner: Runner,
        asked_for: Sequence[Witness] = (),
        others: Sequence[Witness] = (),
        known: Sequence[Witness] | None = None,
    ) -> None:
        self._runner, self._original, self._known = runner, baseline.trace, known
        failure = baseline.target.failure
        needs_surroundings = failure.at_exit or failure.address == "stack"
        # If another failure does need them, the control fails later, and is then dropped.
        self._plain = baseline.trace if needs_surroundings else without_surroundings(baseline.trace)
        is_open = known is None and runner.goal.runs_elsewhere
        self._asked_for = list(asked_for) if is_open else []
        self._others = [witness for witness in others if witness not in asked_for] if is_open else []
        seconds = limit_after(baseline.working_seconds, SURE_HANG_SECONDS)
        self.conditions = replace(baseline.conditions, fresh=False, cold=False, total_seconds=seconds)
        quick = max(2 * BRIEF_SECONDS, baseline.working_seconds)
        self._quick = replace(self.conditions, total_seconds=quick)
        self._trusted: set[Witness] = set()
        # These run while the search begins.
        self._first = {witness: self._try(witness) for witness in self._asked_for or self._others[:1]}

    def _try(self, witness: Witness) -> Pending[Observation]:
        """A simulator that nobody asked for must be quick, or its checks would outlast the search."""
        is_optional = witness.is_simulator and witness not in self._asked_for
        return self._run(witness, self._plain, self._quick if is_optional else self.conditions)

    def _run(
        self, witness: Witness, trace: Trace, conditions: Conditions | None = None
    ) -> Pending[Observation]:
        def noted(seen: Observation) -> Observation:
            log.debug("on the control", driver=witness.name, outcome=str(seen), seconds=seen.outcome.seconds)
            return seen

        run = self._runner.goal.test_on(self._runner, witness, trace, conditions or self.conditions)
        return run.then(noted)

    def _passes_original(self, witness: Witness) -> bool:
        seen = (self._first.get(witness) or self._try(witness)).result()
        if not seen.passed and witness in self._asked_for:
            log.warning(f"{witness.name} is no control, as the original does not pass there: {seen}")
        return seen.passed

    @cached_property
    def witnesses(self) -> list[Witness]:
        if self._known is not None:
            return list(self._known)
        asked = list(filter(self._passes_original, self._asked_for))
        return asked or list(filter(None, [next(filter(self._passes_original, self._others), None)]))

    @property
    def found(self) -> list[Witness]:
        """Those that are known without waiting for a run."""
        return list(vars(self).get("witnesses") or self._known or ())

    def accept(self, trace: Trace) -> bool:
        runs = {witness: self._run(witness, trace) for witness in self.witnesses}
        return all(run.result().passed or not self._is_sound(witness, trace) for witness, run in runs.items())

    def _is_sound(self, witness: Witness, failing: Trace) -> bool:
        """Drops a control that passed the original by luck, as an invalid program may pass anywhere."""
        if witness not in self._trusted:
            is_invalid = any(finding.severity is Severity.UNDEFINED for finding in check_trace(failing))
            if is_invalid or not _TRUST.passes(lambda: self._run(witness, self._original).then(Ending.of)):
                self.witnesses.remove(witness)
                return False
            self._trusted.add(witness)
        return True
