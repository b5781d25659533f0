"""Tries the workarounds and bisects for the edges, keeping each finding, as the time may be up at any."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain, islice

from clmin.api import host
from clmin.check.gaps import without_gaps
from clmin.compare.witnesses import Witness
from clmin.explain.avoidance import Avoidance, ChangeTester
from clmin.explain.change import Change, Scene
from clmin.explain.explanation import Explanation, Tried
from clmin.explain.kernel_edits import narrowest_edits
from clmin.explain.on_application import cost_of, for_driver, other_drivers, passes_with
from clmin.explain.parameters import Parameter, parameters
from clmin.explain.table import changes_for
from clmin.explain.trials import Trials
from clmin.logs import log
from clmin.pending import Pending, started_ahead
from clmin.render.result import Edge
from clmin.replay.devices import runs_on_cpu
from clmin.rerun.application import Application
from clmin.run.budget import Budget
from clmin.run.experiment import Ending, Experiment
from clmin.run.runner import Conditions
from clmin.trace.failure import KERNEL_CODE, Failure, FailureKind
from clmin.trace.model import Description, Trace
from clmin.trace.settings import SWITCHES

_MOST_EDGES = 4
_CALLS_IN_A_SECOND = 5000  # read, changed, checked and encoded, none of which can be cut short


@dataclass(frozen=True)
class Recording:
    end: Trace
    whole: Callable[[], Trace]  # fitted to this machine
    conditions: Conditions
    failing_part: Trace | None = None  # as it first failed in a replay, with the application's own source
    application: Application | None = None


@dataclass
class Explainer:
    """`on_first` is told when the user has something to go on with."""

    shrunk: Trace
    failure: Failure
    driver: tuple[Description, Description]
    is_flaky: bool
    conditions: Conditions  # for the shrunk trace
    recording: Recording
    trials: Callable[[Trace], Trials]
    budget: Budget
    on_first: Callable[[], object] = lambda: None
    found: Explanation = field(default_factory=lambda: Explanation(extent="partly"))
    _has_skipped: bool = False

    def run(self, jobs: int) -> None:
        """Goes from what is likeliest to help the user to what is least."""
        scene = Scene(
            self.shrunk,
            self.recording.end,
            self.failure,
            self.driver[0].name or "",
            self.found.diagnosis.ruled_out,
        )
        holding = self._holding(scene, jobs)
        # Advice alone is nothing to ship.
        if first := next((each for each in holding if each.change.rules), None):
            self._measure(first)
            self.on_first()
        # One run says too little about a failure that comes by chance.
        is_steady = not self.is_flaky and self.failure.kind is not FailureKind.LEAK
        for parameter in parameters(self.shrunk, runs_on_cpu(self.shrunk)) if is_steady else ():
            if len(self.found.edges) < _MOST_EDGES:
                self._find_edge(parameter)
        deque(map(self._measure, holding), maxlen=0)
        self.found.extent = "partly" if self._has_skipped else "fully"

    def try_other_drivers(self, witnesses: Sequence[Witness]) -> None:
        for change in other_drivers(witnesses, runs_on_cpu(self.shrunk)):
            if self._on_application(change):
                self.found.tried.append(Tried(change, on_application=True, is_another_driver=True))

    @cached_property
    def _on_shrunk(self) -> Trials:
        return self.trials(self.shrunk)

    def _tester(self, trace: Trace) -> ChangeTester:
        for setting in self.shrunk.calls_to(host.SET):
            if setting.text("what") in SWITCHES:
                trace = trace.with_switch(setting.text("what"))
        return ChangeTester(self.trials(trace), self.recording.conditions, self.is_flaky, self.failure)

    @cached_property
    def _on_recording(self) -> ChangeTester:
        return self._tester(without_gaps(self.recording.whole()))

    def _start_on_recording(self, change: Change) -> Pending[Avoidance] | None:
        end = self.recording.end
        has_time = len(end.calls) + end.unread < _CALLS_IN_A_SECOND * self.budget.left
        self._has_skipped |= not has_time
        return self._on_recording.start(change) if has_time else None

    def _on_application(self, change: Change) -> bool | None:
        application = self.recording.application
        if not (application and change.rules and (experiment := application.experiment(self.is_flaky))):
            return None
        return passes_with(for_driver(change.rules, self.driver), application, experiment)

    def _measure(self, tried: Tried) -> None:
        """A crash cuts the application's own time short, so there is nothing to compare with."""
        application, rules = self.recording.application, tried.change.rules
        if application and rules and tried.on_application and self.failure.kind is FailureKind.MISMATCH:
            tried.cost = cost_of(for_driver(rules, self.driver, has_own_cache=False), application)

    def _settle(self, change: Change, is_promising: bool, whole: Pending[Avoidance] | None) -> Tried:
        """`is_promising` says that it has avoided the failure on a smaller trace."""
        self.found.tried.append(tried := Tried(change, is_promising))
        tried.on_recording = whole.result() if whole else None
        if tried.on_recording is not Avoidance.NONE:
            tried.on_application = self._on_application(change)
        return tried

    def _edits(self, scene: Scene, jobs: int) -> Iterator[Tried]:
        """They are to the application's own source, so the shrunk trace can say nothing of them."""
        part = self.recording.failing_part
        tester = cache(lambda: self._tester(part) if part else self._on_recording)

        def start(change: Change) -> Pending[bool]:
            return tester().start(change).then(lambda result: result is Avoidance.AVOIDS)

        for change in narrowest_edits(scene, start, jobs):
            if (tried := self._settle(change, True, self._start_on_recording(change))).holds:
                yield tried
                return

    def _holding(self, scene: Scene, jobs: int) -> Iterator[Tried]:
        """Yields those that hold, the best first."""
        changes, failure = changes_for(scene), self.failure
        is_miscompiled = scene.is_wrong_answer and self.shrunk.launches_kernels
        is_compilers = failure.is_in_build or failure.thread == "driver" or failure.module == KERNEL_CODE
        broad = [change for change in changes if change.is_broad]
        early = [change for change in changes if change.is_likely and change not in broad]
        late = [change for change in changes if change not in early and change not in broad]
        early, late = (early, late) if is_miscompiled else ([*early, *late], [])
        yield from self._holding_of(early, jobs)
        if not (is_miscompiled or is_compilers):
            yield from self._holding_of(broad, jobs)
            return
        # The search for a narrow edit may use the time up, so something sure is found before it.
        broadly = self._holding_of(broad, jobs)
        sure = list(islice(broadly, 1))
        yield from chain(self._edits(scene, jobs), sure, self._holding_of(late, jobs), broadly)

    def _holding_of(self, changes: Sequence[Change], jobs: int) -> Iterator[Tried]:
        """Tries each on the shrunk trace, then on the recording, then on the application."""
        tester = ChangeTester(self._on_shrunk, self.conditions, self.is_flaky, self.failure)

        def is_open(change: Change) -> bool:
            return not any(each.holds and each.change.kind == change.kind != "" for each in self.found.tried)

        starting = ((change, tester.start(change.for_any_program())) for change in changes if is_open(change))
        for change, run in started_ahead(starting, jobs):
            if result := run.result() if is_open(change) else None:
                log.debug("tried a workaround", change=change.advice, outcome=result.name.lower())
            # Shrinking can lay bare a second failure, which the application does not have.
            if result not in (Avoidance.AVOIDS, Avoidance.OTHER):
                run.cancel()
            elif (
                tried := self._settle(change, result is Avoidance.AVOIDS, self._start_on_recording(change))
            ).holds:
                yield tried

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
