"""The system on which the repros run, and which of its variables a repro needs."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from clmin import timeouts
from clmin.api.drivers import CACHE_DIRECTORY_VARIABLES, DEVICE_CHOICE_VARIABLES, RECORDED_PREFIXES, is_switch
from clmin.hosts.machine import Machine
from clmin.native.systems import WINDOWS
from clmin.offers import accepted, by_halves
from clmin.pending import Pending
from clmin.replay.job import COMPILER, SURVEY, Job
from clmin.replay.outcome import Outcome
from clmin.replay.pool import Workers
from clmin.run.experiment import Ending, Experiment, makes_the_difference

# A clean environment keeps what finds programs, the driver, its device and its cache, as a vendor's would.
_KEPT = ("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", *CACHE_DIRECTORY_VARIABLES, *DEVICE_CHOICE_VARIABLES)
_KEPT_PREFIXES = ("OCL_ICD_", "OPENCL_VENDOR_", "CLMIN_", "PYTHON", "OPENBLAS_", "QEMU_", "ANDROID_")
# Those with which Windows starts every process, in whatever case; and Wine's.
_KEPT_ON_WINDOWS = re.compile(
    r"PATH(EXT)?|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|TE?MP|OS|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA"
    r"|(COMMON)?PROGRAM.*|ALLUSERSPROFILE|PROCESSOR_.*|NUMBER_OF_PROCESSORS|_NO_DEBUG_HEAP|WINE.*|LANG|LC_.*",
    re.IGNORECASE,
)
Variables = Mapping[str, str]


@dataclass(frozen=True)
class Surroundings:
    system: dict[str, str] = field(default_factory=dict)
    variables: Variables = field(default_factory=dict)  # those of replays that a clean environment lacks


def survey(machine: Machine, workers: Workers) -> Pending[Surroundings]:
    def ask(*command: str) -> Pending[Outcome]:
        return workers.submit(Job(command=command, total_seconds=timeouts.REPLY))

    def read(outcome: Outcome) -> Surroundings:
        facts, *entries = outcome.output.split("\0")
        system = dict(zip(("Operating system", "Kernel", "Processor"), facts.splitlines()[-3:], strict=False))
        if emulator := machine.options.site.runner:
            guest = ask(COMPILER, "-dumpmachine").result()
            native = system.get("Processor")
            system["Processor"] = f"{guest.output.strip()}, emulated by {Path(emulator[0]).name} on {native}"
        pairs = (entry.partition("=")[::2] for entry in entries if "=" in entry[1:])
        variables = {
            name: value for name, value in pairs if name not in _KEPT and not name.startswith(_KEPT_PREFIXES)
        }
        if machine.system is WINDOWS:
            variables = {
                name: value for name, value in variables.items() if not _KEPT_ON_WINDOWS.fullmatch(name)
            }
        loader = machine.listing.result().loader
        return Surroundings(({"Loader": loader} if loader else {}) | system, variables)

    return ask(SURVEY).then(read)


def _is_drivers(name: str) -> bool:
    return name.startswith(RECORDED_PREFIXES)


def needed_variables(
    variables: Variables,
    start: Callable[[Variables], Pending[Ending]],
    tries: int,
    cannot_run_without: bool = False,
) -> Variables:
    """Returns those, and the words in them, that a repro needs; none if it does not fail even with all.

    A flaky repro gets several tries. By luck it could seem to need any variable, so only drivers' count.
    """

    def fails_with(given: Variables) -> bool:
        return Experiment(least_runs=tries).still_fails(partial(start, given))

    is_flaky = tries > 1
    needed = {name: value for name, value in variables.items() if _is_drivers(name) or not is_flaky}
    drivers = {name: value for name, value in needed.items() if _is_drivers(name)}
    likeliest_first = [drivers, needed] if drivers != needed else [needed]
    if not (needed := next((each for each in likeliest_first if each and fails_with(each)), {})):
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
    # A repro that is taken to be certain may not be. Then luck chose these.
    is_proved = (
        is_flaky or cannot_run_without or makes_the_difference(partial(start, needed), partial(start, {}))
    )
    return needed if is_proved else {}


def as_shown(variables: Variables) -> dict[str, str]:
    """A variable that is not a driver's may hold a secret, so its value is given only if it is a switch."""
    return {n: value if _is_drivers(n) or is_switch(value or "0") else "…" for n, value in variables.items()}
