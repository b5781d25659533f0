"""The arithmetic of failures that come only now and then."""

import math
from dataclasses import dataclass

# A candidate is tested as "fails at the working rate" against "fails this many times less often",
# which leaves room for stray failures that are not the bug.
USUAL_RATIO = 6
# Dearer, and for a failure that fades as calls go: what passes this passes the usual test with room to spare.
STRICT_RATIO = 2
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


def sequential_verdict(
    tally: Tally, rate: float, reject: float = REJECT, ratio: float = USUAL_RATIO
) -> bool | None:
    """Wald's test of whether the failure is still there at `rate`; None until the runs can tell."""
    rate = min(rate, _HIGHEST_RATE)
    per_pass = math.log((1 - rate) / (1 - rate / ratio))
    evidence = tally.failures * math.log(ratio) + (tally.runs - tally.failures) * per_pass
    if evidence >= ACCEPT:
        return True
    # A rate between the two hypotheses could wander for ever.
    return False if evidence <= reject or tally.runs > 240 / (ratio * rate) else None
