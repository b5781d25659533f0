"""The second stage: runs the search, with real replays for its oracle."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from msgspec.structs import replace as replace_fields

from clmin.api.model import Effect
from clmin.api.table import has_effect
from clmin.failure.classify import Observation
from clmin.pending import Pending
from clmin.pipeline import simulator
from clmin.pipeline.control import Controls
from clmin.pipeline.options import ShrinkOptions
from clmin.pipeline.peers import Peer, votes
from clmin.pipeline.render import Case
from clmin.pipeline.reproduce import Baseline
from clmin.pipeline.runner import HANG_SECONDS, Conditions, Runner, judged
from clmin.pipeline.work_directory import WorkDirectory
from clmin.reduce.contract import SearchOptions
from clmin.reduce.drift import Drifted
from clmin.reduce.passes.arguments import forget_unused
from clmin.reduce.reducer import Hooks, OutOfTime, Reducer
from clmin.reduce.search import search
from clmin.render import privacy
from clmin.render.result import EarlyStop
from clmin.replay.devices import Listing, for_any_device_type
from clmin.replay.encoding import Mode
from clmin.replay.outcome import Stop
from clmin.trace.model import Trace
from clmin.trace.races import has_races

_SLOWER = 10  # how many times longer than the slowest call seen a call may take
_LEAST_HANG_SECONDS, _LEAST_STALL_SECONDS = 1.0, 15.0
_LONGER_LOOP = 5  # a failure that strikes at random takes this many times its mean once in 150 runs
_RUNS_TO_BE_SURE = 4
_USUAL_STACK = 8 << 20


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
        self.target, self._original = baseline.target, baseline.trace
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
        self.kernel_errors = simulator.Simulator(runner).kernel_errors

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
        if trace is self._original and self.target.is_variation(seen.failure):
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

    def case(self, timeout: float | None, witnesses: Sequence[Peer] = (), own: Listing | None = None) -> Case:
        """Returns the best trace, ready to be rendered. `own` lists the failing driver's devices."""
        reducer, oracle, is_complete = self.reducer, self.oracle, not self.stopped
        best, seen, runner = reducer.best, oracle.latest, oracle.runner
        # An error that Oclgrind could not have seen before the kernels' data changed may be of our making.
        is_checkable = is_complete and best.launches_kernels and not reducer.has_unchecked_kernels()
        kernels = simulator.opinion(oracle.kernel_errors(best) if is_checkable else None)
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
            kernels,
            reducer.rate,
            # Slow is not hung: unless the threads are provably stuck, the repro is given ample time.
            hang_seconds=timeout or max(HANG_SECONDS / 2, oracle.conditions.stall_seconds),
            replay_seconds=seen.outcome.seconds,
            conditions=tuple(_conditions(reducer)) if is_complete else (),
            scrubbed=is_complete,
            watched_error=runner.goal.watched_error,
            mismatch=concluded.mismatch,
            testimony=testimony,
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
        with suppress(Drifted):
            reducer.check_on_control()
        return Reduction(reducer, oracle, "budget")
    except KeyboardInterrupt:
        return Reduction(reducer, oracle, "interrupted")
    return Reduction(reducer, oracle, None)


def _size_in_words(size: int) -> str:
    return f"{size >> 20} MiB" if size % (1 << 20) == 0 else f"{size >> 10} KiB"


def _conditions(reducer: Reducer) -> Iterator[str]:
    """Each of these was tried away by a pass, and the failure went with it."""
    best = reducer.best
    threads = {call.thread for call in best.calls if not call.callback} - {0}
    for size in sorted({best.threads[n].stack for n in threads if n in best.threads} - {0, _USUAL_STACK}):
        yield f"It needs a thread with a {_size_in_words(size)} stack; it passes with an 8 MiB stack."
    if has_races(best):
        yield "It needs calls from two threads at the same moment."
    for loop in dict.fromkeys(call.loop for call in best.calls if call.loop):
        if threshold := reducer.thresholds.get(loop.name):
            margin = f"the repro makes {loop.times:,}, as a margin"
            yield f"It needs about {threshold:,} rounds of the loop here; {margin}."
        else:
            yield f"It comes by chance, so the repro makes {loop.times:,} rounds to bring it out."
