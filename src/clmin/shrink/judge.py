"""Decides whether a candidate still fails: by one run, or by a sequential test once runs disagree."""

import time
from collections import deque
from collections.abc import Callable, Iterable

from clmin.oracle.statistics import REJECT, Tally, standard
from clmin.shrink.oracle import Oracle, Trial
from clmin.trace.model import Call, Trace

_FAILURES_FOR_AN_ESTIMATE = 16
_MOST_RUNS_FOR_AN_ESTIMATE = 600
_FAILURES_FOR_A_GLANCE = 8
_RUNS_TO_BE_CERTAIN = 32
_RUNS_TO_COMPARE, _MORE_RUNS_TO_COMPARE = (10, 20, 30), (60, 120)
_SETBACKS_BEFORE_STRICTNESS = 2
_QUICK_SECONDS = 0.25


class Judge:
    def __init__(self, oracle: Oracle, before_run: Callable[[], None] = lambda: None) -> None:
        self.oracle = oracle
        self.runs = 0
        self.seconds = 0.0
        # A lower bound of the failure's rate, once it is known to be flaky. It never follows a candidate
        # down, so shrinking cannot trade the rate away a little at a time.
        self.rate: float | None = None
        self._estimated: tuple[Trace, Tally] | None = None
        self._setbacks = 0
        self._before_run = before_run
        self._tallies: dict[int, Tally] = {}
        self._faded: dict[int, bool] = {}
        self._hashes: dict[Call, int] = {}

    @property
    def is_certain(self) -> bool:
        """The original has never passed; only what was cut from it has."""
        return self._estimated is not None and self._estimated[1].rate == 1

    def key(self, trace: Trace) -> int:
        known = self._hashes
        for call in trace.calls:
            if call not in known:
                place = (call.thread, call.callback, call.until, call.loop)
                known[call] = hash((call.id, call.function.name, call.args, call.outs, call.status, place))
        return hash((*map(known.__getitem__, trace.calls), *trace.threads.items()))

    def note_pass(self, trace: Trace) -> None:
        """A run that was made before the search began."""
        self._tallies[self.key(trace)] = Tally().add(False)

    def forget(self) -> None:
        """After a setback. The rate is in doubt too: one that is too high would refuse every trace."""
        self._tallies.clear()
        self._faded.clear()
        if self.rate is not None and self._estimated:
            self._setbacks += 1
            self.rate = self.estimate(*self._estimated).lower_bound

    def _start(self, trace: Trace) -> Trial:
        self._before_run()
        self.runs += 1
        return self.oracle.start(trace)

    def _finish(self, trial: Trial) -> bool:
        started = time.monotonic()
        failed = trial.result()
        self.seconds += time.monotonic() - started
        return failed

    def known(self, trace: Trace) -> bool | None:
        tally = self._tallies.get(self.key(trace))
        return None if tally is None else bool(tally.failures)

    def start_if_needed(self, trace: Trace) -> Trial | None:
        """A run for `verdict`, where one run will decide."""
        return self._start(trace) if self.rate is None and self.known(trace) is None else None

    def verdict(self, trace: Trace, trial: Trial | None = None) -> bool:
        """`trial` is a run of the trace that was started ahead of need."""
        if trial:
            self._tallies.setdefault(self.key(trace), Tally().add(self._finish(trial)))
        return self.first_failing([(0, trace)], 1) is not None

    def first_failing(
        self, candidates: Iterable[tuple[int, Trace]], width: int, reject: float = REJECT
    ) -> tuple[int, Trace] | None:
        """The first in order, however many run at once, so that `width` never changes the answer."""
        if self.rate is not None:
            is_strict = self._setbacks >= _SETBACKS_BEFORE_STRICTNESS
            return next((entry for entry in candidates if self._holds(entry[1], reject, is_strict)), None)
        waiting = iter(candidates)
        running: deque[tuple[tuple[int, Trace], int, Trial | None]] = deque()
        try:
            while True:
                while (
                    len(running) < width
                    and not (running and running[-1][2] is None)
                    and (entry := next(waiting, None))
                ):
                    key = self.key(entry[1])
                    if key not in self._tallies and all(key != other for _, other, _ in running):
                        running.append((entry, key, self._start(entry[1])))
                    elif self._tallies.get(key, Tally()).failures:
                        running.append((entry, key, None))
                if not running:
                    return None
                entry, key, trial = running[0]
                if trial:
                    self._tallies[key] = Tally().add(self._finish(trial))
                running.popleft()
                if self._tallies[key].failures:
                    return entry
        finally:
            for _, _, trial in running:
                if trial:
                    trial.cancel()

    def sample(self, trace: Trace, is_enough: Callable[[Tally], bool], tally: Tally | None = None) -> Tally:
        tally = tally or Tally()
        while not is_enough(tally):
            for trial in [self._start(trace) for _ in range(self.oracle.jobs)]:
                tally = tally.add(self._finish(trial))
        return tally

    def _holds(self, trace: Trace, reject: float, is_strict: bool = False) -> bool:
        assert self.rate is not None
        test, key = standard(self.rate, is_certain=self.is_certain, is_strict=is_strict), self.key(trace)
        tally = self.sample(trace, lambda t: test.verdict(t, reject) is not None, self._tallies.get(key))
        self._tallies[key] = tally
        return bool(test.verdict(tally, reject))

    def still_fails(self, trace: Trace, most_runs: int, reject: float) -> bool:
        """Judges afresh, since what was accepted may have been luck. Quick runs are repeated."""
        if self.rate is not None:
            self._tallies.pop(self.key(trace), None)
            return self._holds(trace, reject)
        deadline = time.monotonic() + _QUICK_SECONDS

        def is_enough(t: Tally) -> bool:
            return t.failures < t.runs or t.runs >= most_runs or (t.runs > 0 and time.monotonic() > deadline)

        tally = self.sample(trace, is_enough)
        return tally.failures == tally.runs

    def estimate(self, trace: Trace, earlier: Tally | None = None) -> Tally:
        """Measures the rate that candidates are held to; given an earlier tally, adds to it."""
        start = earlier or Tally()
        failures, runs = start.failures + _FAILURES_FOR_AN_ESTIMATE, start.runs + _MOST_RUNS_FOR_AN_ESTIMATE
        tally = self.sample(trace, lambda t: t.failures >= failures or t.runs >= runs, start)
        tally = self.sample(trace, lambda t: t.rate < 1 or t.runs >= _RUNS_TO_BE_CERTAIN, tally)
        self._estimated = (trace, tally)
        return tally

    def has_faded(self, trace: Trace) -> bool:
        """Whether it seems to fail less often than the working rate, so that verdicts are toss-ups."""
        if self.rate is None:
            return False
        if (key := self.key(trace)) not in self._faded:
            enough = _RUNS_TO_BE_CERTAIN if self.is_certain else _FAILURES_FOR_A_GLANCE
            runs = 2 * enough / self.rate
            tally = self.sample(
                trace, lambda t: t.runs >= runs or t.failures >= enough, self._tallies.get(key)
            )
            self._faded[key] = tally.rate < (1 if self.is_certain else self.rate)
        return self._faded[key]

    def raise_rate(self, candidate: Trace, rival: Trace) -> bool:
        """If the candidate fails clearly more often than its rival, holds the search to its rate."""
        new = old = Tally()
        for runs in (*_RUNS_TO_COMPARE, *_MORE_RUNS_TO_COMPARE):
            # Telling "always" from "nearly always" takes longer.
            if runs in _MORE_RUNS_TO_COMPARE and new.rate < 1:
                break
            new, old = self._sample_to(runs, candidate, new), self._sample_to(runs, rival, old)
            if new.interval()[0] > old.interval()[1]:
                self.rate = max(self.rate or 0, new.lower_bound)
                return True
            if new.rate <= old.rate and (new.rate < 1 or runs >= _RUNS_TO_COMPARE[-1]):
                break
        return False

    def _sample_to(self, runs: int, trace: Trace, tally: Tally) -> Tally:
        return self.sample(trace, lambda t: t.runs >= runs, tally)
