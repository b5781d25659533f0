"""Runs something changed until the statistics decide whether the failure has stayed.

The caller makes the change, to a trace, a program or their surroundings, and hands over a Trial.
"""

import enum
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias, TypeVar

from clmin.failure.classify import Observation
from clmin.failure.rate import LUCK, Tally, passes_to_be_sure
from clmin.pending import Pending
from clmin.run.time_limits import RETRY_SECONDS
from clmin.trace.failure import Failure

T = TypeVar("T")
MOST_TRIES = 40  # where the rate is not known: a failure that comes in 1 run of 6 is missed once in 1,000
_RUNS_FOR_ALWAYS = 4  # a failure that comes half the time looks certain once in 16
_PAIRS = 5  # at any rate of failure, luck passes them all once in 1,000 times or less
_FAILURES_FOR_A_RATE = 5


class Ending(enum.Enum):
    PASSES = enum.auto()
    FAILS = enum.auto()  # with the failure in question
    OTHER = enum.auto()  # with another, or it did not get to its end

    @classmethod
    def of(cls, seen: Observation, is_target: Callable[[Failure], object] = bool) -> "Ending":
        """By default any failure is the one in question."""
        if seen.failed:
            return cls.FAILS if is_target(seen.failure) else cls.OTHER
        return cls.PASSES if seen.passed else cls.OTHER


Trial: TypeAlias = Callable[[], Pending[Ending]]  # starts one more run


@dataclass(frozen=True)
class Experiment:
    """Takes a failure that is still there for gone with a chance of `luck` at most."""

    rate: float = 1.0  # how often the failure comes without the change, at least
    luck: float = LUCK
    least_runs: int = 1
    most_runs: float = math.inf

    @classmethod
    def beside(cls, unchanged: Trial, is_flaky: bool) -> "Experiment | None":
        """Measures the rate. Returns None if the failure does not come even without the change."""
        tally = Tally()
        failures, runs = (_FAILURES_FOR_A_RATE, MOST_TRIES) if is_flaky else (1, 1)
        while tally.failures < failures and tally.runs < runs:
            tally = tally.add(unchanged().result() is Ending.FAILS)
        return cls(tally.lower_bound if is_flaky else 1) if tally.failures else None

    @property
    def runs(self) -> int:
        """How many passes in a row show that the failure is gone."""
        return max(self.least_runs, passes_to_be_sure(self.rate, self.luck))

    def _endings(self, trial: Trial, first: Ending) -> Iterator[Ending]:
        return chain([first], (trial().result() for _ in range(1, int(min(self.runs, self.most_runs)))))

    def ending(self, trial: Trial, first: Ending | None = None) -> Ending:
        """Returns the first ending that is no pass; OTHER if the runs allowed pass, but are too few.

        `first` is that of a run which the caller has made already.
        """
        endings = self._endings(trial, first or trial().result())
        otherwise = Ending.PASSES if self.runs <= self.most_runs else Ending.OTHER
        return next((each for each in endings if each is not Ending.PASSES), otherwise)

    def passes(self, trial: Trial) -> bool:
        return self.runs <= self.most_runs and self.ending(trial) is Ending.PASSES

    def still_fails(self, trial: Trial) -> bool:
        """Whether any run shows the failure, however the others end."""
        return Ending.FAILS in self._endings(trial, trial().result())


def always_fails(trial: Trial) -> bool:
    return all(trial().result() is Ending.FAILS for _ in range(_RUNS_FOR_ALWAYS))


def makes_the_difference(present: Trial, absent: Trial) -> bool:
    """Whether the failure comes with something and never without. Runs take turns, so no rate is needed."""
    return all(
        present().result() is Ending.FAILS and absent().result() is not Ending.FAILS for _ in range(_PAIRS)
    )


def again_and_again(subject: T, least: int = 1) -> Iterator[T]:
    """Yields it once for each try that a failure of unknown rate is given; fewer if they are slow."""
    deadline = time.monotonic() + RETRY_SECONDS
    for tries in range(MOST_TRIES):
        if tries >= least and time.monotonic() > deadline:
            return
        yield subject
