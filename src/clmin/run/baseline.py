"""The first trace that is seen to fail in a replay. Every later run is held against it."""

from dataclasses import dataclass

from clmin.failure.classify import Observation
from clmin.failure.rate import Rate
from clmin.failure.target import Target
from clmin.reduce.guard import Guard
from clmin.run.runner import Conditions
from clmin.trace.model import Trace


@dataclass(frozen=True)
class Baseline:
    """A trace that has just been seen to fail, and how."""

    trace: Trace
    target: Target
    seen: Observation
    conditions: Conditions
    guard: Guard
    rate: Rate
    slice_replays: int = 0
    refused: tuple[Trace, ...] = ()  # slices that did not fail
    is_smaller: bool = False  # than the input, and so worth a checkpoint

    @property
    def working_seconds(self) -> float:
        """How long its run took, less the wait that showed a hang."""
        return self.seen.outcome.seconds - self.seen.outcome.stalled_seconds
