"""The second stage: runs the search, with real replays for its oracle."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from msgspec.structs import replace as replace_fields

from clmin.api.model import Effect
from clmin.api.table import has_effect
from clmin.check.evidence import Evidence, Weight
from clmin.failure.classify import Observation
from clmin.logs import log
from clmin.pending import Pending
from clmin.pipeline.control import Controls
from clmin.pipeline.kernel_check import KernelCheck
from clmin.pipeline.options import ShrinkOptions
from clmin.pipeline.overruns import find_overrun, may_be_overrun
from clmin.pipeline.peers import Peer, votes
from clmin.pipeline.render import Case
from clmin.pipeline.reproduce import Baseline
from clmin.pipeline.runner import HANG_SECONDS, Conditions, Runner, judged
from clmin.pipeline.work_directory import WorkDirectory
from clmin.reduce.contract import SearchOptions
from clmin.reduce.drift import Drifted
from clmin.reduce.passes.arguments import forget_unused
from clmin.reduce.reducer import Hooks, OutOfTime, Reducer
from clmin.reduce.search import AFTER_A_STOP, search
from clmin.render import privacy
from clmin.render.result import EarlyStop
from clmin.replay.devices import Listing, for_any_device_type
from clmin.replay.encoding import Mode
from clmin.replay.outcome import Stop
from clmin.trace.model import Trace

_SLOWER = 10  # how many times longer than the slowest call seen a call may take
_LEAST_HANG_SECONDS, _LEAST_STALL_SECONDS = 1.0, 15.0
_LONGER_LOOP = 5  # a failure that strikes at random takes this many times its mean once in 150 runs
_RUNS_TO_BE_SURE = 4
_PATIENT_SECONDS = 30.0  # for Oclgrind, when the verdict hangs on it


class ReplayOracle:
    """`quiet` is a runner on which no run disturbs another."""

    def __init__(
        self,
        baseline: Baseline,
        runner: Runner,
        quiet: Runner,
        work: WorkDirectory,
        timeout: float | None,
        controls: Controls | None = None,
    ) -> None:
        self.controls = controls or Controls(baseline, runner)
        self.passes_on_control = self.controls.accept
        self.runner, self._quiet, self._work = runner, quiet, work
        self.target, self.original = baseline.target, baseline.trace
        self.latest = baseline.seen  # the last run that showed the failure
        self._longest_failing_seconds = baseline.seen.outcome.seconds
        failure, found = self.target.failure, baseline.conditions
        least = _LEAST_HANG_SECONDS if failure.kind == "hang" else _LEAST_STALL_SECONDS
        self.conditions = replace(
            found,
            stall_seconds=timeout or max(least, _SLOWER * baseline.seen.outcome.longest_call_seconds),
            # A candidate that passes fills the cache, and a cached build cannot fail.
            cold=found.cold or (has_effect(failure.call, Effect.COMPILES) and failure.address == "stack"),
            fresh=found.fresh or bool(failure.heap_corruption),
        )
        self.kernel_check = KernelCheck(runner)
        self.kernel_errors = self.kernel_check.kernel_errors

    @property
    def jobs(self) -> int:
        return self.runner.workers.jobs

    def start(self, trace: Trace) -> Pending[bool]:
        ticket = self._work.note_running(trace)
        if ticket is None:
            return Pending(lambda: False)
        run = self.runner.test(trace, self._limited(trace))
        verdict = judged(run, lambda seen: self._is_target(trace, seen), "replayed", calls=trace.call_count)

        def result() -> bool:
            shows_target = verdict.result()[1]
            self._work.note_finished(ticket)
            return shows_target

        def cancel() -> None:
            run.cancel()
            self._work.note_finished(ticket)

        return Pending(result, cancel)

    def _limited(self, trace: Trace) -> Conditions:
        """A loop that passes makes all its rounds, which on a slow machine takes minutes."""
        if self.target.failure.kind == "hang" or not any(call.loop for call in trace.calls):
            return self.conditions
        seconds = max(_LEAST_STALL_SECONDS, _LONGER_LOOP * self._longest_failing_seconds)
        return replace(self.conditions, total_seconds=seconds)

    def _is_target(self, trace: Trace, seen: Observation) -> bool:
        if trace is self.original and self.target.is_variation(seen.failure):
            self.target = self.target.widened(seen.failure)
        if is_target := self.target.matches(seen.failure):
            self.latest = seen
            self._longest_failing_seconds = max(self._longest_failing_seconds, seen.outcome.seconds)
        elif seen.outcome.stopped not in (Stop.STALL, Stop.TIMEOUT):
            self._work.save_other(trace, seen.failure)
        return is_target

    def _always_fails(self, trace: Trace, conditions: Conditions) -> bool:
        self.conditions = conditions
        return all(self.start(trace).result() for _ in range(_RUNS_TO_BE_SURE))

    def retry_in_fresh_process(self, trace: Trace) -> bool:
        before = self.conditions
        # Forks share one address layout, so from here on every run is a new process.
        fresh = replace(before, fresh=True)
        if not before.fresh and not before.cold and self._always_fails(trace, fresh):
            return True
        may_be_cached = trace.calls_that(Effect.COMPILES) and not before.cold
        if may_be_cached and self._always_fails(trace, replace(fresh, cold=True)):
            return True
        self.conditions = fresh
        return False

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        usual, self.runner = self.runner, self._quiet
        try:
            yield
        finally:
            self.runner = usual

    def read_back(self, trace: Trace) -> Mapping[int, bytes]:
        seen = self.runner.replay(trace, replace(self.conditions, mode=Mode.REPORT_DATA)).result()
        return dict(seen.outcome.reported("D"))


@dataclass(frozen=True)
class Reduction:
    reducer: Reducer
    oracle: ReplayOracle
    stopped: EarlyStop | None
    is_scrubbed: bool = True

    def _evidence(self) -> Evidence:
        reducer, oracle, best = self.reducer, self.oracle, self.reducer.best
        if self.stopped or not best.launches_kernels:
            return Evidence(is_minimal=not self.stopped)
        failure, check = oracle.target.failure, oracle.kernel_check
        simulation = check.examine(best, 0)
        is_inherited = any(
            error.kind in reducer.inherited_kernel_errors for error in simulation.of(Weight.ERROR)
        )
        overrun = ""
        if (
            not is_inherited
            and (simulation.obstacle or simulation.of(Weight.ERROR))
            and may_be_overrun(failure)
        ):
            overrun = find_overrun(oracle.runner, best, oracle.original, oracle.conditions, reducer.rate)
        if not overrun:
            simulation = check.examine(best, _PATIENT_SECONDS)
        is_cleared = not (simulation.obstacle or simulation.of(Weight.ERROR))
        is_about_values = is_cleared and failure.kind == "mismatch"
        open_results = tuple(check.open_results(best, _PATIENT_SECONDS)) if is_about_values else ()
        return Evidence(True, simulation, is_inherited, overrun, open_results)

    def case(self, timeout: float | None, witnesses: Sequence[Peer] = (), own: Listing | None = None) -> Case:
        """Returns the best trace, ready to be rendered. `own` lists the failing driver's devices."""
        reducer, oracle = self.reducer, self.oracle
        best, seen, runner = reducer.best, oracle.latest, oracle.runner
        concluded = runner.goal.conclude(runner, best, oracle.conditions, reducer.new_id())
        controls = [] if self.stopped == "interrupted" else oracle.controls.peers
        final = for_any_device_type(concluded.trace, own) if controls and own else concluded.trace
        failure, calls = oracle.target.failure, {call.id: call for call in final.calls}
        testimony = concluded.testimony
        if failure.kind in ("error", "mismatch") and self.stopped != "interrupted":
            limits = oracle.controls.conditions
            runs = {peer: runner.goal.test_on(runner, peer, best, limits) for peer in witnesses}
            testimony = votes(testimony, {peer: run.result() for peer, run in runs.items()})
        if said := concluded.matched or concluded.mismatch:
            failure = replace_fields(failure, message=str(said))
        failing = [calls[call_id] for call_id in seen.call_ids if call_id in calls]
        failing.sort(key=lambda call: call.function.name != failure.call)
        return Case(
            privacy.stripped(forget_unused(final)),
            replace_fields(failure, calls=seen.failure.calls),
            tuple(call.id for call in failing),
            replace(self._evidence(), testimony=testimony),
            reducer.rate,
            # Slow is not hung: unless the threads are provably stuck, the repro is given ample time.
            hang_seconds=timeout or max(HANG_SECONDS / 2, oracle.conditions.stall_seconds),
            replay_seconds=seen.outcome.seconds,
            conditions=() if self.stopped else tuple(reducer.conditions),
            scrubbed=self.is_scrubbed,
            watched_error=runner.goal.watched_error,
            mismatch=concluded.mismatch,
            control=next(iter(controls), None),
        )


def reduce(baseline: Baseline, oracle: ReplayOracle, options: ShrinkOptions, hooks: Hooks) -> Reduction:
    """Searches until nothing is left to try, the budget is spent or the user interrupts."""
    choices = SearchOptions(options.keep_names, options.use_cvise, options.thorough)
    start, failure, anchors = baseline.trace, baseline.target.failure, baseline.seen.call_ids
    reducer = Reducer(start, failure, oracle, baseline.guard, anchors, baseline.rate, choices, hooks)
    # Under other conditions they might fail after all.
    if not (oracle.conditions.fresh or oracle.conditions.cold):
        for refused in baseline.refused:
            reducer.judge.note_pass(refused)
    try:
        if baseline.is_smaller:
            hooks.improved(start)
        search(reducer)
    except OutOfTime:
        return _scrubbed(Reduction(reducer, oracle, "budget"))
    except KeyboardInterrupt:
        return _scrubbed(Reduction(reducer, oracle, "interrupted"))
    return Reduction(reducer, oracle, None)


def _scrubbed(reduction: Reduction) -> Reduction:
    reducer = reduction.reducer
    reducer.hooks = replace(reducer.hooks, deadline=None)
    try:
        if reduction.stopped == "budget":
            with suppress(Drifted):
                reducer.check_on_control()
        else:
            log.warning(
                "stopping: scrubbing and verifying what there is; interrupt again to write it as it is"
            )
        search(reducer, AFTER_A_STOP)
    except KeyboardInterrupt:
        return replace(reduction, stopped="interrupted", is_scrubbed=False)
    return reduction
