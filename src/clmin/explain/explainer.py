"""Tries the workarounds and bisects for the edges, keeping each finding, as the time may be up at any."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from clmin.api import host
from clmin.check.gaps import without_gaps
from clmin.explain.avoidance import Avoidance, ChangeTester
from clmin.explain.change import Change, Scene
from clmin.explain.parameters import Parameter, parameters
from clmin.explain.table import changes_for
from clmin.explain.trials import Trials
from clmin.logs import log
from clmin.pending import Pending, started_ahead
from clmin.render.result import Edge, Extent, Workaround
from clmin.replay.devices import runs_on_cpu
from clmin.run.budget import Budget
from clmin.run.experiment import Ending, Experiment
from clmin.run.runner import Conditions
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Trace
from clmin.trace.settings import SWITCHES

_MOST_EDGES = 4
_CALLS_IN_A_SECOND = 5000  # read, changed, checked and encoded, none of which can be cut short
_NO_TIME = "was not replayed with it, as the time was up"


@dataclass(frozen=True)
class Recording:
    end: Trace
    whole: Callable[[], Trace]  # fitted to this machine
    conditions: Conditions


@dataclass
class Explanation:
    on_recording: dict[str, Avoidance | None] = field(default_factory=dict)  # by advice
    edges: dict[Parameter, Edge] = field(default_factory=dict)
    extent: Extent = "not"
    was_interrupted: bool = False

    @property
    def workarounds(self) -> tuple[Workaround, ...]:
        """The best first."""
        found = (
            Workaround(
                advice,
                result is Avoidance.AVOIDS,
                f"The whole recording {result.value if result else _NO_TIME}.",
            )
            for advice, result in self.on_recording.items()
        )
        return tuple(sorted(found, key=lambda each: not each.on_recording))

    @property
    def marks(self) -> dict[int, str]:
        marks: dict[int, list[str]] = {}
        for parameter, edge in self.edges.items():
            marks.setdefault(parameter.call_id, []).append(str(edge))
        return {call_id: ". ".join(texts) for call_id, texts in marks.items()}


@dataclass
class Explainer:
    shrunk: Trace
    failure: Failure
    is_flaky: bool
    conditions: Conditions  # for the shrunk trace
    recording: Recording
    trials: Callable[[Trace], Trials]
    budget: Budget
    found: Explanation = field(default_factory=lambda: Explanation(extent="partly"))
    _has_skipped: bool = False

    def run(self, platform: str, jobs: int) -> None:
        """Goes from what is likeliest to help the user to what is least."""
        changes = changes_for(Scene(self._on_shrunk.trace, self.recording.end, self.failure, platform))
        holding = self._holding(sorted(changes, key=lambda change: not change.is_likely), jobs)
        next(holding, None)
        # One run says too little about a failure that comes by chance.
        is_steady = not self.is_flaky and self.failure.kind is not FailureKind.LEAK
        for parameter in parameters(self.shrunk, runs_on_cpu(self.shrunk)) if is_steady else ():
            if len(self.found.edges) < _MOST_EDGES:
                self._find_edge(parameter)
        deque(holding, maxlen=0)
        self.found.extent = "partly" if self._has_skipped else "fully"

    @cached_property
    def _on_shrunk(self) -> Trials:
        return self.trials(self.shrunk)

    @cached_property
    def _on_recording(self) -> ChangeTester:
        trace = without_gaps(self.recording.whole())
        for setting in self.shrunk.calls_to(host.SET):
            if setting.text("what") in SWITCHES:
                trace = trace.with_switch(setting.text("what"))
        return ChangeTester(self.trials(trace), self.recording.conditions, self.is_flaky)

    def _start_on_recording(self, change: Change) -> Pending[Avoidance] | None:
        end = self.recording.end
        has_time = len(end.calls) + end.unread < _CALLS_IN_A_SECOND * self.budget.left
        self._has_skipped |= not has_time
        return self._on_recording.start(change) if has_time else None

    def _holding(self, changes: Sequence[Change], jobs: int) -> Iterator[Change]:
        """Tries each on the shrunk trace, and then on the recording. Yields those that hold there."""
        tester, settled = ChangeTester(self._on_shrunk, self.conditions, self.is_flaky), set[str]()
        results = self.found.on_recording

        def start(change: Change) -> tuple[Change, Pending[Avoidance], Pending[Avoidance] | None]:
            # The best guess is often right, and the time may not be enough for one run after another.
            is_bet = change is changes[0] and change.is_likely and jobs > 1
            return change, tester.start(change), self._start_on_recording(change) if is_bet else None

        for change, run, bet in started_ahead((start(c) for c in changes if c.kind not in settled), jobs):
            if result := None if change.kind in settled else run.result():
                log.debug("tried a workaround", change=change.advice, outcome=result.name.lower())
            # Shrinking can lay bare a second failure, which the application does not have.
            if result not in (Avoidance.AVOIDS, Avoidance.OTHER):
                for each in filter(None, (run, bet)):
                    each.cancel()
                continue
            if result is Avoidance.AVOIDS:
                results[change.advice] = None
            whole = bet or self._start_on_recording(change)
            if whole and Avoidance.AVOIDS in (result, whole.result()):
                results[change.advice] = whole.result()
            if results.get(change.advice) is Avoidance.AVOIDS:
                settled |= {change.kind} - {""}
                yield change

    def _ending_at(self, parameter: Parameter, value: int) -> Ending:
        trials = self.trials(parameter.with_value(value))
        if self._on_shrunk.new_faults(trials.trace):
            return Ending.OTHER
        return Experiment().ending(lambda: trials.start(trials.trace, self.conditions))

    def _find_edge(self, parameter: Parameter) -> None:
        low, high = parameter.least, parameter.value
        # The least value may be invalid, as a global size below the local one is.
        if (ending := self._ending_at(parameter, low)) is Ending.OTHER and high // 2 > low:
            ending = self._ending_at(parameter, low := high // 2)
        if ending is not Ending.PASSES:
            return
        function = next(call.function.name for call in self.shrunk.calls if call.id == parameter.call_id)
        while ending is not Ending.OTHER:
            self.found.edges[parameter] = Edge(function, parameter.name, high, low)
            if high - low == 1:
                break
            ending = self._ending_at(parameter, middle := (low + high) // 2)
            low, high = (middle, high) if ending is Ending.PASSES else (low, middle)
