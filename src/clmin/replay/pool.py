"""Shares jobs among hosts, and says what a host must be able to do."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from clmin import timeouts
from clmin.errors import MachineLacks, OutOfTime
from clmin.logs import log
from clmin.pending import Pending
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome, Stop
from clmin.replay.placement import Placement

CANCELLED = Outcome(stopped=Stop.CANCELLED, why_stopped="it was cancelled")


class HostGone(MachineLacks):
    """A host did not come back."""


class Slot(Protocol):
    """Runs one job at a time."""

    def run(self, job: Job, cancelled: threading.Event) -> Outcome:
        """Waits for the run, or raises HostGone."""

    def cancel(self) -> None:
        """Ends the run in progress, from any thread."""

    def close(self) -> None: ...


class Host(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def slots(self) -> Sequence[Slot]: ...

    def stop_waiting(self) -> None:
        """Makes runs that wait for it to come back give up."""


@dataclass(eq=False)
class _Task:
    job: Job
    hosts: Sequence[str]  # where it may run
    done: Future[Outcome] = field(default_factory=Future)
    cancelled: threading.Event = field(default_factory=threading.Event)
    slot: Slot | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)
    has_waited: bool = False  # while a slot was idle

    def run(self, slot: Slot) -> Outcome:
        self.slot = slot
        try:
            return slot.run(self.job, self.cancelled)
        finally:
            with self.lock:
                self.slot = None

    def cancel(self) -> None:
        # Under the lock, so that the message cannot reach the slot's next job.
        with self.lock:
            self.cancelled.set()
            if self.slot:
                self.slot.cancel()


class Pool:
    """The work is done in other processes; a thread for each slot only waits for it."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self.hosts = {host.name: host for host in hosts}
        self.gone: dict[str, HostGone] = {}
        self.workers = Workers(self, tuple(self.hosts))
        self.seconds_left: Callable[[], float] = lambda: math.inf  # for a wait
        self._waiting: deque[_Task] = deque()
        self._changed = threading.Condition()
        self._running: set[_Task] = set()
        self._idle: dict[str, set[int]] = {name: set() for name in self.hosts}
        self._placements = {name: Placement() for name in self.hosts}
        self._closing = False
        self._threads = [
            threading.Thread(
                target=copy_context().run, args=(self._serve, host.name, number, slot), daemon=True
            )
            for host in hosts
            for number, slot in enumerate(host.slots)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, job: Job, hosts: Sequence[str]) -> Pending[Outcome]:
        task = _Task(job, hosts)
        self._queue(task)
        return Pending(partial(self._wait, task), task.cancel)

    def _wait(self, task: _Task) -> Outcome:
        end = time.monotonic() + self.seconds_left()
        while True:
            # On Windows, Ctrl-C is heard only between waits.
            with suppress(TimeoutError):
                return task.done.result(min(max(0, end - time.monotonic()), timeouts.POLL))
            if task.done.done():
                return task.done.result()
            if time.monotonic() >= end:
                raise OutOfTime

    def close(self) -> None:
        with self._changed:
            self._closing = True
            tasks = [*self._running, *self._waiting]
            self._changed.notify_all()
        for host in self.hosts.values():
            host.stop_waiting()
        for task in tasks:
            task.cancel()
        for thread in self._threads:
            thread.join(timeouts.EXIT)

    def _queue(self, task: _Task) -> None:
        with self._changed:
            if all(name in self.gone for name in task.hosts):
                task.done.set_exception(self.gone[task.hosts[0]])
            else:
                self._waiting.append(task)
                self._changed.notify_all()

    def _task_for(self, host: str, number: int) -> _Task | None:
        """Returns what that idle slot is to do now: a waiting task, or to be primed for one."""
        idle, placement = self._idle[host], self._placements[host]
        waiting = [task for task in self._waiting if host in task.hosts]
        for task in waiting:
            is_void = self._closing or task.cancelled.is_set()
            if (slot := number if is_void else placement.slot_for(task.job, idle)) == number:
                self._waiting.remove(task)
                if not is_void:
                    placement.note_start(task.job, number)
                return task
            if slot is not None:
                return None
        for task in waiting if number == placement.barest(idle) else ():
            is_news, task.has_waited = not task.has_waited, True
            if is_news and (priming := task.job.priming) and placement.note_wait(task.job, idle):
                placement.note_start(priming, number)
                return _Task(priming, task.hosts)
        return None

    def _take(self, host: str, number: int) -> _Task | None:
        with self._changed:
            (idle := self._idle[host]).add(number)
            self._changed.notify_all()
            try:
                while host not in self.gone:
                    if task := self._task_for(host, number):
                        self._running.add(task)
                        return task
                    if self._closing:
                        break
                    self._changed.wait()
            finally:
                idle.remove(number)
                self._changed.notify_all()
        return None

    def _serve(self, host: str, number: int, slot: Slot) -> None:
        while task := self._take(host, number):
            try:
                started, outcome = time.monotonic(), task.run(slot)
                with self._changed:
                    self._placements[host].note_end(task.job, time.monotonic() - started, outcome.seconds)
                task.done.set_result(outcome)
            except HostGone as error:
                self._abandon(host, error, task)
                break
            except Exception as error:
                task.done.set_exception(error)
            self._running.discard(task)
        slot.close()

    def _abandon(self, host: str, error: HostGone, task: _Task) -> None:
        """Its job goes to another host. Jobs that no other may take fail."""
        with self._changed:
            is_news = host not in self.gone and not self._closing
            self.gone[host] = error
            self._running.discard(task)
            if is_news and not self.gone.keys() >= set(task.hosts):
                log.warning(f"going on with the other targets: {error}")
            waiting, self._waiting = self._waiting, deque()
            for each in (task, *waiting):
                self._queue(each)


@dataclass(frozen=True)
class Workers:
    """The slots of some of a pool's hosts. Narrowing makes new Workers, and leaves these as they are."""

    pool: Pool
    hosts: tuple[str, ...]
    in_turn: deque[Pending[Outcome]] | None = None  # the latest run, where no run may overlap another

    @property
    def jobs(self) -> int:
        """How many runs it is worth having submitted at once."""
        present = [self.pool.hosts[name] for name in self.hosts if name not in self.pool.gone]
        return 1 if self.in_turn is not None else max(1, sum(len(host.slots) for host in present))

    def on(self, *hosts: str) -> "Workers":
        return replace(self, hosts=hosts)

    def one_at_a_time(self) -> "Workers":
        return replace(self, in_turn=deque(maxlen=1))

    def submit(self, job: Job) -> Pending[Outcome]:
        if self.in_turn:
            self.in_turn[0].result()
        pending = self.pool.submit(job, self.hosts)
        if self.in_turn is not None:
            self.in_turn.append(pending)
        return pending
