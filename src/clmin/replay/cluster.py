"""Runs jobs on Dask workers. Dask places them, moves their data and repeats those of a dead worker."""

import contextlib
import itertools
import os
import queue
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from distributed import Client, KilledWorker

from clmin.errors import BadInput, MachineLacks
from clmin.replay import cluster_node
from clmin.replay.cluster_node import Identity, Tenant
from clmin.replay.farm import leave_out
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome
from clmin.replay.site import SiteOptions

_CONNECT_SECONDS, _FIRST_WORKER_SECONDS, _CHECK_SECONDS = 10, 30, 5
_PARCEL_BLOBS = 64
_UntypedClient: Any = Client


class _Ticket:
    def __init__(self, cluster: "Cluster", job_id: str, future: Any, members: Sequence[str]) -> None:
        self._cluster, self._id, self._future, self._members = cluster, job_id, future, members
        self._cancelled = False

    def result(self) -> Outcome:
        last_seen = time.monotonic()
        while not self._cancelled:
            try:
                outcome: Outcome = self._future.result(timeout=_CHECK_SECONDS)
                return outcome
            except KilledWorker:
                return Outcome(stopped="every worker that ran it died")
            except TimeoutError:
                # Dask would wait for ever for one of them to return.
                if not self._cluster.identities().keys().isdisjoint(self._members):
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > self._cluster.patience:
                    raise MachineLacks(f"no Dask worker is left of {', '.join(self._members)}") from None
            except Exception as error:
                if self._future.status == "error":
                    raise
                raise MachineLacks(f"lost the Dask scheduler: {error}") from None
        return Outcome(stopped="cancelled")

    def cancel(self) -> None:
        if not self._cancelled and not self._future.done():
            self._cancelled = True
            self._future.release()
            self._cluster.cancellations.put(self._id)


class Cluster:
    """With `shares_devices`, as on a CPU driver, workers of one host do not disturb each other."""

    def __init__(self, address: str, options: SiteOptions, may_fork: bool, shares_devices: bool) -> None:
        self.patience = options.reconnect_seconds
        self._tenant = Tenant(os.urandom(8).hex(), options, may_fork)
        self._numbers = itertools.count()
        self._parcels: dict[str, Any] = {}  # by the name of each blob in them
        self.cancellations: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        try:
            self._client = _UntypedClient(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except ValueError as error:
            raise BadInput(f"--scheduler: {error}") from None
        except OSError as error:
            raise MachineLacks(f"cannot reach the Dask scheduler: {error}") from None
        try:
            self._identities = self._enlist(shares_devices)
        except BaseException:
            self._client.close()
            raise
        self.members = list(self._identities)
        self._canceller = threading.Thread(target=self._pass_on_cancellations, daemon=True)
        self._canceller.start()

    def _enlist(self, shares_devices: bool) -> dict[str, Identity]:
        with contextlib.suppress(TimeoutError):
            self._client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        enlisted: dict[str, Identity] = {}
        for address, found in sorted(self._client.run(cluster_node.identify, on_error="return").items()):
            if not isinstance(found, Identity):
                leave_out(f"worker {address}", f"it cannot run clmin ({found})")
            elif not shares_devices and any(found.device == other.device for other in enlisted.values()):
                leave_out(f"worker {found.name}", "another worker has its device")
            else:
                enlisted[f"worker {found.name}"] = found
        if not enlisted:
            raise MachineLacks("the Dask cluster has no worker that can run clmin")
        return dict(sorted(enlisted.items()))

    def identities(self) -> dict[str, Identity]:
        """Of the workers that are alive."""
        try:
            found = self._client.run(cluster_node.identify, on_error="ignore")
        except (OSError, RuntimeError) as error:
            raise MachineLacks(f"lost the Dask scheduler: {error}") from None
        return {f"worker {identity.name}": identity for identity in found.values()}

    @property
    def jobs(self) -> int:
        return len(self.members)

    def use(self, members: Sequence[str]) -> None:
        self.members = list(members)

    def submit(self, job: Job) -> _Ticket:
        names = [blob.name for blob in job.blobs]
        # As a task, unlike scattered data, a parcel can be made again when its worker dies.
        fresh = [blob for blob in job.blobs if blob.name not in self._parcels]
        for start in range(0, len(fresh), _PARCEL_BLOBS):
            contents = {blob.name: bytes(blob) for blob in fresh[start : start + _PARCEL_BLOBS]}
            self._parcels |= dict.fromkeys(contents, self._submit(self._new_key("blobs"), dict, contents))
        parcels = {self._parcels[name].key: self._parcels[name] for name in names}
        key, bare = self._new_key("replay"), replace(job, blobs=frozenset())
        future = self._submit(key, cluster_node.run_job, self._tenant, key, bare, names, *parcels.values())
        return _Ticket(self, key, future, self.members)

    def _new_key(self, kind: str) -> str:
        return f"clmin_{kind}-{self._tenant.id}{next(self._numbers):016x}"

    def _submit(self, key: str, *call: object) -> Any:
        workers = [self._identities[member].name for member in self.members]
        try:
            return self._client.submit(*call, key=key, workers=workers)
        except (OSError, RuntimeError) as error:
            raise MachineLacks(f"lost the Dask scheduler: {error}") from None

    def _pass_on_cancellations(self) -> None:
        """On a thread, since a dying worker is slow to answer."""
        while True:
            batch = [self.cancellations.get()]
            while not self.cancellations.empty():
                batch.append(self.cancellations.get())
            if None in batch:
                return
            with contextlib.suppress(Exception):
                self._client.run(cluster_node.cancel, self._tenant.id, batch, on_error="ignore")

    def close(self) -> None:
        self.cancellations.put(None)
        self._canceller.join(timeout=_CHECK_SECONDS)
        with contextlib.suppress(Exception):
            self._client.run(cluster_node.leave, self._tenant.id, on_error="ignore")
        self._client.close()
