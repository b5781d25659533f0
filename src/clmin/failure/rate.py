"""The arithmetic of failures that come only now and then."""

import math
from dataclasses import dataclass

_HIGHEST_RATE = 0.8
_SETBACKS_BEFORE_STRICTNESS = 2
# Log-likelihood ratios. Losing the bug is costly and missing a deletion is not, hence the asymmetry.
ACCEPT, REJECT, REJECT_FINALLY = 7.0, -1.8, -5.5
LUCK = 0.001  # the chance that a failure which is still there stays away from all the runs


def passes_to_be_sure(rate: float, luck: float = LUCK) -> int:
    """Returns how many runs in a row must pass before a failure that came at that rate counts as gone."""
    return 1 if rate >= 1 - luck else math.ceil(math.log(luck) / math.log(1 - rate))


@dataclass(frozen=True)
class Tally:
    runs: int = 0
    failures: int = 0

    def add(self, failed: bool) -> "Tally":
        return Tally(self.runs + 1, self.failures + failed)

    @property
    def rate(self) -> float:
        return self.failures / self.runs if self.runs else 0.0

    def interval(self, z: float = 1.96) -> tuple[float, float]:
        """Wilson's score interval; 95% by default."""
        if not self.runs:
            return 0.0, 1.0
        centre = self.failures + z * z / 2
        spread = z * math.sqrt(self.failures * (1 - self.rate) + z * z / 4)
        return max(0.0, (centre - spread) / (self.runs + z * z)), min(
            1.0, (centre + spread) / (self.runs + z * z)
        )

    @property
    def lower_bound(self) -> float:
        return self.interval(1.28)[0]


@dataclass(frozen=True)
class SequentialTest:
    """Wald's test of "fails at `rate`" against "fails `ratio` times less often"."""

    rate: float
    ratio: float

    def verdict(self, tally: Tally, reject: float) -> bool | None:
        """None until the runs can tell."""
        per_pass = math.log((1 - self.rate) / (1 - self.rate / self.ratio))
        evidence = tally.failures * math.log(self.ratio) + (tally.runs - tally.failures) * per_pass
        if evidence >= ACCEPT:
            return True
        # A rate between the two hypotheses could wander for ever.
        return False if evidence <= reject or tally.runs > 240 / (self.ratio * self.rate) else None


class Rate:
    """How often the failure comes. One run decides until runs have disagreed; then `bound` is set."""

    def __init__(self, is_flaky: bool = False) -> None:
        self.is_flaky = is_flaky  # it comes by chance, though a loop may now make it certain
        self.original: Tally | None = None  # the runs of the trace that the search began with
        # What candidates are held to. It never follows one down, so the rate cannot be traded away.
        self.bound: float | None = None
        self._estimates = 0
        self._has_wavered = False  # the latest estimate had a run that passed

    @property
    def is_certain(self) -> bool:
        """Whether the original has never passed, and only what was cut from it has."""
        return self.original is not None and self.original.rate == 1 and not self._has_wavered

    def estimated(self, original: Tally) -> None:
        """Takes the bound from the original's runs, again after each setback: it may have been too high."""
        self.original = original
        self.lowered(original)

    def lowered(self, tally: Tally) -> None:
        """After a setback, takes it from a trace that had been shown to meet it."""
        self.bound = tally.lower_bound
        self._has_wavered = tally.rate < 1
        self.is_flaky |= self._has_wavered
        self._estimates += 1

    def raised(self, looped: Tally) -> None:
        self.bound = max(self.bound or 0, looped.lower_bound)

    def test(self, for_candidate: bool) -> SequentialTest:
        """Returns the test. Its usual ratio leaves room for stray failures that are not the bug.

        A failure that is certain must stay so: deleting a wait can leave one that comes half the time. After
        setbacks candidates get a strict test, which is dearer, but what passes it has room to spare.
        """
        is_strict = for_candidate and self._estimates > _SETBACKS_BEFORE_STRICTNESS
        if self.is_certain:
            return SequentialTest(0.97, 1.4 if is_strict else 2)
        return SequentialTest(min(self.bound or 1, _HIGHEST_RATE), 2 if is_strict else 6)
