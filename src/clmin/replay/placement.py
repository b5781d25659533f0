"""Chooses the slot for a job. Priming a slot takes long, so jobs go to those that are primed already."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from clmin.replay.job import Job


@dataclass
class _Primed:
    """The slots with one kind of priming, and what it costs."""

    slots: set[int] = field(default_factory=set)
    priming_seconds: float = 0
    run_seconds: float = 0  # of the latest
    wasted_seconds: float = 0  # by idle slots, while jobs waited for these


class Placement:
    """For the slots of one host, by number."""

    def __init__(self) -> None:
        self._primed = defaultdict[str, _Primed](_Primed)

    def _for(self, job: Job) -> _Primed:
        return self._primed[repr(job.priming)] if job.priming else _Primed()

    def slot_for(self, job: Job, idle: Collection[int]) -> int | None:
        """Returns None if it should wait. The first slot is the likeliest to be warm."""
        if ready := self._for(job).slots:
            return min(ready.intersection(idle), default=None)
        return self.barest(idle) if job.priming else min(idle)

    def barest(self, idle: Collection[int]) -> int:
        return min(idle, key=lambda slot: (sum(slot in each.slots for each in self._primed.values()), slot))

    def note_start(self, job: Job, slot: int) -> None:
        self._for(job).slots.add(slot)

    def note_end(self, job: Job, slot_seconds: float, run_seconds: float) -> None:
        primed = self._for(job)
        primed.priming_seconds = max(primed.priming_seconds, slot_seconds - run_seconds)
        primed.run_seconds = run_seconds or primed.run_seconds

    def note_wait(self, job: Job, idle: Collection[int]) -> bool:
        """Returns whether waiting has now cost as much as priming one more slot would."""
        primed = self._for(job)
        primed.wasted_seconds += len(idle) * primed.run_seconds
        if is_due := primed.wasted_seconds > primed.priming_seconds:
            primed.wasted_seconds = 0
        return is_due
