"""Dask workers as hosts of one slot each. Dask moves the jobs and their data."""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from distributed import Client, KilledWorker

from clmin import timeouts
from clmin.errors import BadInput, MachineLacks
from clmin.hosts import cluster_node
from clmin.hosts.cluster_node import Identity, Tenant
from clmin.hosts.farm import leave_out
from clmin.hosts.options import SiteOptions
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome, Stop
from clmin.replay.pool import CANCELLED, HostGone

_PARCEL_BLOBS = 64
_UntypedClient: Any = Client


class _Member:
    def __init__(self, client: Any, tenant: Tenant, worker: str, members: set[str]) -> None:
        self.name, self.slots = f"worker {worker}", [self]
        self._client, self._tenant, self._worker, self._members = client, tenant, worker, members
        self._keys = (f"clmin-{os.urandom(8).hex()}{number:016x}" for number in itertools.count())
        self._parcels: dict[str, Any] = {}  # by the name of each blob in them

    def run(self, job: Job, cancelled: threading.Event) -> Outcome:
        try:
            return CANCELLED if cancelled.is_set() else self._wait(self._start(job), cancelled)
        except KilledWorker:
            return Outcome(stopped=Stop.HOST, why_stopped="every worker that ran it died")
        except (OSError, RuntimeError) as error:
            raise MachineLacks(f"lost the Dask scheduler: {error}") from None

    def _start(self, job: Job) -> Any:
        names = [blob.name for blob in job.blobs]
        # As a task, unlike scattered data, a parcel can be made again when its worker restarts.
        fresh = [blob for blob in job.blobs if blob.name not in self._parcels]
        for start in range(0, len(fresh), _PARCEL_BLOBS):
            contents = {blob.name: bytes(blob) for blob in fresh[start : start + _PARCEL_BLOBS]}
            self._parcels |= dict.fromkeys(contents, self._submit(next(self._keys), dict, contents))
        parcels = {self._parcels[name].key: self._parcels[name] for name in names}
        key, bare = next(self._keys), replace(job, blobs=frozenset())
        return self._submit(key, cluster_node.run_job, self._tenant, key, bare, names, *parcels.values())

    def _submit(self, key: str, *call: object) -> Any:
        return self._client.submit(*call, key=key, workers=[self._worker])

    def _wait(self, future: Any, cancelled: threading.Event) -> Outcome:
        checked = last_seen = time.monotonic()
        is_done = threading.Event()
        future.add_done_callback(lambda _: is_done.set())
        while not cancelled.is_set():
            # Dask's own `result(timeout=…)` can fail when the result and the limit come together.
            if is_done.wait(timeouts.POLL):
                outcome: Outcome = future.result()
                return outcome
            if time.monotonic() - checked > timeouts.EXIT:
                # Dask would wait for ever for it to return. That is worth a while only if no other is left.
                answers = self._client.run(cluster_node.identify, on_error="ignore")
                alive = {found.name for found in answers.values()}
                checked = time.monotonic()
                if self._worker in alive:
                    last_seen = checked
                elif alive & self._members or checked - last_seen > self._tenant.options.reconnect_seconds:
                    raise HostGone(f"lost {self.name}")
        self._client.run(cluster_node.cancel, self._tenant.id, [future.key], on_error="ignore")
        return CANCELLED

    def cancel(self) -> None:
        """`run` looks for that itself, since a dying worker is slow to answer. The same ends its waiting."""

    close = stop_waiting = cancel


def _enlisted(client: Any, shares_devices: bool) -> list[str]:
    with contextlib.suppress(TimeoutError):
        client.wait_for_workers(1, timeout=timeouts.REPLY)
    enlisted: list[Identity] = []
    for address, found in sorted(client.run(cluster_node.identify, on_error="return").items()):
        if not isinstance(found, Identity):
            leave_out(f"worker {address}", f"it cannot run clmin ({found})")
        elif not shares_devices and any(found.device == other.device for other in enlisted):
            leave_out(f"worker {found.name}", "another worker has its device")
        else:
            enlisted.append(found)
    if not enlisted:
        raise MachineLacks("the Dask cluster has no worker that can run clmin")
    return sorted(found.name for found in enlisted)


@contextlib.contextmanager
def open_cluster(
    address: str, options: SiteOptions, may_fork: bool, shares_devices: bool, needs_sandbox: bool
) -> Iterator[list[_Member]]:
    """With `shares_devices`, as on a CPU driver, workers of one machine do not disturb each other."""
    tenant = Tenant(os.urandom(8).hex(), options, may_fork, needs_sandbox)
    try:
        client = _UntypedClient(address, timeout=timeouts.CONNECT, set_as_default=False)
    except ValueError as error:
        raise BadInput(f"--scheduler: {error}") from None
    except OSError as error:
        raise MachineLacks(f"cannot reach the Dask scheduler: {error}") from None
    try:
        workers = _enlisted(client, shares_devices)
        yield [_Member(client, tenant, worker, set(workers)) for worker in workers]
    finally:
        with contextlib.suppress(Exception):
            client.run(cluster_node.leave, tenant.id, on_error="ignore")
        client.close()
