"""Calls of different threads that overlapped in time."""

from collections.abc import Iterator
from itertools import pairwise

from clmin.trace.model import Call, Trace


def racers(trace: Trace) -> Iterator[Call]:
    calls = [call for call in trace.calls if call.is_opencl and not call.callback]
    for first, second in pairwise(calls):
        if first.until >= second.id and first.thread != second.thread:
            yield from (first, second)


def has_races(trace: Trace) -> bool:
    return any(racers(trace))
