"""The time that a run may take, and what must be kept back for its last steps."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clmin.replay.pool import Pool


class Budget:
    def __init__(self, pool: Pool | None = None, end: float = math.inf) -> None:
        self._pool, self._end = pool, end  # by time.monotonic()

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    def another(self, seconds: float) -> "Budget":
        return Budget(self._pool, time.monotonic() + seconds)

    def cut_to(self, seconds: float) -> None:
        self._end = min(self._end, time.monotonic() + seconds)

    def allow(self, seconds: float) -> None:
        self._end = max(self._end, time.monotonic() + seconds)

    @contextmanager
    def enforced(self, kept_back: Callable[[], float] = float) -> Iterator[None]:
        """Meanwhile, a wait for a run raises OutOfTime once only that many seconds are left."""
        if self._pool is None:
            yield
            return
        usual, self._pool.seconds_left = self._pool.seconds_left, lambda: self.left - kept_back()
        try:
            yield
        finally:
            self._pool.seconds_left = usual
