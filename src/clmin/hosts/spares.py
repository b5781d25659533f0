"""Keeps processes ready where a driver cannot be forked: on Windows, and on a GPU.

Each spare worker holds a new process that has taken a plan's opening steps, as far as making its context. A
plan that begins with the same steps goes on from there, so the driver gets just what a new process gives it.
"""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from clmin.replay.job import Job
from clmin.replay.outcome import Outcome, Stop
from clmin.replay.signals import Signal
from clmin.replay.worker import Worker

_RECENT_JOBS = 8


@dataclass(eq=False)
class Spare:
    worker: Worker
    directory: str
    opening: bytes = b""  # that its process has been given; empty if it has none
    is_doubtful: bool = False  # another run may since have had the device reset under its context


def _may_have_reset_device(job: Job, outcome: Outcome) -> bool:
    """A fault or a hang of the device shows as an error, an abort or a stall, and never as a bad address."""
    end = outcome.end
    return job.launches and bool(outcome.stopped or end.exit_status or end.signal == Signal.SIGABRT)


class Spares:
    """Those of one slot. `make_ready` starts a spare's process on a job that is only an opening."""

    def __init__(
        self, spares: Sequence[Spare], make_ready: Callable[[Spare, Job], None], on_cpu: bool
    ) -> None:
        self.workers = [spare.worker for spare in spares]
        self._spares = deque(spares)  # the longest ready first
        self._make_ready, self._on_cpu = make_ready, on_cpu
        self._recent: deque[bytes] = deque(maxlen=_RECENT_JOBS)

    def run(self, job: Job, in_spare: Callable[[Spare], Outcome], anew: Callable[[], Outcome]) -> Outcome:
        outcome = self._try(job, in_spare) or anew()
        for spare in self._spares:
            spare.is_doubtful |= not self._on_cpu and _may_have_reset_device(job, outcome)
        self._recent.append(job.opening)
        [(usual, _)] = Counter(reversed(self._recent)).most_common(1)
        for spare in [spare for spare in self._spares if spare.opening != usual]:
            self._make_ready(spare, Job(usual))
            spare.opening, spare.is_doubtful = usual, False
            self._spares.remove(spare)
            self._spares.append(spare)
        return outcome

    def _try(self, job: Job, in_spare: Callable[[Spare], Outcome]) -> Outcome | None:
        if not (spare := next((spare for spare in self._spares if spare.opening == job.opening), None)):
            return None
        spare.opening = b""
        outcome = in_spare(spare)
        if outcome.stopped is Stop.CANCELLED:
            return outcome
        if outcome.ended_in_opening:
            # That is the failure itself, or the device takes only one context at a time.
            self.dismiss()
            self._spares.clear()
            return None
        return None if spare.is_doubtful and outcome.end.exit_status != 0 else outcome

    def dismiss(self) -> None:
        """Ends their processes, until the next run that could use one."""
        for spare in self._spares:
            spare.worker.close()
            spare.opening = b""
