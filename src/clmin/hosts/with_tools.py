"""A Windows target together with this machine, which has Oclgrind and the other drivers."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

from clmin.hosts.site import Site
from clmin.replay.job import OCLGRIND, Job
from clmin.replay.outcome import Outcome
from clmin.replay.pool import Slot


@dataclass(frozen=True)
class _EitherSlot:
    there: Slot
    here: Slot

    def run(self, job: Job, cancelled: threading.Event) -> Outcome:
        is_for_linux = job.command[:1] == (OCLGRIND,) or job.environment.get("OCL_ICD_VENDORS")
        return (self.here if is_for_linux else self.there).run(job, cancelled)

    def cancel(self) -> None:
        self.there.cancel()
        self.here.cancel()

    def close(self) -> None:
        self.there.close()
        self.here.close()


class WithTools:
    """Takes one of the `local` slots for each of the target's."""

    def __init__(self, target: Site, local: Iterator[Slot]) -> None:
        self.name, self._target = target.name, target
        self.slots = [_EitherSlot(slot, next(local)) for slot in target.slots]

    def stop_waiting(self) -> None:
        self._target.stop_waiting()
