"""Runs the built repro on the machine's other drivers: "passes on a newer one" may end the search."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from clmin.emit.result import OtherDriver
from clmin.emit.verify import Verifier
from clmin.oracle.goals import Goal
from clmin.oracle.observation import Observation
from clmin.replay.devices import parse_listing
from clmin.replay.installed import OtherListing
from clmin.replay.job import NO_CACHE, Job

_SECONDS = 30


def run_on_other_drivers(
    listings: Sequence[OtherListing], goal: Goal, job: Job, verifier: Verifier, own: tuple[str, str]
) -> Iterator[OtherDriver]:
    """Starts the runs at once. `own` is the name and version of the failing platform."""
    started = []
    for listing in listings:
        for platform in parse_listing(listing.ticket.result()).platforms[:1]:
            # The repro takes whichever device comes first, so all of them must be harmless to crash.
            is_harmless = all(device.is_cpu or "llvmpipe" in device.name for device in platform.devices)
            is_other = platform.devices and (platform.name, platform.version) != own
            if is_other and (is_harmless or listing.is_asked_for):
                moved = replace(job, environment=listing.environment, cache=NO_CACHE, total_seconds=_SECONDS)
                started.append((platform.name, platform.devices[0], goal.start_repro(moved)))
    return (
        OtherDriver(name, device.name, device.driver_version, _words(pending.result(), verifier))
        for name, device, pending in started
    )


def _words(seen: Observation, verifier: Verifier) -> str:
    if seen.trouble or seen.setup_error:
        return f"could not run it ({seen.trouble or seen.setup_error})"
    if verifier.shows_target(seen):
        return "fails the same way"
    return f"fails otherwise: {seen.failure.headline()}" if seen.failed else "passes"
