"""The system on which the repros run, and which of its variables a repro needs."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from clmin.api.drivers import CACHE_DIRECTORY_VARIABLES, DEVICE_CHOICE_VARIABLES, RECORDED_PREFIXES
from clmin.hosts.machine import Machine
from clmin.offers import accepted, by_halves
from clmin.pending import Pending
from clmin.replay.job import COMPILER, Job
from clmin.replay.outcome import Outcome
from clmin.replay.pool import Workers

_SCRIPT = (
    "[ -r /etc/os-release ] && . /etc/os-release; android=$(getprop ro.build.version.release 2>/dev/null); "
    '[ "$android" ] && echo "Android $android" || echo "${PRETTY_NAME:-Linux}"; uname -r; uname -m; '
    "printf '\\0'; cat /proc/self/environ"
)
_SECONDS = 30
_PAIRS_OF_RUNS = 5  # at any rate of failure, luck passes them all once in 1,000 times or less
# A clean environment keeps what finds programs, the driver, its device and its cache, as a vendor's would.
_KEPT = ("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", *CACHE_DIRECTORY_VARIABLES, *DEVICE_CHOICE_VARIABLES)
_KEPT_PREFIXES = ("OCL_ICD_", "OPENCL_VENDOR_", "CLMIN_", "PYTHON", "OPENBLAS_", "QEMU_", "ANDROID_")
_SWITCH = re.compile(r"\d{0,6}|true|false|on|off|yes|no", re.IGNORECASE)
Variables = Mapping[str, str]


@dataclass(frozen=True)
class Surroundings:
    system: dict[str, str] = field(default_factory=dict)
    variables: Variables = field(default_factory=dict)  # those of replays that a clean environment lacks


def survey(machine: Machine, workers: Workers) -> Pending[Surroundings]:
    def read(outcome: Outcome) -> Surroundings:
        facts, *entries = outcome.output.split("\0")
        system = dict(zip(("Operating system", "Kernel", "Processor"), facts.splitlines()[-3:], strict=False))
        if emulator := machine.options.site.runner:
            guest = workers.submit(Job(command=(COMPILER, "-dumpmachine"), total_seconds=_SECONDS)).result()
            native = system.get("Processor")
            system["Processor"] = f"{guest.output.strip()}, emulated by {Path(emulator[0]).name} on {native}"
        pairs = (entry.partition("=")[::2] for entry in entries if "=" in entry[1:])
        variables = {
            name: value for name, value in pairs if name not in _KEPT and not name.startswith(_KEPT_PREFIXES)
        }
        loader = machine.listing.result().loader
        return Surroundings(({"Loader": loader} if loader else {}) | system, variables)

    return workers.submit(Job(command=("sh", "-c", _SCRIPT), total_seconds=_SECONDS)).then(read)


def _is_drivers(name: str) -> bool:
    return name.startswith(RECORDED_PREFIXES)


def needed_variables(
    variables: Variables, fails_with: Callable[[Variables], bool], is_flaky: bool
) -> Variables:
    """Returns those, and the words in them, that a repro needs; none if it does not fail even with all.

    By luck a flaky repro could seem to need any variable, so only drivers' own are tried for it.
    """
    needed = {name: value for name, value in variables.items() if _is_drivers(name) or not is_flaky}
    if not needed or not fails_with(needed):
        return {}

    def drop(parts: Sequence[str], without: Callable[[set[str]], dict[str, str]]) -> dict[str, str]:
        offers = by_halves(parts, lambda done, group: without({*done, *group}))
        return [needed, *accepted(offers, lambda rest: bool(rest) and fails_with(rest))][-1]

    def without_names(names: set[str]) -> dict[str, str]:
        return {name: value for name, value in needed.items() if name not in names}

    def without_words(name: str, words: set[str]) -> dict[str, str]:
        return needed | {name: " ".join(word for word in needed[name].split() if word not in words)}

    for are_drivers in (False, True):
        needed = drop([name for name in needed if _is_drivers(name) == are_drivers], without_names)
    for name in [name for name, value in needed.items() if " " in value.strip()]:
        needed = drop(needed[name].split(), partial(without_words, name))
    # A repro that is taken to be certain may not be. Then luck chose these, and runs in turns show that.
    is_proved = is_flaky or all(fails_with(needed) and not fails_with({}) for _ in range(_PAIRS_OF_RUNS))
    return needed if is_proved else {}


def as_shown(variables: Variables) -> dict[str, str]:
    """A variable that is not a driver's may hold a secret, so its value is given only if it is a switch."""
    return {n: value if _is_drivers(n) or _SWITCH.fullmatch(value) else "…" for n, value in variables.items()}
