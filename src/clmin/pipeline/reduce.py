"""The second stage: runs the search, with real replays for its oracle."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from msgspec.structs import replace as replace_fields

from clmin.api.model import Effect
from clmin.api.table import has_effect
from clmin.check.evidence import Evidence, Weight
from clmin.check.testimony import Testimony
from clmin.errors import OutOfTime
from clmin.failure.classify import Observation
from clmin.logs import log
from clmin.pending import Pending
from clmin.pipeline.budget import Budget
from clmin.pipeline.control import Controls
from clmin.pipeline.kernel_check import KernelCheck
from clmin.pipeline.options import ShrinkOptions
from clmin.pipeline.overruns import find_overrun, may_be_overrun
from clmin.pipeline.patience import Patience
from clmin.pipeline.peers import Peer, votes
from clmin.pipeline.primer import can_prime
from clmin.pipeline.priming import Priming
from clmin.pipeline.render import Case
from clmin.pipeline.reproduce import Baseline
from clmin.pipeline.runner import Conditions, Runner, judged
from clmin.pipeline.work_directory import WorkDirectory
from clmin.reduce.contract import SearchOptions
from clmin.reduce.drift import Drifted
from clmin.reduce.passes.arguments import forget_unused
from clmin.reduce.reducer import Hooks, Reducer
from clmin.reduce.search import AFTER_A_STOP, TO_A_SENDABLE_LENGTH, search
from clmin.render import privacy
from clmin.render.result import EarlyStop
from clmin.replay.devices import Listing, for_any_device_type
from clmin.replay.encoding import Mode
from clmin.replay.outcome import Stop
from clmin.trace.model import Trace

_RUNS_TO_BE_SURE = 4
_COLDER = 10  # how many times longer a run takes with an empty cache
_REFUSALS_AFTER_A_STOP = 3  # in each search of the scrubber
_REPLAYS_TO_SCRUB, _SECONDS_TO_COMPILE_AND_WRITE = 2, 2.0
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
        self.latest, self._failing = baseline.seen, baseline.trace  # the last run that showed the failure
        self.patience = Patience(baseline, timeout)
        failure, found = self.target.failure, baseline.conditions
        self.conditions = replace(
            self.patience.limits(baseline.trace, found),
            total_seconds=0,
            # A candidate that passes fills the cache, and a cached build cannot fail.
            cold=found.cold or (has_effect(failure.call, Effect.COMPILES) and failure.address == "stack"),
            fresh=found.fresh or bool(failure.heap_corruption),
        )
        self._priming = Priming(
            self.conditions.cold or has_effect(failure.call, Effect.COMPILES) or failure.kind == "mismatch"
        )
        self._priming.note_built(baseline.trace)
        self.kernel_check = KernelCheck(runner)
        self.printed_in_simulator = self.kernel_check.printed
        self.kernel_errors = self.kernel_check.kernel_errors

    @property
    def jobs(self) -> int:
        return self.runner.workers.jobs

    @property
    def seconds_to_verify(self) -> float:
        """For compiling repro.c, one run of each repro with a cold cache, and writing the result."""
        patience = self.patience
        run = min(patience.longest_failing_seconds, _COLDER * self.latest.outcome.seconds)
        return _SECONDS_TO_COMPILE_AND_WRITE + 2 * run + patience.hang_seconds * patience.is_waited_out

    def start(self, trace: Trace) -> Pending[bool]:
        ticket = self._work.note_running(trace)
        if ticket is None:
            return Pending(lambda: False)
        run = self._test(trace)
        verdict = judged(run, lambda seen: self._is_target(trace, seen), "replayed", calls=trace.call_count)

        def result() -> bool:
            shows_target = verdict.result()[1]
            self._work.note_finished(ticket)
            return shows_target

        def cancel() -> None:
            run.cancel()
            self._work.note_finished(ticket)

        return Pending(result, cancel)

    def _test(self, trace: Trace) -> Pending[Observation]:
        conditions, priming = self.patience.limits(trace, self.conditions), self._priming
        # Priming is probed with the trace that failed last.
        if (
            trace is self.original
            or conditions.fresh
            or not can_prime(self._failing)
            or not priming.suits(trace)
        ):
            return self.runner.test(trace, conditions)
        primed = replace(conditions, primed=True)

        def shows_target(seen: Observation) -> bool:
            return seen.failed and self.target.matches(seen.failure)

        def trusted(seen: Observation) -> Observation:
            # A refusal counts once the failure has been seen in a primed process.
            if not priming.is_probed:
                priming.is_on = shows_target(seen) or shows_target(
                    self.runner.test(self._failing, primed).result()
                )
                priming.is_probed = True
            return seen if priming.is_on else self.runner.test(trace, conditions).result()

        return self.runner.test(trace, primed).then(trusted)

    def drop_shortcuts(self, trace: Trace) -> bool:
        if self.patience.lengthen(trace):
            return True
        was_to_blame = self._priming.is_on and self._priming.was_primed(trace)
        self._priming.is_on &= not was_to_blame
        return was_to_blame

    def _is_target(self, trace: Trace, seen: Observation) -> bool:
        if trace is self.original and self.target.is_variation(seen.failure):
            self.target = self.target.widened(seen.failure)
        if is_target := self.target.matches(seen.failure):
            self.latest, self._failing = seen, trace
        elif seen.outcome.stopped not in (Stop.STALL, Stop.TIMEOUT):
            self._work.save_other(trace, seen.failure)
        self.patience.note(trace, seen, is_target)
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
    budget: Budget
    stopped: EarlyStop | None
    is_scrubbed: bool = True

    def _evidence(self, testimony: Testimony, witnesses: Sequence[Peer]) -> Evidence:
        oracle, best = self.oracle, self.reducer.best
        with suppress(OutOfTime), self.budget.enforced(lambda: oracle.seconds_to_verify / 2):
            if not self.stopped:
                is_about_answer = oracle.target.failure.kind in ("error", "mismatch")
                test = partial(oracle.runner.goal.test_on, oracle.runner)
                runs = {
                    peer: test(peer, best, oracle.controls.conditions)
                    for peer in witnesses
                    if is_about_answer
                }
                evidence = self._about_kernels() if best.launches_kernels else Evidence(is_minimal=True)
                return replace(
                    evidence, testimony=votes(testimony, {peer: run.result() for peer, run in runs.items()})
                )
        return Evidence(testimony=testimony)

    def _about_kernels(self) -> Evidence:
        reducer, oracle, best = self.reducer, self.oracle, self.reducer.best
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

    def case(self, witnesses: Sequence[Peer] = (), own: Listing | None = None) -> Case:
        """Returns the best trace, ready to be rendered. `own` lists the failing driver's devices."""
        reducer, oracle = self.reducer, self.oracle
        best, seen, runner = reducer.best, oracle.latest, oracle.runner
        concluded = runner.goal.conclude(runner, best, oracle.conditions, reducer.new_id())
        controls = oracle.controls.found if self.stopped else oracle.controls.peers
        final = for_any_device_type(concluded.trace, own) if controls and own else concluded.trace
        failure, calls = oracle.target.failure, {call.id: call for call in final.calls}
        if said := concluded.matched or concluded.mismatch:
            failure = replace_fields(failure, message=str(said))
        failing = [calls[call_id] for call_id in seen.call_ids if call_id in calls]
        failing.sort(key=lambda call: call.function.name != failure.call)
        return Case(
            privacy.stripped(forget_unused(final)),
            replace_fields(failure, calls=seen.failure.calls),
            tuple(call.id for call in failing),
            self._evidence(concluded.testimony, witnesses),
            reducer.rate,
            hang_seconds=oracle.patience.hang_seconds,
            spin_seconds=oracle.patience.spin_seconds,
            is_waited_out=seen.outcome.stopped is Stop.STALL,
            replay_seconds=seen.outcome.seconds,
            conditions=() if self.stopped else tuple(reducer.conditions),
            scrubbed=self.is_scrubbed,
            watched_error=runner.goal.watched_error,
            mismatch=concluded.mismatch,
            control=next(iter(controls), None),
        )


def reduce(
    baseline: Baseline, oracle: ReplayOracle, options: ShrinkOptions, hooks: Hooks, budget: Budget
) -> Reduction:
    """Searches until nothing is left to try, the budget is nearly spent or the user interrupts."""
    choices = SearchOptions(options.keep_names, options.use_cvise, options.thorough)
    start, failure, anchors = baseline.trace, baseline.target.failure, baseline.seen.call_ids

    def kept_back() -> float:
        is_scrubbed = reducer.is_scrubbed
        return oracle.seconds_to_verify + _REPLAYS_TO_SCRUB * oracle.patience.seconds_per_try * (
            not is_scrubbed
        )

    timed = replace(hooks, is_out_of_time=lambda: budget.left < kept_back())
    reducer = Reducer(start, failure, oracle, baseline.guard, anchors, baseline.rate, choices, timed)
    # Under other conditions they might fail after all.
    if not (oracle.conditions.fresh or oracle.conditions.cold):
        for refused in baseline.refused:
            reducer.judge.note_pass(refused)
    stopped: EarlyStop
    try:
        if baseline.is_smaller:
            hooks.improved(start)
        with budget.enforced(kept_back):
            search(reducer)
        return Reduction(reducer, oracle, budget, None)
    except OutOfTime:
        stopped = "budget"
    except KeyboardInterrupt:
        stopped = "interrupted"
        budget.cut_to(0)
        log.warning("stopped; scrubbing and verifying what there is. Interrupt again to write it as it is")
    reducer.hooks = hooks
    try:
        if stopped == "budget":
            with suppress(Drifted, OutOfTime), budget.enforced(lambda: oracle.seconds_to_verify / 2):
                reducer.check_on_control()
            reducer.hurry(sys.maxsize)
            search(reducer, TO_A_SENDABLE_LENGTH)
        reducer.hurry(_REFUSALS_AFTER_A_STOP)
        search(reducer, () if reducer.is_scrubbed else AFTER_A_STOP)
    except KeyboardInterrupt:
        return Reduction(reducer, oracle, budget, "interrupted", is_scrubbed=False)
    return Reduction(reducer, oracle, budget, stopped)
