"""Answers the search's questions with real replays."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from clmin.api.model import Effect
from clmin.api.table import has_effect
from clmin.compare.control import Controls
from clmin.failure.classify import Observation
from clmin.oclgrind.instrument import Choices
from clmin.output.work_directory import WorkDirectory
from clmin.pending import Pending
from clmin.replay.encoding import Mode
from clmin.replay.outcome import Stop
from clmin.run.baseline import Baseline
from clmin.run.experiment import Ending, again_and_again, always_fails
from clmin.run.priming import Priming, can_prime
from clmin.run.runner import Conditions, Runner, judged
from clmin.run.time_limits import BRIEF_SECONDS, TimeLimits, limit_after
from clmin.search.screening import Guess, Screening, guessed_reports
from clmin.trace.failure import FailureKind
from clmin.trace.model import Trace
from clmin.verdict.examiner import Examiner
from clmin.verdict.guard import ObligationGuard

_SECONDS_TO_COMPILE_AND_WRITE = 2 * BRIEF_SECONDS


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
        examiner: Examiner | None = None,
    ) -> None:
        self.controls = controls or Controls(baseline, runner)
        self.runner, self._quiet, self._work = runner, quiet, work
        self.target, self.original = baseline.target, baseline.trace
        self.latest, self._failing = baseline.seen, baseline.trace  # the last run that showed the failure
        self.limits = TimeLimits(baseline, timeout)
        failure, found = self.target.failure, baseline.conditions
        self.conditions = replace(
            self.limits.limits(baseline.trace, found),
            total_seconds=0,
            # A candidate that passes fills the cache, and a cached build cannot fail.
            cold=found.cold or (has_effect(failure.call, Effect.COMPILES) and failure.address == "stack"),
            fresh=found.fresh or bool(failure.heap_corruption),
        )
        self._priming = Priming(
            self.conditions.cold
            or has_effect(failure.call, Effect.COMPILES)
            or failure.kind is FailureKind.MISMATCH
        )
        self._priming.note_built(baseline.trace)
        self._screening = Screening(runner, self.target)
        self.examiner = examiner or Examiner(baseline, runner)
        self._guard = ObligationGuard(self.examiner, baseline.trace, runner.goal.mismatch_in)
        self.kernel_errors, self.source_errors = self._guard.kernel_errors, self._guard.source_errors

    def is_sound(self, trace: Trace) -> bool:
        return self.controls.accept(trace) and self._guard.keeps_obligations(trace)

    def printed_in_simulator(self, trace: Trace) -> str | None:
        checker = self.examiner.checker
        sample = (
            model.start(Choices(), checker.usual_seconds).result()
            if (model := checker.model(trace))
            else None
        )
        return sample.printed if sample and not sample.obstacle else None

    @property
    def jobs(self) -> int:
        return self.runner.workers.jobs

    @property
    def has_primed_workers(self) -> bool:
        return self._priming.is_on and self._priming.is_probed

    @property
    def seconds_to_verify(self) -> float:
        """For compiling repro.c, one run of each repro with a cold cache, and writing the result."""
        limits = self.limits
        run = min(limits.longest_failing_seconds, limit_after(self.latest.outcome.seconds, 0))
        return _SECONDS_TO_COMPILE_AND_WRITE + 2 * run + limits.hang_seconds * limits.is_waited_out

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

    def guesses(self, best: Trace, versions: Sequence[Trace]) -> list[Guess]:
        conditions = self.limits.limits(versions[0], self.conditions)
        return self._screening.guesses(best, versions, self.target, conditions)

    def guessed_errors(self, best: Trace, versions: Sequence[Trace]) -> list[frozenset[str] | None]:
        reports = guessed_reports(self.examiner.checker, best, versions, self.jobs)
        return [self._guard.kinds(report) if report else None for report in reports]

    def _test(self, trace: Trace) -> Pending[Observation]:
        conditions, priming = self.limits.limits(trace, self.conditions), self._priming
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
        if self.limits.lengthen(trace):
            return True
        was_to_blame = self._priming.is_on and self._priming.was_primed(trace)
        self._priming.is_on &= not was_to_blame
        return was_to_blame

    def _is_target(self, trace: Trace, seen: Observation) -> bool:
        has_moved = trace is self._failing and self.target.is_at_another_address(seen.failure)
        if has_moved or (trace is self.original and self.target.is_variation(seen.failure)):
            self.target = self.target.widened(seen.failure)
        if is_target := self.target.matches(seen.failure):
            self.latest, self._failing = seen, trace
        elif seen.outcome.stopped not in (Stop.STALL, Stop.TIMEOUT):
            self._work.save_other(trace, seen.failure)
        self.limits.note(trace, seen, is_target)
        return is_target

    def _always_fails(self, trace: Trace, conditions: Conditions) -> bool:
        self.conditions = conditions
        return always_fails(
            lambda: self.start(trace).then(lambda fails: Ending.FAILS if fails else Ending.PASSES)
        )

    def retry_in_fresh_process(self, trace: Trace) -> bool:
        before = self.conditions
        # Forks share one address layout, so from here on every run is a new process.
        fresh = replace(before, fresh=True)
        if not before.fresh and not before.cold and self._always_fails(trace, fresh):
            return True
        may_be_cached = trace.calls_that(Effect.COMPILES) and not before.cold
        if may_be_cached and self._always_fails(trace, replace(fresh, cold=True)):
            return True
        # A failure that needs the forks' layout is still worth following there.
        self.conditions = fresh
        if before != fresh and not any(self.start(each).result() for each in again_and_again(self.original)):
            self.conditions = before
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
