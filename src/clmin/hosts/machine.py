"""Everything that runs jobs for one command, opened and closed together."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from clmin.api.drivers import CACHE_DIRECTORY_VARIABLES
from clmin.errors import MachineLacks
from clmin.hosts.addresses import open_target
from clmin.hosts.farm import leave_out, with_same_driver
from clmin.hosts.local import local_site
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.hosts.remote import RemoteSite
from clmin.hosts.sandbox import Sandbox, foreign_trace
from clmin.hosts.site import MOST_JOBS_BY_DEFAULT, Site
from clmin.hosts.view import INSTALLED_DRIVERS
from clmin.hosts.windows.machine import WindowsMachine
from clmin.hosts.windows.site import WindowsSite
from clmin.hosts.with_tools import WithTools
from clmin.logs import log
from clmin.native.systems import THIS_SYSTEM, WINDOWS, SystemBuild
from clmin.pending import Pending
from clmin.replay.devices import (
    Listing,
    fit_to_machine,
    listing_job,
    needed_objects,
    parse_listing,
    runs_on_cpu,
)
from clmin.replay.pool import Host, Pool, Workers
from clmin.system import processors
from clmin.trace.model import Trace
from clmin.trace.provenance import is_foreign

_INSTALL = "On Debian or Ubuntu, `apt-get install pocl-opencl-icd` gives a driver that needs no GPU."
_HIDDEN = (
    "the sandbox hides the recorded driver, which works outside it. If it needs a file or a variable of "
    "yours, name that with --expose. If it needs the network or a daemon, add --no-sandbox."
)


@dataclass(frozen=True)
class Machine:
    workers: Workers
    options: MachineOptions
    listing: Pending[Listing]
    sandboxes: Mapping[str, Sandbox]  # by host; a cluster's workers see to their own
    scratch: Path | None  # set when jobs run on this machine, so that they can read files made here
    system: SystemBuild = THIS_SYSTEM  # on which the driver runs
    registered_drivers: tuple[str, ...] = ()  # in Windows's registry
    _said: set[str] = field(default_factory=set)

    def fit(self, trace: Trace) -> Trace:
        """Returns the trace with this machine's names for its devices, or says why there are none."""
        fit = partial(fit_to_machine, trace, platform=self.options.platform, device=self.options.device)
        try:
            fitted = fit(self.listing.result())
        except MachineLacks as lack:
            if self.options.site.sandbox and self.sandboxes:
                is_hidden = False
                bare = replace(self.options, site=replace(self.options.site, sandbox=False), jobs=1)
                with suppress(MachineLacks), open_machine(bare) as outside:
                    is_hidden = outside.listing.result().complete and bool(outside.fit(trace))
                if is_hidden:
                    raise MachineLacks(_HIDDEN) from None
            # A driver that is there may show its device only under a variable.
            has_none = not self.listing.result().platforms
            advice = (lacking_variables(trace), self.why_no_driver if has_none else "")
            raise MachineLacks("\n".join(filter(None, (str(lack), *advice)))) from None
        if not (self.options.platform or self.options.device):
            self._say_which_devices(trace, fitted)
        return fitted

    def _say_which_devices(self, trace: Trace, fitted: Trace) -> None:
        for name in sorted(needed_objects(trace)):
            recorded, used = trace.descriptions[name].name, fitted.descriptions[name].name
            if recorded and recorded != used and recorded not in self._said:
                self._said.add(recorded)
                log.warning(
                    f"the trace was recorded on {recorded!r}; using {used!r}, the only device of its type"
                )

    @property
    def why_no_driver(self) -> str:
        if self.system is not WINDOWS:
            return _no_driver(self.options)
        if not self.registered_drivers:
            return "The registry names no driver. Install that of your GPU, or Intel's CPU runtime."
        return f"No driver that the registry names showed a platform: {', '.join(self.registered_drivers)}."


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


def _site_at(address: str, options: SiteOptions, jobs: int | None, may_fork: bool) -> Site:
    if isinstance(target := open_target(address, options), WindowsMachine):
        return WindowsSite(target, options, jobs, may_fork)
    return RemoteSite(target, options, jobs, may_fork)


def _tools_for(targets: Sequence[Site], options: SiteOptions) -> Site:
    """Returns this machine, with a slot for each of theirs. The user's choice of a driver is not for it."""
    plain = SiteOptions(
        sandbox=options.sandbox, memory_bytes=options.memory_bytes, witnesses=options.witnesses
    )
    return local_site(plain, sum(len(target.slots) for target in targets), may_fork=False)


def _open_targets(options: MachineOptions, on_cpu: bool, may_fork: bool, stack: ExitStack) -> list[Site]:
    # With two runs at once, there would be no telling which took the machine down.
    jobs = 1 if options.site.reboot_is_failure else options.jobs or (None if on_cpu else 1)
    addresses = list(dict.fromkeys(options.site.targets))
    hosts: list[Site] = []
    for address in addresses:
        try:
            hosts.append(stack.enter_context(closing(_site_at(address, options.site, jobs, may_fork))))
        except MachineLacks as lack:
            if address == addresses[-1] and not hosts:
                raise
            leave_out(address, lack)
    return hosts


def _admit(trace: Trace | None, sites: Sequence[Site]) -> None:
    """Without a sandbox, only the user's own recordings run unasked."""
    for site in sites:
        if not site.sandbox.admits_foreign_traces and is_foreign(trace):
            raise foreign_trace(site.name, site.sandbox)
        if not site.sandbox:
            log.warning(f"no sandbox on {site.name}: {site.sandbox.summary}")


@contextmanager
def open_machine(
    options: MachineOptions, trace: Trace | None = None, witnesses: Sequence[str | Path | None] = ()
) -> Iterator[Machine]:
    """Begins to load the driver and list its devices, without waiting for that.

    Jobs can select the installed drivers, and those of `witnesses` that are files.
    """
    files = tuple(Path(name) for name in witnesses if name and os.path.isfile(name))
    options = replace(options, site=replace(options.site, witnesses=(*options.site.witnesses, *files)))
    # One replay's fault can reset a GPU under the rest, and the connection to it does not survive a fork.
    on_cpu = trace is None or runs_on_cpu(trace)
    may_fork, scratch = on_cpu and trace is not None, None
    sites: Sequence[Site] = ()
    hosts: Sequence[Host]
    with ExitStack() as stack:
        if options.cluster:
            needs_sandbox = options.site.sandbox and is_foreign(trace)
            hosts = stack.enter_context(options.cluster(options.site, may_fork, on_cpu, needs_sandbox))
        elif options.site.targets:
            hosts = sites = _open_targets(options, on_cpu, may_fork, stack)
            if all(site.system is WINDOWS for site in sites):
                tools = stack.enter_context(closing(_tools_for(sites, options.site)))
                slots, scratch = iter(tools.slots), Path(tools.scratch)
                hosts = [WithTools(site, slots) for site in sites]
        else:
            jobs = options.jobs or (min(processors(), MOST_JOBS_BY_DEFAULT) if on_cpu else 1)
            site = stack.enter_context(closing(local_site(options.site, jobs, may_fork)))
            hosts = sites = [site]
            scratch = None if options.site.runner else Path(site.scratch)
        if options.site.sandbox:
            _admit(trace, sites)
        workers = stack.enter_context(closing(Pool(hosts))).workers
        if trace is not None and len(hosts) > 1:
            fit = partial(fit_to_machine, trace, platform=options.platform, device=options.device)
            workers = with_same_driver(workers, trace, fit)
        listing = workers.submit(listing_job()).then(parse_listing)
        sandboxes = {site.name: site.sandbox for site in sites}
        system, drivers = (sites[0].system, sites[0].registered_drivers) if sites else (THIS_SYSTEM, ())
        yield Machine(workers, options, listing, sandboxes, scratch, system, drivers)
