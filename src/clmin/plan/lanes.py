"""Decides which thread or callback makes each call, and what keeps them in the recorded order.

A call starts after every call that had returned when it was entered. Calls that overlapped in the
recording are released together.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from clmin.api import host
from clmin.plan.steps import Meet, Post, Step, Wait
from clmin.trace.model import Call

MAIN, EXIT = "main", "exit"


@dataclass
class Schedule:
    """The lane of each call, and the steps around it, by position in the trace."""

    lanes: list[str]
    before: dict[int, list[Step]] = field(default_factory=lambda: defaultdict(list))
    after: dict[int, list[Step]] = field(default_factory=lambda: defaultdict(list))
    # The same, for an order that holds once and so lies outside the call's loop, if it is in one.
    before_loop: dict[int, list[Step]] = field(default_factory=lambda: defaultdict(list))
    after_loop: dict[int, list[Step]] = field(default_factory=lambda: defaultdict(list))
    # (position of a loop's first call, lane) -> the step that ends each round in that lane
    round_ends: dict[tuple[int, str], Step] = field(default_factory=dict)
    semaphores: int = 0
    barriers: int = 0

    def new_barrier(self, parties: int) -> Meet:
        self.barriers += 1
        return Meet(self.barriers - 1, parties)


def assign_lanes(calls: Sequence[Call]) -> list[str]:
    lanes = []
    torn_down = False
    for call in calls:
        torn_down = torn_down or call.function is host.TEARDOWN
        lanes.append(
            call.callback or (EXIT if torn_down else f"thread {call.thread}" if call.thread else MAIN)
        )
    return lanes


def schedule(calls: Sequence[Call]) -> Schedule:
    result = Schedule(assign_lanes(calls))
    if len(set(result.lanes) - {EXIT}) > 1:
        _Ordering(calls, result).build()
    return result


class _Ordering:
    def __init__(self, calls: Sequence[Call], result: Schedule) -> None:
        self.calls = calls
        self.result = result
        self.history: dict[str, list[int]] = defaultdict(list)
        # lane -> other lane -> the last position there that is known to be over
        self.known: dict[str, dict[str, int]] = defaultdict(dict)
        self.known_at: dict[int, dict[str, int]] = {}
        self.met: set[int] = set()
        self.start = 0  # where the current loop, or the stretch after a loop, begins

    def build(self) -> None:
        for loop, group in groupby(range(len(self.calls)), key=lambda i: self.calls[i].loop):
            positions = list(group)
            self.start = positions[0]
            for position in positions:
                if self.result.lanes[position] != EXIT:
                    self._order(position)
            threads = sorted({self.result.lanes[i] for i in positions if not self.calls[i].callback})
            if loop and len(threads) > 1:
                barrier = self.result.new_barrier(len(threads))
                self.result.round_ends |= {(self.start, lane): barrier for lane in threads}

    def _order(self, position: int) -> None:
        call, lane = self.calls[position], self.result.lanes[position]
        earlier = [
            found for other in self._others(lane) if (found := self._last_returned(other, call)) is not None
        ]
        for source in sorted(earlier, reverse=True):
            self._wait_for(source, position)
        self._release_together(position)
        self.history[lane].append(position)
        self.known_at[position] = self.known[lane]

    def _others(self, lane: str) -> list[str]:
        return [other for other in self.history if other != lane]

    def _last_returned(self, lane: str, call: Call) -> int | None:
        return next((i for i in reversed(self.history[lane]) if self.calls[i].until < call.id), None)

    def _wait_for(self, source: int, position: int) -> None:
        first, second = self.calls[source], self.calls[position]
        source_lane, lane = self.result.lanes[source], self.result.lanes[position]
        if self.known[lane].get(source_lane, -1) >= source:
            return
        # The driver decides when a callback runs; making it wait could stall the very call that runs it.
        if second.callback and not self._needs_later_object(position):
            return
        semaphore = self.result.semaphores
        self.result.semaphores += 1
        post, wait = Post(semaphore), Wait(semaphore, bool(first.callback or second.callback))
        if first.loop is second.loop:
            self.result.after[source].append(post)
            self.result.before[position].append(wait)
        else:
            self.result.after_loop[source].append(post)
            self.result.before_loop[position].append(wait)
        merged = self.known[lane] | {source_lane: source}
        for other, latest in self.known_at[source].items():
            merged[other] = max(latest, merged.get(other, -1))
        self.known[lane] = merged
        if first.callback and source == self.history[source_lane][-1]:
            self._forget(source_lane)

    def _forget(self, lane: str) -> None:
        """One waiter is enough for a callback: other threads follow that waiter. Keeps this pass linear."""
        del self.history[lane]
        for known in self.known.values():
            known.pop(lane, None)

    def _needs_later_object(self, position: int) -> bool:
        call = self.calls[position]
        for earlier in range(position - 1, -1, -1):
            defines = self.calls[earlier].defines
            if call.callback in defines:
                return False
            if self.calls[earlier].callback != call.callback and not set(defines).isdisjoint(call.uses):
                return True
        return False

    def _release_together(self, position: int) -> None:
        call, previous = self.calls[position], position - 1
        if previous < self.start or previous in self.met:
            return
        other = self.calls[previous]
        lanes = self.result.lanes
        overlaps = other.until >= call.id and lanes[previous] != lanes[position]
        if overlaps and not (other.callback or call.callback):
            barrier = self.result.new_barrier(2)
            self.result.before[previous].append(barrier)
            self.result.before[position].append(barrier)
            self.met |= {previous, position}
