"""Finds the part of the driver without which repro.c passes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from clmin.api.drivers import Driver, Switch
from clmin.explain.regression import version_numbers
from clmin.failure.classify import Observation
from clmin.pending import Pending, started_ahead
from clmin.run.experiment import Ending, Experiment

_LIMIT = "-opt-bisect-limit"
_NO_LIMIT = 1 << 30
_PASS_RUN = re.compile(r"^BISECT: running pass \((\d+)\) (.+?) on ", re.MULTILINE)
_TWICE = Experiment(least_runs=2)  # a wrong value may be what memory held, and so be right by luck


@dataclass(frozen=True)
class Culprit:
    kind: str  # "switch" or "pass"
    name: str
    evidence: str


@dataclass(frozen=True)
class CulpritSearch:
    """For a repro that fails in every run. `start` runs it with those variables and an empty kernel cache."""

    start: Callable[[Mapping[str, str]], Pending[Observation]]
    ending_of: Callable[[Observation], Ending]
    jobs: int = 1
    rule_out: Callable[[Switch], object] = lambda switch: None  # is told of each that makes no difference

    def _trial(self, variables: Mapping[str, str]) -> Pending[Ending]:
        return self.start(variables).then(self.ending_of)

    def by_switches(self, switches: Sequence[Switch]) -> Culprit | None:
        with ExitStack() as unfinished:

            def starting() -> Iterator[tuple[Switch, Pending[Ending]]]:
                for switch in switches:
                    unfinished.callback((run := self._trial(switch.variables)).cancel)
                    yield switch, run

            for switch, run in started_ahead(starting(), self.jobs):
                ending = _TWICE.ending(partial(self._trial, switch.variables), run.result())
                if ending is Ending.FAILS:
                    self.rule_out(switch)
                elif ending is Ending.PASSES:
                    evidence = f"repro.c passes with {switch.setting}, which turns off {switch.part}."
                    return Culprit("switch", switch.setting, evidence)
        return None

    def by_passes(self, variable: str) -> Culprit | None:
        """Bisects for the first of LLVM's optional passes that brings the failure."""
        names: dict[int, str] = {}

        def up_to(limit: int) -> Pending[Ending]:
            return self.start({variable: f"{_LIMIT}={limit}"}).then(noted)

        def noted(seen: Observation) -> Ending:
            names.update((int(number), name) for number, name in _PASS_RUN.findall(seen.outcome.output))
            return self.ending_of(seen)

        if up_to(0).result() is not Ending.PASSES or up_to(_NO_LIMIT).result() is not Ending.FAILS:
            return None
        low, high = 0, max(names, default=0)
        while high - low > 1:
            ending = up_to(middle := (low + high) // 2).result()
            if ending is Ending.OTHER:
                return None
            low, high = (middle, high) if ending is Ending.PASSES else (low, middle)
        if high not in names or [up_to(each).result() for each in (low, high)] != [
            Ending.PASSES,
            Ending.FAILS,
        ]:
            return None
        evidence = (
            f"repro.c passes with {variable}={_LIMIT}={low}, and fails with {high}, which adds the pass "
            f"{names[high]}. That pass is wrong, or it makes the code on which a later step goes wrong."
        )
        return Culprit("pass", names[high], evidence)

    def find(self, driver: Driver, version: str, needed: Mapping[str, str | None]) -> Culprit | None:
        """A variable that the failure needs is left alone: another value says nothing of the default."""
        major = next(iter(version_numbers(version)), 0)
        switches = []
        for switch in driver.switches:
            if 0 < major < switch.since:
                self.rule_out(switch)
            elif switch.part and switch.since <= major and not any(map(needed.get, switch.variables)):
                switches.append(switch)
        can_bisect = driver.llvm_options and not needed.get(driver.llvm_options)
        return self.by_switches(switches) or (self.by_passes(driver.llvm_options) if can_bisect else None)
