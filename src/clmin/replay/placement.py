"""Chooses the slot for a job. Priming a slot takes long, so jobs go to those that are primed already."""

from collections import Counter, defaultdict
from collections.abc import Collection

from clmin.replay.job import Job

_BUILDS_IN_A_PRIMING = 4  # about how many primed builds take as long


class Placement:
    """For the slots of one host, by number."""

    def __init__(self) -> None:
        self._primed = defaultdict[str, set[int]](set)
        self._waste = Counter[str]()  # slots that stood idle while a job waited, summed over the jobs

    def slot_for(self, job: Job, idle: Collection[int]) -> int | None:
        """Returns None if it should wait. The first slot is the likeliest to be warm."""
        if not job.priming:
            return min(idle)
        ready = self._primed[repr(job.priming)]
        return min(ready.intersection(idle), default=None) if ready else self.barest(idle)

    def barest(self, idle: Collection[int]) -> int:
        return min(idle, key=lambda slot: (sum(slot in ready for ready in self._primed.values()), slot))

    def note_run(self, job: Job, slot: int) -> None:
        if job.priming:
            self._primed[repr(job.priming)].add(slot)

    def note_wait(self, job: Job, idle: Collection[int]) -> bool:
        """Returns whether waiting has now cost as much as priming one more slot would."""
        self._waste[key := repr(job.priming)] += len(idle)
        if is_due := self._waste[key] >= _BUILDS_IN_A_PRIMING:
            self._waste[key] = 0
        return is_due
