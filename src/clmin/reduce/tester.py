"""Decides whether a candidate still fails: by one run, or by a sequential test once runs disagree."""

import time
from collections.abc import Callable, Sequence
from functools import reduce

from structlog.contextvars import bound_contextvars

from clmin.errors import DidNotFail
from clmin.failure.rate import Rate, Tally
from clmin.pending import Pending, all_of
from clmin.reduce.oracle import Oracle
from clmin.text import counted
from clmin.trace.model import Trace

_FAILURES_FOR_AN_ESTIMATE = 16
_MOST_RUNS_FOR_AN_ESTIMATE = 600
_FAILURES_FOR_A_GLANCE = 8
_RUNS_TO_BE_CERTAIN = 32
_RUNS_TO_COMPARE, _MORE_RUNS_TO_COMPARE = (10, 20, 30), (60, 120)
_QUICK_SECONDS = 0.25


class CandidateTester:
    def __init__(self, oracle: Oracle, rate: Rate, before_run: Callable[[], None]) -> None:
        self.oracle, self.rate = oracle, rate
        self.runs = 0
        self.seconds = 0.0
        self._before_run = before_run
        self._tallies: dict[int, Tally] = {}
        self._dropped: dict[int, bool] = {}
        self._numbers: dict[int, int] = {}
        self._estimated: Trace | None = None

    def note_pass(self, trace: Trace) -> None:
        """A run that was made before the search began."""
        self._tallies[trace.key] = Tally().add(False)

    def name(self, trace: Trace) -> int:
        """Returns the number under which the candidate appears in the run's events."""
        return self._numbers.setdefault(trace.key, len(self._numbers) + 1)

    def forget(self) -> None:
        self._tallies.clear()
        self._dropped.clear()

    def _start(self, trace: Trace, name: int) -> Pending[bool]:
        self._before_run()
        self.runs += 1
        with bound_contextvars(candidate=name):
            return self.oracle.start(trace)

    def _finish(self, trials: Sequence[Pending[bool]], tally: Tally | None = None) -> Tally:
        started = time.monotonic()
        tally = reduce(Tally.add, all_of(trials), tally or Tally())
        self.seconds += time.monotonic() - started
        return tally

    def known(self, trace: Trace) -> bool | None:
        tally = self._tallies.get(trace.key)
        return None if tally is None else bool(tally.failures)

    def start_ahead(self, trace: Trace) -> Pending[bool]:
        """Starts a run for `verdict`, where one run will decide."""
        return self._start(trace, self.name(trace))

    def verdict(self, trace: Trace, trial: Pending[bool] | None, reject: float) -> bool:
        if self.rate.bound is not None:
            return self._holds(trace, reject, for_candidate=True)
        if trial:
            self._tallies.setdefault(trace.key, self._finish([trial]))
        return bool(self.known(trace))

    def fails_again(self, trace: Trace) -> bool:
        """Gives a trace that has passed its only run a second one."""
        key = trace.key
        if self.rate.bound is None and self._tallies[key].runs == 1:
            self._tallies[key] = self._finish([self.start_ahead(trace)], self._tallies[key])
        return self.rate.bound is None and bool(self._tallies[key].failures)

    def sample(self, trace: Trace, is_enough: Callable[[Tally], bool], tally: Tally | None = None) -> Tally:
        tally, name = tally or Tally(), self.name(trace)
        while not is_enough(tally):
            tally = self._finish([self._start(trace, name) for _ in range(self.oracle.jobs)], tally)
        return tally

    def _holds(self, trace: Trace, reject: float, for_candidate: bool = False) -> bool:
        test, key = self.rate.test(for_candidate), trace.key
        tally = self.sample(trace, lambda t: test.verdict(t, reject) is not None, self._tallies.get(key))
        self._tallies[key] = tally
        return bool(test.verdict(tally, reject))

    def still_fails(self, trace: Trace, most_runs: int, reject: float) -> bool:
        """Judges afresh, since what was accepted may have been luck. Quick runs are repeated."""
        if self.rate.bound is not None:
            self._tallies.pop(trace.key, None)
            return self._holds(trace, reject)
        deadline = time.monotonic() + _QUICK_SECONDS

        def is_enough(t: Tally) -> bool:
            return t.failures < t.runs or t.runs >= most_runs or (t.runs > 0 and time.monotonic() > deadline)

        tally = self.sample(trace, is_enough)
        return tally.failures == tally.runs

    def measure(self, trace: Trace, start: Tally | None = None) -> Tally:
        """Returns enough runs to tell its rate, with those of `start`. Raises DidNotFail."""
        start = start or Tally()
        failures, runs = start.failures + _FAILURES_FOR_AN_ESTIMATE, start.runs + _MOST_RUNS_FOR_AN_ESTIMATE
        tally = self.sample(trace, lambda t: t.failures >= failures or t.runs >= runs, start)
        tally = self.sample(trace, lambda t: t.rate < 1 or t.runs >= _RUNS_TO_BE_CERTAIN, tally)
        if tally.failures < 2:
            again = counted(tally.failures, "more time")
            raise DidNotFail(f"the failure came {again} in {tally.runs} replays: too rare to shrink")
        return tally

    def estimate(self, original: Trace) -> None:
        """Measures the rate that candidates are held to, adding to what was measured before."""
        tally = self.measure(original, self.rate.original if original is self._estimated else None)
        self._estimated = original
        self.rate.estimated(tally)

    def rate_dropped(self, trace: Trace) -> bool:
        bound, is_certain = self.rate.bound, self.rate.is_certain
        if bound is None:
            return False
        if (key := trace.key) not in self._dropped:
            enough = _RUNS_TO_BE_CERTAIN if is_certain else _FAILURES_FOR_A_GLANCE
            runs = 2 * enough / bound
            tally = self.sample(
                trace, lambda t: t.runs >= runs or t.failures >= enough, self._tallies.get(key)
            )
            self._dropped[key] = tally.rate < (1 if is_certain else bound)
        return self._dropped[key]

    def if_likelier(self, candidate: Trace, rival: Trace) -> Tally | None:
        """Returns the candidate's runs, if it fails clearly more often than its rival."""
        new = old = Tally()
        for runs in (*_RUNS_TO_COMPARE, *_MORE_RUNS_TO_COMPARE):
            # Telling "always" from "nearly always" takes longer.
            if runs in _MORE_RUNS_TO_COMPARE and new.rate < 1:
                break
            new, old = self._sample_to(runs, candidate, new), self._sample_to(runs, rival, old)
            if new.interval()[0] > old.interval()[1]:
                return new
            if new.rate <= old.rate and (new.rate < 1 or runs >= _RUNS_TO_COMPARE[-1]):
                break
        return None

    def _sample_to(self, runs: int, trace: Trace, tally: Tally) -> Tally:
        return self.sample(trace, lambda t: t.runs >= runs, tally)
