"""The part of a cluster run that is inside a Dask worker: a local pool of one, for each clmin command."""

import os
import socket
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace

from distributed import Worker as DaskWorker
from distributed import get_worker

from clmin import timeouts
from clmin.api.drivers import DEVICE_CHOICE_VARIABLES
from clmin.hosts.local import local_site
from clmin.hosts.options import SiteOptions
from clmin.hosts.sandbox import foreign_trace
from clmin.pending import Pending
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome
from clmin.replay.pool import CANCELLED, Pool


@dataclass(frozen=True)
class Tenant:
    """One clmin command."""

    id: str
    options: SiteOptions
    may_fork: bool
    needs_sandbox: bool


@dataclass(frozen=True)
class Identity:
    name: str  # one that the worker was given outlasts a restart
    device: tuple[str | None, ...]  # workers that agree in this see the same GPU


@dataclass(frozen=True)
class _CarriedBlob:
    name: str
    content: bytes

    def __bytes__(self) -> bytes:
        return self.content


class _Node:
    def __init__(self, key: tuple[str, str], tenant: Tenant) -> None:
        self.site = local_site(tenant.options, 1, tenant.may_fork)
        if tenant.needs_sandbox and not self.site.sandbox.admits_foreign_traces:
            self.site.close()
            raise foreign_trace(f"worker {key[1]}", self.site.sandbox)
        self.pool = Pool([self.site])
        self.tickets: dict[str, Pending[Outcome]] = {}
        self._key = key
        self._idle: threading.Timer | None = None

    def note_activity(self) -> None:
        if self._idle:
            self._idle.cancel()
        # A clmin that was killed says no goodbye. If it was only slow, its next job opens the pool again.
        self._idle = None if self.tickets else threading.Timer(timeouts.SETUP, _close, [self._key])
        if self._idle:
            self._idle.daemon = True
            self._idle.start()

    def close(self) -> None:
        if self._idle:
            self._idle.cancel()
        self.pool.close()
        self.site.close()


# By tenant and worker, since workers may share a process.
_nodes: dict[tuple[str, str], _Node] = {}
_cancelled: deque[str] = deque(maxlen=1000)  # a cancellation can overtake its job
_opening, _lock = threading.Lock(), threading.Lock()


def identify(dask_worker: DaskWorker) -> Identity:
    # The scheduler refuses a task that names a dead worker by a number.
    name = dask_worker.name if isinstance(dask_worker.name, str) else dask_worker.address
    return Identity(name, (socket.gethostname(), *map(os.environ.get, DEVICE_CHOICE_VARIABLES)))


def run_job(
    tenant: Tenant, job_id: str, job: Job, blobs: list[str], *parcels: Mapping[str, bytes]
) -> Outcome:
    contents = {name: content for parcel in parcels for name, content in parcel.items()}
    job = replace(job, blobs=frozenset(_CarriedBlob(name, contents[name]) for name in blobs))
    key = (tenant.id, get_worker().address)
    # Opening may compile, and `cancel` must not wait for that: it runs in the worker's event loop.
    with _opening:
        node = _nodes[key] = _nodes.get(key) or _Node(key, tenant)
    with _lock:
        if job_id in _cancelled:
            return CANCELLED
        ticket = node.tickets[job_id] = node.pool.workers.submit(job)
        node.note_activity()
    try:
        return ticket.result()
    finally:
        with _lock:
            node.tickets.pop(job_id, None)
            node.note_activity()


def cancel(tenant_id: str, job_ids: list[str], dask_worker: DaskWorker) -> None:
    """Dask cannot stop a task that has started."""
    with _lock:
        _cancelled.extend(job_ids)
        if node := _nodes.get((tenant_id, dask_worker.address)):
            for job_id in node.tickets.keys() & job_ids:
                node.tickets[job_id].cancel()


def _close(key: tuple[str, str]) -> None:
    if node := _nodes.pop(key, None):
        node.close()


def leave(tenant_id: str, dask_worker: DaskWorker) -> None:
    _close((tenant_id, dask_worker.address))
