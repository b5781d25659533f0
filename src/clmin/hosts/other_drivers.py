"""The machine's other drivers, listed while there is nothing else for the workers to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from clmin.api.drivers import CPU_DEVICES_ON
from clmin.hosts.local import icd_environment
from clmin.hosts.machine import INSTALLED_DRIVERS, Machine
from clmin.pending import Pending
from clmin.replay.devices import Listing, listing_job, parse_listing


@dataclass(frozen=True)
class OtherListing:
    environment: Mapping[str, str | None]  # selects the driver
    listing: Pending[Listing]
    is_asked_for: bool


def list_other_drivers(machine: Machine, installed: bool, also: Sequence[Path]) -> list[OtherListing]:
    if machine.scratch is None:
        return []
    files = dict.fromkeys(sorted(INSTALLED_DRIVERS.glob("*.icd")) if installed else (), False)
    listings = []
    for number, (icd, is_asked_for) in enumerate((files | dict.fromkeys(also, True)).items()):
        environment = {**CPU_DEVICES_ON, **icd_environment(icd, machine.scratch / f"other-driver-{number}")}
        listing = machine.workers.submit(listing_job(environment)).then(parse_listing)
        listings.append(OtherListing(environment, listing, is_asked_for))
    return listings
