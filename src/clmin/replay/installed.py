"""The machine's other drivers, listed while there is nothing else for the workers to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from clmin.replay.devices import listing_job
from clmin.replay.job import Ticket
from clmin.replay.machine import Machine
from clmin.replay.site import icd_environment

_INSTALLED = Path("/etc/OpenCL/vendors")
# Mesa shows its CPU devices only when asked, and with these shows no other through rusticl.
_MESA_ON_CPU = {"RUSTICL_ENABLE": "llvmpipe", "LP_CL": "1"}


@dataclass(frozen=True)
class OtherListing:
    environment: Mapping[str, str | None]  # selects the driver
    ticket: Ticket
    is_asked_for: bool


def list_other_drivers(machine: Machine, installed: bool, also: Sequence[Path]) -> list[OtherListing]:
    if machine.scratch is None:
        return []
    files = dict.fromkeys(sorted(_INSTALLED.glob("*.icd")) if installed else (), False)
    listings = []
    for number, (icd, is_asked_for) in enumerate((files | dict.fromkeys(also, True)).items()):
        environment = {**_MESA_ON_CPU, **icd_environment(icd, machine.scratch / f"other-driver-{number}")}
        ticket = machine.runner.submit(listing_job(environment))
        listings.append(OtherListing(environment, ticket, is_asked_for))
    return listings
