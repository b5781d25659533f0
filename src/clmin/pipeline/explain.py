"""The fifth stage: looks for ways round the failure, and for the values that it depends on."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from clmin.api import host
from clmin.api.model import Effect
from clmin.check.gaps import without_gaps
from clmin.errors import MachineLacks, OutOfTime
from clmin.explain.change import Change, Scene
from clmin.explain.dials import Dial, dials
from clmin.explain.effect import ChangeTester, Relief
from clmin.explain.table import changes_for
from clmin.explain.trials import Trials, trials_of
from clmin.failure.target import Target
from clmin.logs import log
from clmin.pending import Pending
from clmin.pipeline.render import Case, render
from clmin.pipeline.session import Session
from clmin.pipeline.verify import Verification
from clmin.plan.includes import relocated
from clmin.render.result import Edge, Extent, Workaround
from clmin.replay.devices import runs_on_cpu
from clmin.run.baseline import Baseline
from clmin.run.budget import Budget
from clmin.run.experiment import Ending
from clmin.run.runner import Conditions, Runner
from clmin.trace.failure import FailureKind
from clmin.trace.model import Trace
from clmin.trace.races import has_races
from clmin.trace.settings import SWITCHES

SHARE = 0.25  # of the time that the run has taken
_MOST_EDGES = 4
_SECONDS_FOR_A_CALL = 2e-4  # to read, change, check and encode it, none of which can be cut short
_SECONDS_AHEAD, _MOST_CALLS_AHEAD = 3.0, 5000
_NO_TIME = "was not replayed with it, as the time was up"


@dataclass(frozen=True)
class Recording:
    end: Trace
    whole: Callable[[], Trace]  # fitted to this machine
    conditions: Conditions


@dataclass
class Explanation:
    on_recording: dict[str, Relief | None] = field(default_factory=dict)  # by advice
    edges: dict[Dial, Edge] = field(default_factory=dict)
    extent: Extent = "not"
    was_interrupted: bool = False

    @property
    def workarounds(self) -> tuple[Workaround, ...]:
        """The best first."""
        found = (
            Workaround(
                advice, trial is Relief.AVOIDS, f"The whole recording {trial.value if trial else _NO_TIME}."
            )
            for advice, trial in self.on_recording.items()
        )
        return tuple(sorted(found, key=lambda each: not each.on_recording))

    @property
    def marks(self) -> dict[int, str]:
        marks: dict[int, list[str]] = {}
        for dial, edge in self.edges.items():
            marks.setdefault(dial.call_id, []).append(str(edge))
        return {call_id: ". ".join(texts) for call_id, texts in marks.items()}


def _ladder(conditions: Conditions) -> list[Conditions]:
    plain = replace(conditions, primed=False)
    rungs = [conditions, plain, replace(plain, fresh=True, cold=True)]
    return [rung for i, rung in enumerate(rungs) if rung not in rungs[:i]]


class _Explainer:
    def __init__(
        self,
        case: Case,
        recording: Recording,
        conditions: Conditions,
        trials: Callable[[Trace], Trials],
        budget: Budget,
    ) -> None:
        self.found = Explanation(extent="partly")
        self._case, self._recording, self._conditions = case, recording, conditions
        self._trials, self._budget = trials, budget
        self._has_skipped = False
        self._is_flaky = case.rate.is_flaky or bool(case.failure.heap_corruption)

    @cached_property
    def _shrunk(self) -> Trials:
        return self._trials(self._case.trace)

    @cached_property
    def _on_recording(self) -> ChangeTester:
        trace = without_gaps(self._recording.whole())
        for setting in self._case.trace.calls_to(host.SET):
            if setting.text("what") in SWITCHES:
                trace = trace.with_switch(setting.text("what"))
        return ChangeTester(self._trials(trace), _ladder(self._recording.conditions), self._is_flaky)

    def _start_on_recording(self, change: Change) -> Pending[Relief] | None:
        end = self._recording.end
        has_time = _SECONDS_FOR_A_CALL * (len(end.calls) + end.unread) < self._budget.left
        self._has_skipped |= not has_time
        return self._on_recording.start(change) if has_time else None

    def _holding(self, changes: Sequence[Change], jobs: int) -> Iterator[Change]:
        """Tries each on the shrunk trace, and then on the recording. Yields those that hold there."""
        experiment, found = ChangeTester(self._shrunk, _ladder(self._conditions), self._is_flaky), self.found
        waiting, running = deque(changes), deque[tuple[Change, Pending[Relief], Pending[Relief] | None]]()
        settled = set[str]()
        while waiting or running:
            while waiting and len(running) + sum(bool(each[2]) for each in running) < jobs:
                if (change := waiting.popleft()).kind not in settled:
                    run = experiment.start(change)
                    # The best guess is often right, and the time may not be enough for one run after another.
                    is_bet = change is changes[0] and change.is_likely and jobs > 1
                    running.append((change, run, self._start_on_recording(change) if is_bet else None))
            if not running:
                break
            change, run, bet = running.popleft()
            if trial := None if change.kind in settled else run.result():
                log.debug("tried a workaround", change=change.advice, outcome=trial.name.lower())
            # Shrinking can lay bare a second failure, which the application does not have.
            if trial not in (Relief.AVOIDS, Relief.OTHER):
                for each in filter(None, (run, bet)):
                    each.cancel()
                continue
            if trial is Relief.AVOIDS:
                found.on_recording[change.advice] = None
            whole = bet or self._start_on_recording(change)
            if whole and Relief.AVOIDS in (trial, whole.result()):
                found.on_recording[change.advice] = whole.result()
            if found.on_recording.get(change.advice) is Relief.AVOIDS:
                settled |= {change.kind} - {""}
                yield change

    def _ending_at(self, dial: Dial, value: int) -> Ending:
        trials = self._trials(dial.turned(value))
        if self._shrunk.new_faults(trials.trace):
            return Ending.OTHER
        return trials.start(trials.trace, self._conditions).result()

    def _find_edge(self, dial: Dial) -> None:
        """Bisects, and keeps each step, as the time may be up at any."""
        low, high = dial.least, dial.value
        # The least value may be invalid, as a global size below the local one is.
        if (ending := self._ending_at(dial, low)) is Ending.OTHER and high // 2 > low:
            ending = self._ending_at(dial, low := high // 2)
        if ending is not Ending.PASSES:
            return
        function = next(call.function.name for call in self._case.trace.calls if call.id == dial.call_id)
        while ending is not Ending.OTHER:
            self.found.edges[dial] = Edge(function, dial.name, high, low)
            if high - low == 1:
                break
            ending = self._ending_at(dial, middle := (low + high) // 2)
            low, high = (middle, high) if ending is Ending.PASSES else (low, middle)

    def _find_edges(self) -> None:
        # One run says too little about a failure that comes by chance.
        is_steady = not self._is_flaky and self._case.failure.kind is not FailureKind.LEAK
        for dial in dials(self._case.trace, runs_on_cpu(self._case.trace)) if is_steady else ():
            if len(self.found.edges) < _MOST_EDGES:
                self._find_edge(dial)

    def run(self, jobs: int) -> None:
        """Goes from what is likeliest to help the user to what is least."""
        case, found = self._case, self.found
        changes = changes_for(
            Scene(self._shrunk.trace, self._recording.end, case.failure, case.driver[0].name or "")
        )
        holding = self._holding(sorted(changes, key=lambda change: not change.is_likely), jobs)
        next(holding, None)
        self._find_edges()
        deque(holding, maxlen=0)
        found.extent = "partly" if self._has_skipped else "fully"


def build_ahead(session: Session, baseline: Baseline, runner: Runner, conditions: Conditions) -> None:
    """Fills the kernel cache on a spare worker. A shrink with no build is too quick to pay for one."""
    recording = session.trace
    if len(recording.calls) > _MOST_CALLS_AHEAD or baseline.trace.calls_that(Effect.COMPILES):
        return
    is_spare = runner.workers.jobs > 1 and runs_on_cpu(baseline.trace) and not has_races(recording)
    if is_spare and recording.calls_that(Effect.COMPILES) and not conditions.cold:
        fitted = without_gaps(relocated(session.machine.fit(recording)))
        runner.replay(fitted, replace(conditions, total_seconds=_SECONDS_AHEAD))


def explain(
    case: Case,
    recording: Recording,
    runner: Runner,
    conditions: Conditions,
    budget: Budget,
    tolerance: float | None = None,
) -> Explanation:
    """Returns what it has found when the budget is spent."""

    def trials(trace: Trace) -> Trials:
        if budget.left <= 0:
            raise OutOfTime
        return trials_of(trace, runner, Target(case.failure.forgetting("calls")), tolerance)

    explainer = _Explainer(case, recording, conditions, trials, budget)
    try:
        with budget.enforced():
            explainer.run(runner.workers.jobs)
    except OutOfTime:
        pass
    except MachineLacks as lack:
        log.warning(f"the search for workarounds has stopped: {lack}")
    except KeyboardInterrupt:
        explainer.found.was_interrupted = True
    return explainer.found


def marked(verified: Verification, explanation: Explanation) -> Verification:
    """Returns it with the edges remarked on in repro.c, which differs from what was run in comments only."""
    repros = verified.repros
    if explanation.edges:
        repros = replace(repros, c=render(replace(repros.case, marks=explanation.marks)).c)
    return replace(verified, repros=repros, was_interrupted=explanation.was_interrupted)
