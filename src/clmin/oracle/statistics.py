"""The arithmetic of failures that come only now and then."""

import math
from dataclasses import dataclass

_HIGHEST_RATE = 0.8
# Log-likelihood ratios. Losing the bug is costly and missing a deletion is not, hence the asymmetry.
ACCEPT, REJECT, REJECT_FOR_GOOD = 7.0, -1.8, -5.5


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
class Standard:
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


def standard(rate: float, *, is_certain: bool, is_strict: bool) -> Standard:
    """The usual ratio leaves room for stray failures that are not the bug.

    A failure that is certain must stay so: deleting a wait can leave one that comes half the time. The
    strict test is dearer, but what passes it passes the usual one with room to spare.
    """
    if is_certain:
        return Standard(0.97, 1.4 if is_strict else 2)
    return Standard(min(rate, _HIGHEST_RATE), 2 if is_strict else 6)
