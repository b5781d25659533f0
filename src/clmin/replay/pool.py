"""Shares jobs among worker processes, and runs a job again when its worker dies."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future

from clmin.errors import MachineLacks
from clmin.logs import log
from clmin.replay.job import Job
from clmin.replay.outcome import REBOOTED, Outcome
from clmin.replay.site import SiteGone
from clmin.replay.worker import Worker, WorkerLost

_TRIES = 5


class _Ticket:
    def __init__(self, job: Job, sites: Sequence[str]) -> None:
        self.job = job
        self.sites = sites  # where it may run
        self.future: Future[Outcome] = Future()
        self.cancelled = False
        self.worker: Worker | None = None
        self.lock = threading.Lock()

    def result(self) -> Outcome:
        return self.future.result()

    def cancel(self) -> None:
        # Under the lock, so that the message cannot reach the worker's next job.
        with self.lock:
            self.cancelled = True
            if self.worker:
                self.worker.cancel()


class Pool:
    """The workers are the native processes; a thread for each only waits on its pipe."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self.workers = workers
        self._used = list(dict.fromkeys(worker.site.name for worker in workers))
        self._gone: dict[str, SiteGone] = {}
        self._waiting: deque[_Ticket] = deque()
        self._changed = threading.Condition()
        self._running: set[_Ticket] = set()
        self._closing = False
        self._threads = [
            threading.Thread(target=self._serve, args=(worker,), daemon=True) for worker in workers
        ]
        for thread in self._threads:
            thread.start()

    @property
    def members(self) -> list[str]:
        return [name for name in self._used if name not in self._gone] or self._used[:1]

    @property
    def jobs(self) -> int:
        members = self.members
        return sum(worker.site.name in members for worker in self.workers)

    def use(self, members: Sequence[str]) -> None:
        self._used = list(members)

    def submit(self, job: Job) -> _Ticket:
        ticket = _Ticket(job, self._used)
        self._offer(ticket)
        return ticket

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        for worker in self.workers:
            worker.site.stop_waiting()
        for ticket in list(self._running):
            ticket.cancel()
        for thread in self._threads:
            thread.join(timeout=5)

    def _offer(self, ticket: _Ticket) -> None:
        with self._changed:
            if all(name in self._gone for name in ticket.sites):
                ticket.future.set_exception(self._gone[ticket.sites[0]])
            else:
                self._waiting.append(ticket)
                self._changed.notify_all()

    def _take(self, site: str) -> _Ticket | None:
        with self._changed:
            while site not in self._gone:
                if ticket := next((ticket for ticket in self._waiting if site in ticket.sites), None):
                    self._waiting.remove(ticket)
                    self._running.add(ticket)
                    return ticket
                if self._closing:
                    break
                self._changed.wait()
        return None

    def _serve(self, worker: Worker) -> None:
        while ticket := self._take(worker.site.name):
            try:
                ticket.future.set_result(self._run(worker, ticket))
            except SiteGone as error:
                self._abandon(worker.site.name, error, ticket)
            except Exception as error:
                ticket.future.set_exception(error)
            self._running.discard(ticket)
        worker.close()

    def _abandon(self, site: str, error: SiteGone, ticket: _Ticket) -> None:
        """Its job goes to another site. Jobs that no other may take fail."""
        with self._changed:
            is_news = site not in self._gone and not self._closing
            self._gone[site] = error
            if is_news and not self._gone.keys() >= set(self._used):
                log.warning(f"going on with the other targets: {error}")
            waiting, self._waiting = self._waiting, deque()
            for each in (ticket, *waiting):
                self._offer(each)

    def _run(self, worker: Worker, ticket: _Ticket) -> Outcome:
        site, reboots = worker.site, 0
        cause: Exception | None = None
        for _ in range(_TRIES):
            with ticket.lock:
                if ticket.cancelled or self._closing:
                    return Outcome(stopped="cancelled")
                ticket.worker = worker
            boots = site.boots
            try:
                return worker.run(ticket.job)
            except (WorkerLost, OSError) as error:
                cause = error
            finally:
                with ticket.lock:
                    ticket.worker = None
            site.recover()
            reboots += site.boots != boots and worker.had_started_job
            if reboots and site.reboot_is_failure:
                return Outcome(stopped=REBOOTED)
            if reboots > 1:
                return Outcome(stopped="the target rebooted; if that is the failure, add --reboot-is-failure")
        raise MachineLacks(f"a worker on {site.name} keeps dying: {cause}")
