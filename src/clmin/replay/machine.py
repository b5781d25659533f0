"""Everything that runs jobs for one command, opened and closed together."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from clmin.api.constants import CL
from clmin.errors import BadInput, MachineLacks
from clmin.logs import log
from clmin.replay.devices import Listing, fit_to_machine, listing_job, needed_objects, parse_listing
from clmin.replay.farm import keep_same_driver, leave_out
from clmin.replay.job import COMPILER, Farm, Job, Ticket
from clmin.replay.pool import Pool
from clmin.replay.site import LocalSite, SiteOptions
from clmin.replay.worker import Worker
from clmin.trace.model import Trace

_MOST_JOBS_BY_DEFAULT = 16
_SYSTEM_FACTS = (
    "[ -r /etc/os-release ] && . /etc/os-release; android=$(getprop ro.build.version.release 2>/dev/null); "
    '[ "$android" ] && echo "Android $android" || echo "${PRETTY_NAME:-Linux}"; uname -r; uname -m'
)


@dataclass(frozen=True)
class MachineOptions:
    site: SiteOptions = field(default_factory=SiteOptions)
    jobs: int | None = None
    platform: str | None = None
    device: str | None = None
    scheduler: str | None = None  # a Dask scheduler's address

    def __post_init__(self) -> None:
        if self.scheduler and self.site.targets:
            raise BadInput("give only one of --scheduler and --target")


@dataclass
class Machine:
    runner: Farm
    options: MachineOptions
    sandbox: str
    scratch: Path | None  # set when jobs run on this machine, so that they can read files made here
    _listing_run: Ticket | None = None

    def start(self) -> Ticket:
        """Begins to load the driver and list its devices, without waiting for that."""
        self._listing_run = self._listing_run or self.runner.submit(listing_job())
        return self._listing_run

    @cached_property
    def listing(self) -> Listing:
        return parse_listing(self.start().result())

    def system(self) -> list[str]:
        """The operating system, its kernel and the processor."""
        job = Job(command=("sh", "-c", _SYSTEM_FACTS), total_seconds=30)
        facts = self.runner.submit(job).result().output.strip().split("\n")[-3:]
        if emulator := self.options.site.runner:
            guest = self.runner.submit(Job(command=(COMPILER, "-dumpmachine"), total_seconds=30)).result()
            facts[-1] = f"{guest.output.strip()}, emulated by {Path(emulator[0]).name} on {facts[-1]}"
        return facts

    def fit(self, trace: Trace) -> Trace:
        return fit_to_machine(trace, self.listing, self.options.platform, self.options.device)


def runs_on_cpu(trace: Trace) -> bool:
    types = [trace.descriptions[name].type for name in needed_objects(trace)]
    return all(kind & CL.DEVICE_TYPE_CPU for kind in types if kind is not None)


def default_jobs(trace: Trace | None) -> int:
    """Replays on one GPU disturb each other: one's fault can reset the device under the rest."""
    if trace is not None and not runs_on_cpu(trace):
        return 1
    return min(len(os.sched_getaffinity(0)), _MOST_JOBS_BY_DEFAULT)


def _open_here(options: MachineOptions, trace: Trace | None, stack: ExitStack) -> Machine:
    jobs = options.jobs or default_jobs(trace)
    site = LocalSite(options.site, jobs)
    stack.callback(site.close)
    if options.site.sandbox and not site.sandbox.command:
        log.warning(f"no sandbox: {site.sandbox.summary}")
    pool = Pool([Worker(site, number, _may_fork(trace)) for number in range(jobs)])
    stack.callback(pool.close)
    return Machine(pool, options, site.sandbox.summary, None if site.runner else Path(site.scratch))


def _open_targets(options: MachineOptions, trace: Trace | None, stack: ExitStack) -> Machine:
    from clmin.replay.remote import RemoteSite

    jobs = options.jobs or (1 if trace is not None and not runs_on_cpu(trace) else None)
    # With two runs at once, there would be no telling which took the machine down.
    if options.site.reboot_is_failure:
        jobs = 1
    addresses = list(dict.fromkeys(options.site.targets))
    workers: list[Worker] = []
    for address in addresses:
        try:
            site = RemoteSite(address, options.site, jobs)
        except MachineLacks as lack:
            if address == addresses[-1] and not workers:
                raise
            leave_out(address, lack)
            continue
        stack.callback(site.close)
        workers += (Worker(site, number, _may_fork(trace)) for number in range(site.jobs))
    pool = Pool(workers)
    stack.callback(pool.close)
    return Machine(pool, options, "limits and process groups only (a target)", None)


def _open_cluster(options: MachineOptions, trace: Trace | None, stack: ExitStack) -> Machine:
    if not importlib.util.find_spec("distributed"):
        raise MachineLacks("--scheduler needs Dask: pip install 'clmin[cluster]'")
    from clmin.replay.cluster import Cluster

    shares_devices = trace is None or runs_on_cpu(trace)
    cluster = Cluster(options.scheduler or "", options.site, _may_fork(trace), shares_devices)
    stack.callback(cluster.close)
    return Machine(cluster, options, "bubblewrap, on the workers that have it", None)


def _may_fork(trace: Trace | None) -> bool:
    """A GPU driver's connection to its device does not survive a fork."""
    return trace is not None and runs_on_cpu(trace)


@contextmanager
def open_machine(options: MachineOptions, trace: Trace | None = None) -> Iterator[Machine]:
    with ExitStack() as stack:
        opener = _open_cluster if options.scheduler else _open_targets if options.site.targets else _open_here
        machine = opener(options, trace, stack)
        if trace is not None and len(machine.runner.members) > 1:
            fit = partial(fit_to_machine, trace, platform=options.platform, device=options.device)
            keep_same_driver(machine.runner, trace, fit)
        yield machine
