"""Everything that runs jobs for one command, opened and closed together."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from clmin.api.drivers import CACHE_DIRECTORY_VARIABLES
from clmin.errors import MachineLacks
from clmin.hosts.farm import leave_out, with_same_driver
from clmin.hosts.local import local_site
from clmin.hosts.options import MachineOptions
from clmin.hosts.remote import RemoteSite
from clmin.logs import log
from clmin.pending import Pending
from clmin.replay.devices import Listing, fit_to_machine, listing_job, parse_listing, runs_on_cpu
from clmin.replay.pool import Host, Pool, Workers
from clmin.trace.model import Trace

INSTALLED_DRIVERS = Path("/etc/OpenCL/vendors")
_MOST_JOBS_BY_DEFAULT = 16
_INSTALL = "On Debian or Ubuntu, `apt-get install pocl-opencl-icd` gives a driver that needs no GPU."
_HIDDEN = (
    "the sandbox hides the recorded driver, which works outside it. It may need the network, a socket in "
    "/run, a device node, or to write to a file. Add --no-sandbox."
)


@dataclass(frozen=True)
class Machine:
    workers: Workers
    options: MachineOptions
    listing: Pending[Listing]
    confinement: str
    is_sandboxed: bool
    scratch: Path | None  # set when jobs run on this machine, so that they can read files made here

    def fit(self, trace: Trace) -> Trace:
        """Returns the trace with this machine's names for its devices, or says why there are none."""
        fit = partial(fit_to_machine, trace, platform=self.options.platform, device=self.options.device)
        try:
            return fit(self.listing.result())
        except MachineLacks as lack:
            if self.is_sandboxed:
                is_hidden = False
                bare = replace(self.options, site=replace(self.options.site, sandbox=False), jobs=1)
                with suppress(MachineLacks), open_machine(bare) as outside:
                    is_hidden = outside.listing.result().complete and bool(outside.fit(trace))
                if is_hidden:
                    raise MachineLacks(_HIDDEN) from None
            # A driver that is there may show its device only under a variable.
            has_none = not self.listing.result().platforms
            advice = (lacking_variables(trace), _no_driver(self.options) if has_none else "")
            raise MachineLacks("\n".join(filter(None, (str(lack), *advice)))) from None


def _no_driver(options: MachineOptions) -> str:
    place = Path(options.site.icd or os.environ.get("OCL_ICD_VENDORS") or INSTALLED_DRIVERS)
    files = [place] if place.is_file() else sorted(place.glob("*.icd"))
    if options.site.targets or options.cluster or not files:
        return _INSTALL
    return f"No driver that {', '.join(map(str, files))} names could be loaded, or showed a platform."


def lacking_variables(trace: Trace) -> str:
    """Names the driver's variables that the application had, and that neither a replay nor clmin has."""
    ours = (*CACHE_DIRECTORY_VARIABLES, "OCL_ICD_VENDORS")
    had = " ".join(
        f"{n}={v}" for n, v in trace.environment.items() if os.environ.get(n) != v and n not in ours
    )
    return (
        had and f"The application ran with {had}. A trace may not set that; set it for clmin if it matters."
    )


def _open_targets(options: MachineOptions, on_cpu: bool, may_fork: bool, stack: ExitStack) -> list[Host]:
    # With two runs at once, there would be no telling which took the machine down.
    jobs = 1 if options.site.reboot_is_failure else options.jobs or (None if on_cpu else 1)
    addresses = list(dict.fromkeys(options.site.targets))
    hosts: list[Host] = []
    for address in addresses:
        try:
            hosts.append(stack.enter_context(closing(RemoteSite(address, options.site, jobs, may_fork))))
        except MachineLacks as lack:
            if address == addresses[-1] and not hosts:
                raise
            leave_out(address, lack)
    return hosts


@contextmanager
def open_machine(options: MachineOptions, trace: Trace | None = None) -> Iterator[Machine]:
    """Begins to load the driver and list its devices, without waiting for that."""
    # One replay's fault can reset a GPU under the rest, and the connection to it does not survive a fork.
    on_cpu = trace is None or runs_on_cpu(trace)
    may_fork, is_sandboxed, scratch = on_cpu and trace is not None, False, None
    hosts: Sequence[Host]
    with ExitStack() as stack:
        if options.cluster:
            hosts = stack.enter_context(options.cluster(options.site, may_fork, on_cpu))
            confinement = "bubblewrap, on the workers that have it"
        elif options.site.targets:
            hosts = _open_targets(options, on_cpu, may_fork, stack)
            confinement = "limits and process groups only (a target)"
        else:
            jobs = options.jobs or (min(len(os.sched_getaffinity(0)), _MOST_JOBS_BY_DEFAULT) if on_cpu else 1)
            site = stack.enter_context(closing(local_site(options.site, jobs, may_fork)))
            hosts, confinement, is_sandboxed = [site], site.sandbox.summary, bool(site.sandbox.command)
            scratch = None if options.site.runner else Path(site.scratch)
            if options.site.sandbox and not is_sandboxed:
                log.warning(f"no sandbox: {confinement}")
        workers = stack.enter_context(closing(Pool(hosts))).workers
        if trace is not None and len(hosts) > 1:
            fit = partial(fit_to_machine, trace, platform=options.platform, device=options.device)
            workers = with_same_driver(workers, trace, fit)
        listing = workers.submit(listing_job()).then(parse_listing)
        yield Machine(workers, options, listing, confinement, is_sandboxed, scratch)
