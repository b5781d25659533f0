"""The search's Oracle, answered by real replays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from clmin.commands.hunt import Quarry
from clmin.commands.work_directory import WorkDirectory
from clmin.logs import log
from clmin.oracle.goals import Goal
from clmin.oracle.observation import Observation
from clmin.oracle.replayer import Conditions
from clmin.oracle.signature import common, matches
from clmin.oracle.simulator import Simulator
from clmin.replay.encoding import Mode
from clmin.trace.model import Trace

_SLOWER = 10  # how many times longer than the slowest call seen a call may take
_LEAST_HANG_SECONDS, _LEAST_STALL_SECONDS = 1.0, 15.0
_RUNS_TO_BE_SURE = 4


@dataclass(frozen=True)
class _Trial:
    result: Callable[[], bool]
    cancel: Callable[[], object]


class ReplayOracle:
    def __init__(self, quarry: Quarry, goal: Goal, work: WorkDirectory, timeout: float | None) -> None:
        self.goal, self.work, self.target = goal, work, quarry.target
        self.latest = quarry.seen  # the last run that showed the failure
        self._baseline = quarry.trace
        least = _LEAST_HANG_SECONDS if self.target.kind == "hang" else _LEAST_STALL_SECONDS
        stall = timeout or max(least, _SLOWER * quarry.seen.outcome.longest_call_seconds)
        # A candidate that passes fills the cache, and a cached build cannot fail.
        builds = self.target.call in ("clBuildProgram", "clCompileProgram") and self.target.address == "stack"
        self.conditions = replace(
            quarry.conditions, stall_seconds=stall, cold=quarry.conditions.cold or builds
        )
        if self.target.heap_corruption:
            self.conditions = replace(self.conditions, fresh=True)
        self.kernel_errors = Simulator(goal.replayer).kernel_errors

    @property
    def jobs(self) -> int:
        return self.goal.replayer.runner.jobs

    def start(self, trace: Trace) -> _Trial:
        ticket = self.work.note_running(trace)
        if ticket is None:
            return _Trial(lambda: False, lambda: None)
        pending = self.goal.start(trace, self.conditions)

        def result() -> bool:
            seen = pending.result()
            self.work.note_finished(ticket)
            return self._is_target(trace, seen)

        def cancel() -> None:
            pending.cancel()
            self.work.note_finished(ticket)

        return _Trial(result, cancel)

    def _is_target(self, trace: Trace, seen: Observation) -> bool:
        log.debug(
            "replayed",
            calls=trace.call_count,
            outcome=seen.trouble or seen.setup_error or seen.failure.headline(),
        )
        if not seen.failed:
            return False
        if trace is self._baseline and self._is_variation(seen):
            self.target = common([self.target, seen.failure])
        if not matches(self.target, seen.failure):
            if seen.outcome.stopped not in ("stall", "timeout"):
                self.work.save_other(trace, seen.failure)
            return False
        self.latest = seen
        return True

    def _is_variation(self, seen: Observation) -> bool:
        """The very same trace has failed in another way, so the fields that differ say nothing."""
        target, failure = self.target, seen.failure
        in_same_place = (target.call, target.thread) == (failure.call, failure.thread)
        is_heap = target.heap_corruption or failure.heap_corruption
        return target.kind == failure.kind == "signal" and bool(in_same_place or is_heap)

    def _always_fails(self, trace: Trace, conditions: Conditions) -> bool:
        self.conditions = conditions
        return all(self.start(trace).result() for _ in range(_RUNS_TO_BE_SURE))

    def rescue(self, trace: Trace) -> bool:
        before = self.conditions
        # Forks share one address layout, so from here on every run is a new process.
        fresh = replace(before, fresh=True)
        if not before.fresh and not before.cold and self._always_fails(trace, fresh):
            return True
        builds = any(call.name in ("clBuildProgram", "clCompileProgram") for call in trace.calls)
        if builds and not before.cold and self._always_fails(trace, replace(fresh, cold=True)):
            return True
        self.conditions = fresh
        return False

    def read_back(self, trace: Trace) -> Mapping[int, bytes]:
        seen = self.goal.replayer.start(trace, replace(self.conditions, mode=Mode.REPORT_DATA)).result()
        return dict(seen.outcome.reported("D"))
