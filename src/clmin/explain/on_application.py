"""Tries a workaround on the application itself, which goes on past the point where its recording ended."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from xxhash import xxh32_hexdigest

from clmin.api.drivers import Driver, drivers_of
from clmin.api.workarounds import Rules
from clmin.compare.witnesses import Witness
from clmin.explain.change import Change
from clmin.render.program import assignments
from clmin.rerun.application import Application, Surroundings
from clmin.run.experiment import Ending, Experiment
from clmin.trace.model import Description

_TIMED_RUNS = 2  # of each, in turns, after one that fills the kernel cache


def _with_cache(variables: dict[str, str], driver: Driver, has_own_cache: bool) -> dict[str, str]:
    """The usual cache may hold a kernel that was built without the switch. A replay turns it off."""
    if not variables.keys() > driver.cache_off.keys():
        return variables
    switches = {name: value for name, value in variables.items() if name not in driver.cache_off}
    directory = f"~/.cache/clmin-workaround-{xxh32_hexdigest(repr(switches).encode())}"
    return switches | dict.fromkeys(driver.cache_directory.split() if has_own_cache else (), directory)


def for_driver(rules: Rules, driver: tuple[Description, Description], has_own_cache: bool = True) -> Rules:
    """Returns the rules as an application gets them."""
    (platform, device), variables = driver, dict(rules.environment)
    for each in drivers_of(platform.name or ""):
        variables = _with_cache(variables, each, has_own_cache)
    versions = (device.driver_version,) if device.driver_version else rules.versions
    name = platform.name or rules.platform
    return replace(rules, platform=name, versions=versions, environment=tuple(variables.items()))


def passes_with(rules: Rules, application: Application, experiment: Experiment) -> bool:
    return experiment.passes(partial(application.trial, rules))


def cost_of(rules: Rules, application: Application) -> float | None:
    """Returns its least time with the rules over that without; None if a run does not end as it should."""
    ways = {"unchanged": (Rules(), Ending.FAILS), f"changed-{hash(rules)}": (rules, Ending.PASSES)}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(1 + _TIMED_RUNS):
        for name, (given, ending) in ways.items():
            if (run := application.run(given, Surroundings(cache=name))).ending is not ending:
                return None
            seconds[name].append(run.seconds)
    without, with_it = (min(each[1:]) for each in seconds.values())
    return round(with_it / without, 2)


def other_drivers(witnesses: Sequence[Witness], is_on_cpu: bool) -> Iterator[Change]:
    """The last resort. It changes no call, so there is nothing to replay."""
    for witness in witnesses:
        if icd := witness.how.icd:
            shown = {
                name: value
                for driver in drivers_of(witness.platform.name)
                for name, value in driver.cpu_device_on.items()
            }
            variables = {"OCL_ICD_VENDORS": str(icd), **shown}
            rules = Rules(
                unset=("OCL_ICD_FILENAMES",), any_device=not is_on_cpu, environment=tuple(variables.items())
            )
            details = (f"Set {assignments(variables)}.",)
            yield Change(f"Use {witness.name} in its place", rules, details=details)
