"""Decides whether a candidate still fails: by one run, or by a sequential test once runs disagree."""

import time
from collections import deque
from collections.abc import Callable, Iterable

from clmin.oracle.statistics import REJECT, Tally, sequential_verdict
from clmin.shrink.oracle import Oracle, Trial
from clmin.trace.model import Call, Trace

_FAILURES_FOR_AN_ESTIMATE = 10
_MOST_RUNS_FOR_AN_ESTIMATE = 600
_QUICK_SECONDS = 0.25


class Judge:
    def __init__(self, oracle: Oracle, before_run: Callable[[], None] = lambda: None) -> None:
        self.oracle = oracle
        self.runs = 0
        self.seconds = 0.0
        # A lower bound of the failure's rate, once it is known to be flaky. It is never lowered, so
        # shrinking cannot trade the rate away a little at a time.
        self.rate: float | None = None
        self._before_run = before_run
        self._tallies: dict[int, Tally] = {}
        self._hashes: dict[Call, int] = {}

    def key(self, trace: Trace) -> int:
        known = self._hashes
        for call in trace.calls:
            if call not in known:
                place = (call.thread, call.callback, call.until, call.loop)
                known[call] = hash((call.id, call.function.name, call.args, call.outs, call.status, place))
        return hash((*map(known.__getitem__, trace.calls), *trace.threads.items()))

    def forget(self) -> None:
        self._tallies.clear()

    def _start(self, trace: Trace) -> Trial:
        self._before_run()
        self.runs += 1
        return self.oracle.start(trace)

    def _finish(self, trial: Trial) -> bool:
        started = time.monotonic()
        failed = trial.result()
        self.seconds += time.monotonic() - started
        return failed

    def first_failing(
        self, candidates: Iterable[tuple[int, Trace]], width: int, reject: float = REJECT
    ) -> tuple[int, Trace] | None:
        """The first in order, however many run at once, so that `width` never changes the answer."""
        if self.rate is not None:
            return next((entry for entry in candidates if self._holds(entry[1], self.rate, reject)), None)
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

    def _holds(self, trace: Trace, rate: float, reject: float) -> bool:
        key = self.key(trace)
        tally = self.sample(
            trace, lambda t: sequential_verdict(t, rate, reject) is not None, self._tallies.get(key)
        )
        self._tallies[key] = tally
        return bool(sequential_verdict(tally, rate, reject))

    def still_fails(self, trace: Trace, most_runs: int, reject: float) -> bool:
        """Judges afresh, since what was accepted may have been luck. Quick runs are repeated."""
        if self.rate is not None:
            self._tallies.pop(self.key(trace), None)
            return self._holds(trace, self.rate, reject)
        deadline = time.monotonic() + _QUICK_SECONDS

        def is_enough(t: Tally) -> bool:
            return t.failures < t.runs or t.runs >= most_runs or (t.runs > 0 and time.monotonic() > deadline)

        tally = self.sample(trace, is_enough)
        return tally.failures == tally.runs

    def estimate(self, trace: Trace) -> Tally:
        return self.sample(
            trace, lambda t: t.failures >= _FAILURES_FOR_AN_ESTIMATE or t.runs >= _MOST_RUNS_FOR_AN_ESTIMATE
        )
