"""Runs the built repro on the machine's other drivers: "passes on a newer one" may end the search."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from clmin.emit.result import OtherDriver
from clmin.emit.verify import Verifier
from clmin.oracle.goals import Goal
from clmin.oracle.observation import Observation
from clmin.replay.devices import listing_job, parse_listing
from clmin.replay.job import NO_CACHE, Job
from clmin.replay.site import icd_environment

_INSTALLED = Path("/etc/OpenCL/vendors")
# Mesa shows its CPU devices only when asked, and with these shows no other through rusticl.
_MESA_ON_CPU = {"RUSTICL_ENABLE": "llvmpipe", "LP_CL": "1"}
_SECONDS = 30


class OtherDrivers:
    """Starts listing at once, so that it overlaps the other runs."""

    def __init__(self, goal: Goal, scratch: Path, installed: bool, also: Sequence[Path]) -> None:
        self._goal = goal
        files = dict.fromkeys(sorted(_INSTALLED.glob("*.icd")) if installed else (), False) | dict.fromkeys(
            also, True
        )
        self._listings = []
        for number, (icd, is_asked_for) in enumerate(files.items()):
            environment = {**_MESA_ON_CPU, **icd_environment(icd, scratch / f"other-driver-{number}")}
            self._listings.append(
                (is_asked_for, environment, goal.replayer.runner.submit(listing_job(environment)))
            )

    def run(self, job: Job, verifier: Verifier, own: tuple[str, str]) -> Iterator[OtherDriver]:
        """`own` is the name and version of the platform that the failure was found on."""
        started = []
        for is_asked_for, environment, ticket in self._listings:
            for platform in parse_listing(ticket.result()).platforms[:1]:
                # The repro takes whichever device comes first, so all of them must be harmless to crash.
                is_harmless = all(device.is_cpu or "llvmpipe" in device.name for device in platform.devices)
                if (
                    platform.devices
                    and (platform.name, platform.version) != own
                    and (is_harmless or is_asked_for)
                ):
                    moved = replace(job, environment=environment, cache=NO_CACHE, total_seconds=_SECONDS)
                    started.append((platform, self._goal.start_repro(moved)))

        def results() -> Iterator[OtherDriver]:
            for platform, pending in started:
                device = platform.devices[0]
                yield OtherDriver(
                    platform.name, device.name, device.driver_version, _words(pending.result(), verifier)
                )

        return results()


def _words(seen: Observation, verifier: Verifier) -> str:
    if seen.trouble or seen.setup_error:
        return f"could not run it ({seen.trouble or seen.setup_error})"
    if verifier.shows_target(seen):
        return "fails the same way"
    return f"fails otherwise: {seen.failure.headline()}" if seen.failed else "passes"
