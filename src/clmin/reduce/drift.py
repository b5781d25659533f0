"""Keeps the best trace sound, at a small share of the search's time."""

import math
import time
from bisect import bisect_left
from collections.abc import Sequence

from clmin.reduce.oracle import Oracle
from clmin.trace.model import Trace

_SEARCH_SECONDS_PER_CHECK_SECOND = 8
_FIRST_CHECK_SECONDS = 16.0  # until a check has been timed, one is taken to cost a cold build on two drivers


class Drifted(Exception):
    """The best trace was not sound, and was taken back."""


class DriftWatch:
    """Checks the best trace now and then. After one drift, every win is checked before it is adopted."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        self._is_strict = False
        self._began = time.monotonic()
        self._due = self._began + _FIRST_CHECK_SECONDS
        self._sound: Trace | None = None

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._due

    def stop(self) -> None:
        self._is_strict, self._due = False, math.inf

    def allows(self, win: Trace) -> bool:
        if self._is_strict and (is_sound := self._oracle.is_sound(win)):
            self._sound = win
        return not self._is_strict or is_sound

    def sound_length(self, history: Sequence[Trace]) -> int:
        """Returns how much of the history is sound. Its first trace is."""
        if len(history) == 1 or history[-1] is self._sound:
            return len(history)
        started = time.monotonic()
        if self._oracle.is_sound(history[-1]):
            self._sound, now = history[-1], time.monotonic()
            # Drifts are rare, so checks thin out. One that is found late costs at most half of the search.
            self._due = now + max(_SEARCH_SECONDS_PER_CHECK_SECOND * (now - started), now - self._began)
            return len(history)
        known = next((i for i, trace in enumerate(history) if trace is self._sound), 0)
        length = bisect_left(
            history, True, known + 1, len(history) - 1, key=lambda t: not self._oracle.is_sound(t)
        )
        self._is_strict, self._due, self._sound = True, math.inf, history[length - 1]
        return length
