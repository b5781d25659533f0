"""Shares jobs among worker processes, and runs a job again when its worker dies."""

import queue
import threading
from collections.abc import Sequence
from concurrent.futures import Future

from clmin.errors import MachineLacks
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome
from clmin.replay.worker import Worker, WorkerLost

_TRIES = 3


class _Ticket:
    def __init__(self, job: Job) -> None:
        self.job = job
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
        self.jobs = len(workers)
        self._waiting: queue.SimpleQueue[_Ticket | None] = queue.SimpleQueue()
        self._running: set[_Ticket] = set()
        self._closing = False
        self._threads = [
            threading.Thread(target=self._serve, args=(worker,), daemon=True) for worker in workers
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, job: Job) -> _Ticket:
        ticket = _Ticket(job)
        self._waiting.put(ticket)
        return ticket

    def close(self) -> None:
        self._closing = True
        for ticket in list(self._running):
            ticket.cancel()
        for _ in self._threads:
            self._waiting.put(None)
        for thread in self._threads:
            thread.join(timeout=5)

    def _serve(self, worker: Worker) -> None:
        while ticket := self._waiting.get():
            self._running.add(ticket)
            try:
                ticket.future.set_result(self._run(worker, ticket))
            except Exception as error:
                ticket.future.set_exception(error)
            self._running.discard(ticket)
        worker.close()

    def _run(self, worker: Worker, ticket: _Ticket) -> Outcome:
        cause: Exception | None = None
        for _ in range(_TRIES):
            with ticket.lock:
                if ticket.cancelled or self._closing:
                    return Outcome(stopped="cancelled")
                ticket.worker = worker
            try:
                return worker.run(ticket.job)
            except (WorkerLost, OSError) as error:
                cause = error
            finally:
                with ticket.lock:
                    ticket.worker = None
        raise MachineLacks(f"a worker on {worker.site.name} keeps dying: {cause}")
