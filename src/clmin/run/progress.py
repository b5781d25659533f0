"""How far a shrink has come."""

import math
from dataclasses import dataclass

from clmin.run.time_limits import RETRY_SECONDS


@dataclass(frozen=True)
class Progress:
    step: str
    calls: int
    bytes: int  # of data and kernel source
    replays: int
    seconds: float
    has_small_gains_left: bool = False  # so that the user may as well stop it
    has_delivered: bool = False  # the repros are written, and what follows only adds to the report


class Gains:
    """A search has slowed down when a third of its time has passed without a fifth of the size going."""

    def __init__(self) -> None:
        self._size, self._seconds = (math.inf, math.inf), 0.0

    def are_small(self, calls: int, size: int, seconds: float) -> bool:
        if calls < 0.8 * self._size[0] or size < 0.8 * self._size[1]:
            self._size, self._seconds = (calls, size), seconds
        return seconds - self._seconds > max(RETRY_SECONDS, seconds / 3)
