"""Guesses which versions of a program keep the failure, with one build for several of them.

Nothing is adopted on a guess. The best trace is built with every batch. If no version fails, it must.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import ceil

from clmin.api.model import Effect
from clmin.api.table import has_effect
from clmin.compare.answers import Answers, WrongData, ask
from clmin.compare.reference import ANSWERS, DiffersFromReference
from clmin.failure.classify import Observation
from clmin.failure.target import Target
from clmin.logs import log
from clmin.oclgrind.checker import Checker, KernelReport
from clmin.offers import halves
from clmin.pending import Pending, in_threads
from clmin.reduce.order import source_tokens
from clmin.run.runner import Conditions, Runner
from clmin.run.time_limits import BRIEF_SECONDS
from clmin.search.batch import Batch, can_batch
from clmin.trace.failure import PASS, FailureKind
from clmin.trace.model import Trace

_MOST_TOKENS = 8000  # in a batch; from about there, a build's time goes with the length of its source
_FEWEST_VERSIONS = 2
_SLOWEST_SIMULATED_CALL = 2 * BRIEF_SECONDS  # a stand-in ran the whole original in half of that
_MOST_CHECKED = 6  # versions in one run of the checker, which then takes twice as long as for one
Guess = bool | None


def _by_version(
    batch: Batch, start: Callable[[Trace], Pending[Answers]], first: int = 0
) -> Pending[list[Answers]]:
    """Gives each version's answers, under its own ids, and goes on after one that ends the run.

    The list is empty if the program is not built.
    """

    def split(whole: Answers) -> list[Answers]:
        found = list[Answers]()
        is_built = all(whole.statuses.get(call.id) == 0 for call in batch.opening.calls_that(Effect.COMPILES))
        for number, part in enumerate(batch.parts[first:] if is_built else (), first):
            later = (call.id for each in batch.parts[number + 1 :] for call in each.values())
            last = [call for call in part.values() if call.is_opencl][-1]
            has_ended = any(map(whole.statuses.__contains__, later)) or whole.seen.passed
            has_ended |= number + 1 < len(batch.parts) and whole.statuses.get(last.id) == (last.status or 0)
            data = {old: whole.data[call.id] for old, call in part.items() if call.id in whole.data}
            found.append(replace(whole, data=data, seen=Observation(PASS) if has_ended else whole.seen))
            if not has_ended:
                rest = _by_version(batch, start, number + 1).result() if number + 1 < len(batch.parts) else []
                return found + rest
        return found

    return start(batch.starting_at(first)).then(split)


def _differ(goal: DiffersFromReference, got: Answers, expected: Answers) -> bool:
    has_answers = all(each.seen.passed and goal.focus.is_answered(each) for each in (got, expected))
    return has_answers and bool(goal.focus.find(got, expected))


def _room_beside(best: Trace) -> int:
    return _MOST_TOKENS // max(1, source_tokens(best)) - 1


def guessed_reports(
    checker: Checker, best: Trace, versions: Sequence[Trace], jobs: int
) -> list[KernelReport | None]:
    """Checks several versions in one run. Returns None for each that has to be checked alone."""
    size, known = min(_room_beside(best), _MOST_CHECKED), checker.known(best)
    if min(size, len(versions)) < _FEWEST_VERSIONS or not known or known.obstacle or not can_batch(best):
        return [None] * len(versions)

    def reports(part: Sequence[Trace]) -> Sequence[KernelReport | None]:
        batch = Batch.of([*part, best])
        findings = checker.glance(batch.starting_at(0), known, len(batch.parts))
        *found, last = (
            KernelReport(tuple(each for each in findings or () if batch.version_at(each.position) == number))
            for number in range(len(batch.parts))
        )
        # Otherwise the versions have got in each other's way.
        return found if findings is not None and {*last.findings} <= {*known.findings} else [None] * len(part)

    count = ceil(len(versions) / size)
    parts = [versions[n * len(versions) // count : (n + 1) * len(versions) // count] for n in range(count)]
    return [report for part in in_threads(reports, parts, jobs) for report in part]


class Screening:
    def __init__(self, runner: Runner, target: Target) -> None:
        self._runner, failure, goal = runner, target.failure, runner.goal
        is_value = isinstance(goal, DiffersFromReference) and isinstance(goal.focus, WrongData)
        # Damage to the heap shows in a later version. A crash of the compiler before any launch tells of no
        # version, or keeps the build from the cache.
        is_early = any(has_effect(failure.call, each) for each in (Effect.COMPILES, Effect.MAKES_KERNELS))
        is_crash = failure.kind is FailureKind.SIGNAL and not (
            failure.heap_corruption or is_early or goal.kind
        )
        self._is_on = is_value or is_crash

    def guesses(
        self, best: Trace, versions: Sequence[Trace], target: Target, conditions: Conditions
    ) -> list[Guess]:
        """Returns None for each that has to be tried alone."""
        room, goal = _room_beside(best), self._runner.goal
        asking = replace(conditions, mode=ANSWERS, primed=True)
        if not (self._is_on and min(room, len(versions)) >= _FEWEST_VERSIONS and can_batch(best)):
            return [None] * len(versions)
        runs_each = 1 + (isinstance(goal, DiffersFromReference) and not goal.stand_in)
        count = max(ceil(len(versions) / room), self._runner.workers.jobs // runs_each)
        size = max(_FEWEST_VERSIONS, ceil(len(versions) / count))
        started = [
            self._start(best, versions[at : at + size], target, asking)
            for at in range(0, len(versions), size)
        ]
        # After a crash a batch goes on in another run, which should not wait for the other batches.
        parts = in_threads(lambda run: run.result(), started, len(started))
        return [guess for part in parts for guess in part]

    def _failing(self, batch: Batch, target: Target, conditions: Conditions) -> Pending[list[bool]]:
        """The list is empty if the program is not built."""
        runner, goal = self._runner, self._runner.goal
        got = _by_version(batch, lambda trace: ask(runner, trace, conditions))
        if not isinstance(goal, DiffersFromReference):
            return got.then(lambda found: [a.seen.failed and target.matches(a.seen.failure) for a in found])
        # An edit can make a kernel endless there too.
        witness, elsewhere = goal.stand_in or goal.reference, replace(conditions, cold=False)
        if goal.stand_in:
            elsewhere = replace(elsewhere, stall_seconds=_SLOWEST_SIMULATED_CALL)
        expected = _by_version(batch, lambda trace: witness.replay(runner, trace, elsewhere).then(Answers.of))

        def compared(answers: list[Answers]) -> list[bool]:
            if not answers:
                expected.cancel()
            return list(map(partial(_differ, goal), answers, expected.result())) if answers else []

        return got.then(compared)

    def _start(
        self, best: Trace, versions: Sequence[Trace], target: Target, conditions: Conditions
    ) -> Pending[list[Guess]]:
        if len(versions) < _FEWEST_VERSIONS:
            return Pending(lambda: [None] * len(versions))
        batch, goal = Batch.of([*versions, best]), self._runner.goal
        is_simulated = isinstance(goal, DiffersFromReference) and goal.stand_in

        def judged(found: list[bool]) -> list[Guess]:
            log.debug("screened", versions=len(versions), failing="".join(".x"[each] for each in found))
            if len(found) < len(versions):  # one of them does not compile
                parts = [self._start(best, part, target, conditions) for part in halves(versions)]
                return [guess for part in parts for guess in part.result()]
            of_best = replace(batch, parts=batch.parts[-1:])
            if any(found) or any(self._failing(of_best, target, conditions).result()):
                return [*found]
            if is_simulated and isinstance(goal, DiffersFromReference):
                goal.stand_in = None
            else:
                self._is_on = False
            return [None] * len(versions)

        return self._failing(replace(batch, parts=batch.parts[:-1]), target, conditions).then(judged)
