"""Owns the best trace so far, and everything that a pass should not have to think about."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from structlog.contextvars import bound_contextvars

from clmin.errors import DidNotFail, OutOfTime
from clmin.failure.rate import REJECT, REJECT_FINALLY, Rate, Tally
from clmin.logs import log
from clmin.offers import Offer
from clmin.pending import in_threads
from clmin.reduce.contract import Edit, Search, SearchOptions, Terms, becoming
from clmin.reduce.drift import Drifted, DriftWatch
from clmin.reduce.guard import Guard
from clmin.reduce.oracle import Oracle, real_errors
from clmin.reduce.order import is_simpler, source_tokens
from clmin.reduce.speculation import Walk
from clmin.reduce.tester import CandidateTester
from clmin.trace.dependencies import is_well_formed
from clmin.trace.failure import Failure
from clmin.trace.model import Trace

_REFUSALS_BEFORE_AUDIT = 12
_CHEAP_CALLS = 10_000  # whose replay costs no more than a few process starts
_RUNS_TO_START, _RUNS_TO_FINISH = 3, 20


class Backtracked(Exception):
    """The best trace had stopped failing, so what the running pass knew is out of date."""


@dataclass
class PassStatistics:
    attempts: int = 0  # replays
    wins: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Hooks:
    improved: Callable[[Trace], None] = lambda trace: None
    progressed: Callable[[str], None] = lambda current_pass: None
    is_out_of_time: Callable[[], bool] = bool


class Reducer(Search):
    def __init__(
        self,
        start: Trace,
        target: Failure,
        oracle: Oracle,
        guard: Guard,
        anchors: Collection[int] = (),
        rate: Rate | None = None,
        options: SearchOptions | None = None,
        hooks: Hooks | None = None,
    ) -> None:
        self.best, self.target, self.anchors = start, target, anchors
        self.rate, self.options, self.hooks = rate or Rate(), options or SearchOptions(), hooks or Hooks()
        self.oracle, self.guard, self.jobs, self.new_id = oracle, guard, oracle.jobs, guard.new_id
        self.tester = CandidateTester(oracle, self.rate, self._before_run)
        self.settled, self.thresholds, self.conditions = set(), {}, []
        self.needed_data = set()
        self.statistics: dict[str, PassStatistics] = {}
        self.watches_kernels = False
        self.confirmed: set[int] = set()
        self._current_pass = ""
        self._history = [start]
        self._shown: list[Trace] = []  # fresh runs have shown their rate; the search goes back no further
        self._scrubbed: Trace | None = None
        self._drift = DriftWatch(oracle)
        self._simulates_first = False  # which pays once edits have been seen to make kernels undefined
        self._refusals = 0
        self._most_refusals = math.inf
        self._kernel_errors: tuple[frozenset[str] | None] | None = None

    def _before_run(self) -> None:
        if self.hooks.is_out_of_time():
            raise OutOfTime
        self.hooks.progressed(self._current_pass)

    def run(self, step: Callable[["Reducer"], None]) -> bool:
        """Runs a pass to its end; True if it changed the best trace."""
        self._current_pass = step.__name__
        statistics = self.statistics.setdefault(self._current_pass, PassStatistics())
        before, runs, started = self.best, self.tester.runs, time.monotonic()
        with bound_contextvars(**{"pass": self._current_pass}):
            try:
                while True:
                    with suppress(Backtracked):
                        step(self)
                        return self.best is not before
            finally:
                seconds = time.monotonic() - started
                statistics.attempts += self.tester.runs - runs
                statistics.seconds += seconds
                log.debug("pass ended", calls=self.best.call_count, seconds=round(seconds, 3))

    def offer(self, offers: Iterator[Offer[Edit]], terms: Terms = Terms.USUAL) -> dict[int, bool]:
        self._before_run()  # also with nothing to run, so that a caller who waits notices the deadline
        self._audit_if_due()
        answers, adopts, refused = {}, Terms.PROBE not in terms, 0
        is_guess = Terms.UNCHECKED | Terms.PROBE in terms
        is_watched = not terms & (Terms.CLEAN | Terms.UNCHECKED)
        reject = REJECT_FINALLY if Terms.FINAL in terms else REJECT
        with closing(Walk(self.best, offers, self.tester, partial(self._admit, terms), adopts)) as walk:
            while (question := walk.current) and refused < self._most_refusals:
                self._refusals += self.tester.known(question.candidate) is None
                if self._checks_meanwhile(terms):
                    walk.start()
                    self._keeps_kernels_defined(question.candidate)
                fails = walk.fails(reject) or (
                    Terms.TWICE in terms and self.tester.fails_again(question.candidate)
                )
                is_accepted = fails and (not is_watched or self._keeps_kernels_defined(question.candidate))
                is_accepted = is_accepted and (is_guess or self._drift.allows(question.candidate))
                if is_accepted == fails:
                    answers[question.offer.label] = fails
                if is_accepted and adopts:
                    self._note_kernel_errors(question.candidate, is_watched)
                    self._adopt(question.candidate)
                refused += not is_accepted
                walk.advance(is_accepted)
                if walk.current:
                    self._audit_if_due()
        return answers

    def _checks_meanwhile(self, terms: Terms) -> bool:
        return Terms.LIKELY in terms and self.jobs > 1

    def _admit(self, terms: Terms, candidate: Trace, base: Trace) -> Trace | None:
        assert len(candidate.calls) > 1000 or is_well_formed(candidate), self._current_pass
        any_size = bool(terms & (Terms.ANY_SIZE | Terms.PROBE))
        if not (any_size or is_simpler(candidate, base)) or not (mended := self.guard.admit(candidate, base)):
            return None
        # The simulator goes first, so that a kernel which now leaves its buffers never reaches a device.
        if Terms.CLEAN in terms and real_errors(self.oracle.kernel_errors(mended)) != frozenset():
            return None
        is_watched = self._simulates_first and not terms & (Terms.CLEAN | Terms.UNCHECKED)
        if is_watched and not (self._checks_meanwhile(terms) or self._keeps_kernels_defined(mended)):
            return None
        return mended if mended is candidate or any_size or is_simpler(mended, base) else None

    def _adopt(self, trace: Trace) -> None:
        self._history.append(trace)
        self.best, self._refusals = trace, 0
        self.statistics.setdefault(self._current_pass, PassStatistics()).wins += 1
        log.debug(
            "adopted", candidate=self.tester.name(trace), calls=trace.call_count, tokens=source_tokens(trace)
        )
        self.hooks.improved(trace)

    def _admitted(self, versions: Sequence[Trace]) -> dict[int, Trace]:
        return {
            i: each for i, version in enumerate(versions) if (each := self.guard.admit(version, self.best))
        }

    def screen(self, versions: Sequence[Trace]) -> list[bool]:
        self._before_run()
        admitted = self._admitted(versions)
        is_steady = admitted and self.rate.bound is None
        guesses = self.oracle.guesses(self.best, list(admitted.values())) if is_steady else ()
        answers = {i: guess for i, guess in zip(admitted, guesses, strict=False) if guess is not None}
        self.tester.runs += bool(answers)
        alone = (Offer(becoming(each), None, label=i) for i, each in admitted.items() if i not in answers)
        answers |= self.offer(alone, Terms.PROBE | Terms.UNCHECKED)
        return [answers.get(i, False) for i in range(len(versions))]

    def are_defined(self, versions: Sequence[Trace]) -> list[bool]:
        self._before_run()
        admitted = self._admitted(versions)
        allowed = self._allowed_errors() if self.watches_kernels else None
        guesses = () if allowed is None else self.oracle.guessed_errors(self.best, list(admitted.values()))
        guessed = dict(zip(admitted, guesses, strict=False))

        def is_defined(index: int) -> bool:
            if allowed is not None and (errors := guessed.get(index)) is not None:
                return errors <= allowed
            return index in admitted and self._keeps_kernels_defined(admitted[index])

        return in_threads(is_defined, range(len(versions)), self.jobs)

    def breaks_no_rule(self, candidate: Trace) -> bool:
        return not self.guard.new_findings(candidate)

    def read_back(self, probe: Trace) -> Mapping[int, bytes]:
        admitted = self.guard.admit(probe, self.best)
        return self.oracle.read_back(admitted) if admitted else {}

    def printed_in_simulator(self, probe: Trace) -> str | None:
        return None if self.has_unchecked_kernels() else self.oracle.printed_in_simulator(probe)

    def sample(self, candidate: Trace, runs: int) -> Tally:
        admitted = self.guard.admit(candidate, self.best)
        return self.tester.sample(admitted, lambda tally: tally.runs >= runs) if admitted else Tally()

    def rate_dropped(self) -> bool:
        return self.tester.rate_dropped(self.best)

    def adopt_if_likelier(self, candidate: Trace) -> None:
        admitted = self.guard.admit(candidate, self.best)
        if (
            admitted
            and (tally := self.tester.if_likelier(admitted, self.best))
            and self._drift.allows(admitted)
        ):
            self.rate.is_flaky = True
            self._adopt(admitted)
            self.raise_rate(tally)

    def raise_rate(self, tally: Tally) -> None:
        self.rate.raised(tally)
        self._shown.append(self.best)

    def _allowed_errors(self) -> frozenset[str] | None:
        """Returns those that a candidate may have: what the kernels have had all along."""
        if self._kernel_errors is None:
            self._kernel_errors = (self.oracle.kernel_errors(self.best),)
        return self._kernel_errors[0]

    def _note_kernel_errors(self, win: Trace, was_checked: bool) -> None:
        """An error that has gone may not come back. Kernels that could not be checked get a new chance."""
        if not was_checked:
            self._kernel_errors = None
        elif self.watches_kernels and self._kernel_errors and self._kernel_errors[0]:
            self._kernel_errors = (self.oracle.kernel_errors(win),)

    def has_unchecked_kernels(self) -> bool:
        return self.best.launches_kernels and self._allowed_errors() is None

    def _keeps_kernels_defined(self, candidate: Trace) -> bool:
        if not self.watches_kernels:
            return True
        if not self.best.launches_kernels and self.oracle.kernel_errors(candidate) == frozenset():
            return True  # and the best trace, which may be far longer, need not be compiled
        if (before := self._allowed_errors()) is not None:
            after = self.oracle.kernel_errors(candidate)
        elif (before := self.oracle.source_errors(self.best)) is not None:
            after = self.oracle.source_errors(candidate)
        else:
            return True
        if not (is_defined := after is not None and after <= before):
            self._simulates_first = True
            log.debug("refused for its kernels", candidate=self.tester.name(candidate), errors=after)
        return is_defined

    def check_for_flakiness(self) -> None:
        # Whether damage to the heap is noticed depends on its layout, so one failing run proves little.
        if self.target.heap_corruption and not self.guard.keeps_malloc_checks:
            self.tester.estimate(self._history[0])
        if self.rate.bound is None:
            with suppress(Backtracked):
                self.audit(_RUNS_TO_START)

    def confirm_best(self) -> None:
        with suppress(Backtracked), self.oracle.undisturbed():
            self.audit(_RUNS_TO_FINISH)
            self.confirmed.add(self.best.key)

    def check_soundness(self) -> None:
        """If the best trace is not sound, goes back to one that is and raises Drifted."""
        if (length := self._drift.sound_length(self._history)) < len(self._history):
            del self._history[length:]
            self.best, self._kernel_errors = self._history[-1], None
            self.settled.clear()
            self.thresholds.clear()
            log.debug("drifted", calls=self.best.call_count)
            self.hooks.improved(self.best)
            raise Drifted

    def note_scrubbed(self) -> None:
        self._scrubbed = self.best

    @property
    def is_scrubbed(self) -> bool:
        return any(trace is self._scrubbed for trace in self._history)

    def hurry(self, most_refusals: int) -> None:
        """From now on nothing is audited, and a search for an edit gives up after so many refusals."""
        self._most_refusals = most_refusals
        self._drift.stop()

    def _audit_if_due(self) -> None:
        if self._drift.is_due:
            self.check_soundness()
        if self._refusals >= _REFUSALS_BEFORE_AUDIT and self._most_refusals == math.inf:
            self.audit(1)

    def _estimate(self) -> None:
        """Measures the rate on the earliest best trace that is cheap to replay, and does fail again."""
        history = self._history
        for index, trace in enumerate(history):
            if len(trace.calls) <= _CHEAP_CALLS < len(history[0].calls):
                with suppress(DidNotFail):
                    return self.tester.estimate(trace)
                del history[index:]
                break
        return self.tester.estimate(history[0])

    def _estimate_on_last_shown(self) -> int:
        """Returns how much of the history is sure to stay. The bound may have been too high even for that."""
        history = self._history
        while self._shown:
            shown = self._shown[-1]
            if length := next((i + 1 for i, trace in enumerate(history) if trace is shown), 0):
                # If time runs out now, this is the result.
                self.best = shown
                with suppress(DidNotFail):
                    self.rate.lowered(self.tester.measure(shown))
                    return length
                del history[max(1, length - 1) :]
            self._shown.pop()
        self._estimate()
        return 1

    def audit(self, most_runs: int) -> None:
        """Makes sure that the best trace still fails. If not, goes back and raises Backtracked."""
        self._refusals = -_REFUSALS_BEFORE_AUDIT * (3 if self.rate.bound else 1)
        history, kept = self._history, 1
        if self.tester.still_fails(self.best, most_runs, REJECT_FINALLY):
            self._shown += [self.best] if self.rate.bound is not None and len(history) > 1 else []
            return
        self.tester.forget()
        if self.rate.bound is not None:
            if not (self._shown and self._shown[-1] is self.best):
                del history[max(1, len(history) - 1) :]
            kept = self._estimate_on_last_shown()
        elif self.oracle.drop_shortcuts(self.best):
            self.settled.clear()
        elif not self.oracle.retry_in_fresh_process(self.best):
            self._estimate()
        while len(history) > kept and not self.tester.still_fails(history[-1], 1, REJECT):
            history.pop()
        self.best = history[-1]
        log.debug("went back", calls=self.best.call_count, bound=self.rate.bound)
        self.hooks.improved(self.best)
        raise Backtracked
