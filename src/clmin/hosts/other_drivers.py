"""What else can run a trace: other drivers, Oclgrind, and the same driver without optimisation."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from clmin.api.drivers import CPU_DEVICES_ON
from clmin.errors import BadInput, MachineLacks
from clmin.hosts.local import icd_environment
from clmin.hosts.machine import Machine
from clmin.hosts.view import INSTALLED_DRIVERS
from clmin.pending import Pending
from clmin.replay.devices import Listing, listing_job, parse_listing
from clmin.replay.job import OCLGRIND as OCLGRIND

UNOPTIMISED = "unoptimised"
NO_OPTIMISATION = "-cl-opt-disable"
OCLGRIND_ENVIRONMENT: Mapping[str, str | None] = {"CLMIN_LIBRARY": None}
LARGEST_GROUP = 4096  # for a device whose own limit is not known
_AMPLE_BYTES = str((2 << 30) - 1)


def oclgrind_command(largest_group: int = LARGEST_GROUP) -> tuple[str, ...]:
    """Its limits on memory are raised, so that it refuses nothing that a device has room for."""
    limits = (
        word for space in ("local", "constant", "global") for word in (f"--{space}-mem-size", _AMPLE_BYTES)
    )
    return (OCLGRIND, "--max-wgsize", str(largest_group), *limits)


@dataclass(frozen=True)
class OtherListing:
    listing: Pending[Listing]
    environment: Mapping[str, str | None] = field(default_factory=dict)  # selects the driver
    wrapper: tuple[str, ...] = ()
    build_option: str = ""
    icd: Path | None = None


@dataclass(frozen=True)
class OtherDrivers:
    reference: OtherListing | None = None
    asked_for: Sequence[OtherListing] = ()
    installed: Sequence[OtherListing] = ()
    stand_ins: Sequence[OtherListing] = ()  # Oclgrind, and no optimisation


def _listed(machine: Machine, environment: Mapping[str, str | None], *wrapper: str) -> OtherListing:
    listing = machine.workers.submit(listing_job(environment, wrapper)).then(parse_listing)
    return OtherListing(listing, environment, wrapper)


def _of_icd(machine: Machine, icd: Path) -> OtherListing:
    assert machine.scratch
    environment = {
        **CPU_DEVICES_ON,
        **icd_environment(icd, machine.scratch / f"driver-{os.urandom(4).hex()}"),
    }
    # A driver with a prefix of its own, such as conda's, keeps its linker there.
    prefix = next((above for above in icd.resolve().parents[3:4] if (above / "conda-meta").is_dir()), None)
    path = {"PATH": f"{os.getenv('PATH')}:{prefix}/bin"} if prefix else {}
    return replace(_listed(machine, environment | path), icd=icd.absolute())


def _oclgrind(machine: Machine) -> OtherListing:
    return _listed(machine, OCLGRIND_ENVIRONMENT, *oclgrind_command())


def list_reference(machine: Machine, reference: str) -> OtherListing:
    if reference == UNOPTIMISED:
        return OtherListing(machine.listing, build_option=NO_OPTIMISATION)
    if machine.scratch is None:
        raise BadInput(f"on a target, the only reference is {UNOPTIMISED}")
    if reference == OCLGRIND and not shutil.which(OCLGRIND):
        raise MachineLacks("Oclgrind is not installed; on Debian or Ubuntu: apt-get install oclgrind")
    if reference != OCLGRIND and not Path(reference).exists():
        raise BadInput(
            f"--reference: {reference}: no such file; give an .icd file, {OCLGRIND} or {UNOPTIMISED}"
        )
    return _oclgrind(machine) if reference == OCLGRIND else _of_icd(machine, Path(reference))


def list_other_drivers(
    machine: Machine, reference: str | None, also: Sequence[Path] = (), installed: bool = False
) -> OtherDrivers:
    """Starts to list their devices, while there is nothing else for the workers to do."""
    is_local = machine.scratch is not None
    files = sorted(Path(INSTALLED_DRIVERS).glob("*.icd")) if installed and is_local else []
    stand_ins = [OCLGRIND] if is_local and shutil.which(OCLGRIND) else []
    return OtherDrivers(
        None if reference is None else list_reference(machine, reference),
        [_of_icd(machine, icd) for icd in also if is_local],
        [_of_icd(machine, icd) for icd in files],
        [list_reference(machine, name) for name in (*stand_ins, UNOPTIMISED)],
    )
