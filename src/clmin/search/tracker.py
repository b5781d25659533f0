"""The state of one shrink that outlasts its stages: its time, its checkpoint, and what the user is shown."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from clmin.goals.choice import choose_goal
from clmin.logs import log, stage
from clmin.output.work_directory import CHECKPOINT_VERSION, Checkpoint
from clmin.reduce.order import data_bytes
from clmin.reduce.search import FEW_CALLS
from clmin.run.budget import Budget
from clmin.run.progress import Gains, Progress
from clmin.run.runner import Runner
from clmin.session import Session
from clmin.trace.failure import Failure
from clmin.trace.model import Trace


class Tracker:
    """`start` is the recording, or with --resume the best trace of the run before."""

    def __init__(self, session: Session, watch: Callable[[Progress], None] = lambda progress: None) -> None:
        self.session, self._watch, options = session, watch, session.options
        self.start, self._earlier = session.trace, Checkpoint(CHECKPOINT_VERSION, session.identities[0])
        if options.resume and (saved := session.work.load(*session.identities)):
            self.start, self._earlier = saved
            log.info("resuming", calls=self.start.call_count)
        workers = session.machine.workers
        self.runner = Runner(
            workers, choose_goal(self.start.without_expectations(), session.machine, options.goal)
        )
        self.budget = Budget(
            workers.pool, math.inf if options.budget is None else session.started + options.budget
        )
        self.has_delivered = False
        self._size, self._gains = (self.start.call_count + self.start.unread, 0), Gains()

    @property
    def totals(self) -> Checkpoint:
        earlier = self._earlier
        seconds = earlier.seconds + time.monotonic() - self.session.started
        return Checkpoint(
            CHECKPOINT_VERSION, earlier.input, earlier.replays + self.runner.executions.total(), seconds
        )

    @property
    def is_over_budget(self) -> bool:
        """By what the user gave; `budget` is stretched for the steps without which there is no result."""
        given = self.session.options.budget
        return given is not None and time.monotonic() > self.session.started + given

    def show(self, step: str, is_searching: bool = True) -> None:
        totals, (calls, size) = self.totals, self._size
        are_gains_small = is_searching and self._gains.are_small(calls, size, totals.seconds)
        may_stop = are_gains_small and calls <= FEW_CALLS and self.session.options.budget is None
        self._watch(Progress(step, calls, size, totals.replays, totals.seconds, may_stop, self.has_delivered))

    @contextmanager
    def stage(self, name: str, step: str = "") -> Iterator[None]:
        """`step` is what the user is shown meanwhile."""
        with stage(name):
            if step:
                self.show(step, is_searching=False)
            yield

    def save(self, best: Trace, failure: Failure, force: bool = False) -> None:
        self._size = (best.call_count, data_bytes(best) + sum(map(len, best.sources)))
        self.session.work.save(replace(best, ending=failure), self.totals, force)
