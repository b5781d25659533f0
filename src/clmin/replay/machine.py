"""Everything that runs jobs for one command, opened and closed together."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import structlog

from clmin.api.constants import CL
from clmin.replay.devices import Listing, fit_to_machine, listing_job, needed_objects, parse_listing
from clmin.replay.job import Job, Runner
from clmin.replay.pool import Pool
from clmin.replay.site import LocalSite, SiteOptions
from clmin.replay.worker import Worker
from clmin.trace.model import Trace

log = structlog.get_logger()
_MOST_JOBS_BY_DEFAULT = 16
_SYSTEM_FACTS = '. /etc/os-release 2>/dev/null; echo "${PRETTY_NAME:-Linux}"; uname -r; uname -m'


@dataclass(frozen=True)
class MachineOptions:
    site: SiteOptions = field(default_factory=SiteOptions)
    jobs: int | None = None
    platform: str | None = None
    device: str | None = None


@dataclass
class Machine:
    runner: Runner
    options: MachineOptions
    sandbox: str
    scratch: Path | None  # set when jobs run on this machine, so that they can read files made here

    @cached_property
    def listing(self) -> Listing:
        return parse_listing(self.runner.submit(listing_job()).result())

    def system(self) -> list[str]:
        """The operating system, its kernel and the processor."""
        job = Job(command=("sh", "-c", _SYSTEM_FACTS), total_seconds=30)
        return self.runner.submit(job).result().output.strip().split("\n")[-3:]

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


@contextmanager
def open_machine(options: MachineOptions, trace: Trace | None = None) -> Iterator[Machine]:
    jobs = options.jobs or default_jobs(trace)
    with ExitStack() as stack:
        site = LocalSite(options.site, jobs)
        stack.callback(site.close)
        if options.site.sandbox and not site.sandbox.command:
            log.warning(f"no sandbox: {site.sandbox.summary}")
        # A GPU driver's connection to its device does not survive a fork.
        warm = trace is not None and runs_on_cpu(trace)
        pool = Pool([Worker(site, number, warm) for number in range(jobs)])
        stack.callback(pool.close)
        yield Machine(pool, options, site.sandbox.summary, Path(site.scratch))
