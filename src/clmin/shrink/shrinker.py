"""Owns the best trace so far, and everything that a pass should not have to think about."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field

from clmin.check.launches import LAUNCHES
from clmin.errors import DidNotFail
from clmin.offers import Offer
from clmin.oracle.statistics import REJECT, REJECT_FOR_GOOD, Tally
from clmin.shrink.guard import Guard
from clmin.shrink.judge import Judge
from clmin.shrink.oracle import Oracle
from clmin.shrink.order import is_simpler
from clmin.shrink.speculation import Edit, Walk
from clmin.trace.dependencies import is_well_formed
from clmin.trace.failure import Failure
from clmin.trace.model import Trace

_REFUSALS_BEFORE_AUDIT = 12
_WORTH_SPECULATING_SECONDS = 0.03


class OutOfTime(Exception):
    """The budget is spent; the best trace so far stands."""


class WentBack(Exception):
    """The best trace had stopped failing, so what the running pass knew is out of date."""


@dataclass
class PassStatistics:
    attempts: int = 0  # replays
    wins: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Hooks:
    improved: Callable[[Trace], None] = lambda trace: None
    progressed: Callable[["Shrinker"], None] = lambda shrinker: None
    deadline: float | None = None  # by time.monotonic()
    confirming: Callable[[], AbstractContextManager[None]] = nullcontext  # around the last check of a result


@dataclass
class Evidence:
    """What the search learned about the failure, for the report."""

    original_rate: Tally | None = None  # set when the failure is flaky
    thresholds: dict[str, int] = field(default_factory=dict)  # loop -> the fewest rounds seen to fail
    scrubbed: bool = False


class Shrinker:
    """A pass is a function that takes a Shrinker, reads `best`, and offers candidates made from it.

    A candidate is a well-formed trace whose calls keep their ids. It becomes `best` only if it is
    simpler, breaks no new rule and shows the target failure. Offering one twice costs nothing, and a
    pass need not know whether replays run in parallel or how often one must be repeated.
    """

    def __init__(
        self,
        start: Trace,
        target: Failure,
        oracle: Oracle,
        guard: Guard,
        anchors: Collection[int] = (),
        hooks: Hooks | None = None,
    ) -> None:
        self.target, self.oracle, self.guard = target, oracle, guard
        self.anchors = anchors  # the calls in flight at the failure
        self.hooks = hooks or Hooks()
        self.judge = Judge(oracle, self._before_run)
        self.evidence = Evidence()
        self.statistics: dict[str, PassStatistics] = {}
        self.current_pass = ""
        self.is_thorough = False  # spend builds on edits to source that seldom pay
        self.is_chancy = False  # the failure comes by chance, though a loop may now make it certain
        # Once kernels, their data or their sizes can change, each win is checked for undefined behaviour.
        self.watches_kernels = False
        self.settled: set[object] = set()  # what a costly pass has finished with, and need not redo
        self._history = [start]
        self._refusals = 0
        self._kernel_errors: tuple[frozenset[str] | None] | None = None

    @property
    def best(self) -> Trace:
        return self._history[-1]

    @property
    def replays_are_slow(self) -> bool:
        return self.judge.seconds > _WORTH_SPECULATING_SECONDS * self.judge.runs

    def _before_run(self) -> None:
        if self.hooks.deadline is not None and time.monotonic() > self.hooks.deadline:
            raise OutOfTime
        self.hooks.progressed(self)

    def run(self, shrink_pass: Callable[["Shrinker"], None]) -> bool:
        """Runs a pass to its end; True if it changed the best trace."""
        self.current_pass = shrink_pass.__name__
        statistics = self.statistics.setdefault(self.current_pass, PassStatistics())
        before, runs, started = self.best, self.judge.runs, time.monotonic()
        try:
            while True:
                try:
                    shrink_pass(self)
                    return self.best is not before
                except WentBack:
                    continue
        finally:
            statistics.attempts += self.judge.runs - runs
            statistics.seconds += time.monotonic() - started

    def first(
        self,
        candidates: Iterable[Trace],
        *,
        speculate: bool = True,
        simpler: bool = True,
        for_good: bool = False,
    ) -> int | None:
        """Adopts the first candidate that keeps the failure, and returns its index.

        `for_good` asks for more evidence before refusing a flaky candidate, as nothing will retry it.
        """
        self._audit_if_due()
        found = self._first_failing(candidates, speculate, simpler, for_good)
        if found is None:
            return None
        self.adopt(found[1])
        return found[0]

    def follow(self, offers: Iterator[Offer[Edit]]) -> None:
        """Adopts every offer on its way that keeps the failure. Each must be simpler than the one before."""
        with closing(Walk(self.best, offers, self.judge, self.guard.admit)) as walk:
            while candidate := walk.candidate:
                self._audit_if_due()
                self._refusals += self.judge.known(candidate) is None
                is_accepted = walk.fails() and self._keeps_kernels_defined(candidate)
                if is_accepted:
                    self.adopt(candidate)
                walk.advance(is_accepted)

    def attempt(self, candidate: Trace, *, simpler: bool = True) -> bool:
        return self.first([candidate], simpler=simpler) is not None

    def would_fail(self, candidate: Trace) -> bool | None:
        """Judges without adopting, for a search that must not end at the edge. None: it is invalid."""
        return self.would_each_fail([candidate])[0]

    def would_each_fail(self, candidates: Sequence[Trace]) -> list[bool | None]:
        self._before_run()  # also with nothing to run, so that a caller who waits notices the deadline
        admitted = [self.guard.admit(candidate, self.best) for candidate in candidates]
        trials = [self.judge.start_if_needed(trace) if trace else None for trace in admitted]
        return [
            self.judge.verdict(trace, trial) and (self._keeps_kernels_defined(trace) or None)
            if trace
            else None
            for trace, trial in zip(admitted, trials, strict=True)
        ]

    def apply_all(self, edits: Sequence[Edit]) -> None:
        """Applies as many of the edits as keep the failure: all at once, then by halves."""
        if not edits:
            return
        candidate = self.best
        for edit in edits:
            candidate = edit(candidate)
        if candidate.calls != self.best.calls and not self.attempt(candidate) and len(edits) > 1:
            self.apply_all(edits[: len(edits) // 2])
            self.apply_all(edits[len(edits) // 2 :])

    def adopt(self, trace: Trace) -> None:
        self._history.append(trace)
        self._refusals = 0
        self.statistics.setdefault(self.current_pass, PassStatistics()).wins += 1
        self.hooks.improved(trace)

    def _first_failing(
        self, candidates: Iterable[Trace], speculate: bool, simpler: bool, for_good: bool
    ) -> tuple[int, Trace] | None:
        drawn: list[tuple[int, Trace]] = []

        def admitted() -> Iterator[tuple[int, Trace]]:
            for index, candidate in enumerate(candidates):
                assert len(candidate.calls) > 1000 or is_well_formed(candidate), self.current_pass
                if simpler and not is_simpler(candidate, self.best):
                    continue
                mended = self.guard.admit(candidate, self.best)
                if mended is candidate or (mended and (not simpler or is_simpler(mended, self.best))):
                    drawn.append((index, mended))
                    yield drawn[-1]

        rest = admitted()
        width, reject = self.oracle.jobs if speculate else 1, REJECT_FOR_GOOD if for_good else REJECT
        runs, unjudged = self.judge.runs, list[tuple[int, Trace]]()
        while found := self.judge.first_failing(
            (entry for part in (unjudged, rest) for entry in part), width, reject
        ):
            if self._keeps_kernels_defined(found[1]):
                return found
            unjudged = [entry for entry in drawn if entry[0] > found[0]]
        self._refusals += min(len(drawn), self.judge.runs - runs)
        return None

    def kernel_errors(self) -> frozenset[str] | None:
        """Those that the kernels had before anything in them was changed."""
        if self._kernel_errors is None:
            self._kernel_errors = (
                self.oracle.kernel_errors(self.best) if launches_kernels(self.best) else frozenset(),
            )
        return self._kernel_errors[0]

    @property
    def has_unchecked_kernels(self) -> bool:
        """Then nothing would notice if a smaller or shared buffer sent a kernel out of bounds."""
        return launches_kernels(self.best) and self.kernel_errors() is None

    def adopt_if_clean(self, candidate: Trace) -> bool:
        """For unchecked kernels. With nothing to compare with, the candidate may have no error at all."""
        admitted = self.guard.admit(candidate, self.best)
        # The simulator goes first, so that a kernel which now leaves its buffers never reaches a device.
        is_clean = admitted and self.oracle.kernel_errors(admitted) == frozenset()
        if not (admitted and is_clean and self.judge.verdict(admitted)):
            return False
        self._kernel_errors = (frozenset(),)
        self.adopt(admitted)
        return True

    def _keeps_kernels_defined(self, candidate: Trace) -> bool:
        if (
            not self.watches_kernels
            or not launches_kernels(candidate)
            or (before := self.kernel_errors()) is None
        ):
            return True
        after = self.oracle.kernel_errors(candidate)
        return after is not None and after <= before

    def _audit_if_due(self) -> None:
        if self._refusals >= _REFUSALS_BEFORE_AUDIT:
            self.audit(1)

    def audit(self, most_runs: int) -> None:
        """Makes sure that the best trace still fails. If not, goes back and raises WentBack."""
        self._refusals = -_REFUSALS_BEFORE_AUDIT * (3 if self.judge.rate else 1)
        if self.judge.still_fails(self.best, most_runs, REJECT_FOR_GOOD):
            return
        self.judge.forget()
        if self.judge.rate is not None:
            del self._history[max(1, len(self._history) - 1) :]
        elif not self.oracle.rescue(self.best):
            self.become_flaky()
        while len(self._history) > 1 and not self.judge.still_fails(self.best, 1, REJECT):
            self._history.pop()
        self.hooks.improved(self.best)
        raise WentBack

    def become_flaky(self) -> None:
        tally = self.judge.estimate(self._history[0])
        if tally.failures < 2:
            raise DidNotFail(
                f"the failure came {tally.failures} more times in {tally.runs} replays: too rare to shrink"
            )
        self.judge.rate = tally.lower_bound
        # Otherwise it was a candidate that made a certain failure flaky, and the judge now refuses such.
        if tally.failures < tally.runs:
            self.evidence.original_rate, self.is_chancy = tally, True


def launches_kernels(trace: Trace) -> bool:
    return any(call.name in LAUNCHES and not call.failed for call in trace.calls)
