"""Runs a trace or a repro under Oclgrind, with the build options that it needs."""

import re
import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from clmin.failure.classify import Observation
from clmin.hosts.other_drivers import NO_OPTIMISATION
from clmin.oclgrind.messages import why_it_gave_up
from clmin.pending import Pending
from clmin.run.runner import Conditions, Runner
from clmin.trace.failure import PASS
from clmin.trace.model import Trace

# Optimisation makes instructions that Oclgrind lacks. Without it, an `inline` function needs a definition.
UNOPTIMISED = f"{NO_OPTIMISATION} -fgnu89-inline"
_FIRST_YEAR_WITH_C3 = 26
QUICKEST_FIRST, LITERAL_FIRST = ("", UNOPTIMISED), (UNOPTIMISED, "")


@cache
def _takes_c3(program: str) -> bool:
    said = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace").stdout
    return any(int(year) >= _FIRST_YEAR_WITH_C3 for year in re.findall(r"Oclgrind (\d+)\.", said))


def simulate(
    trace: Trace,
    command: tuple[str, ...],
    start: Callable[[tuple[str, ...]], Pending[Observation]],
    ways: tuple[str, ...] = QUICKEST_FIRST,
) -> Pending[Observation]:
    """Starts Oclgrind's command with each of those build options in turn, until it does not give up."""
    if any("-cl-std=CL3" in call.text("options") for call in trace.calls) and not _takes_c3(command[0]):
        # OpenCL C 3.0 lies between 1.2 and 2.0, which it runs only in part.
        ways = (f"-cl-std=CL2.0 {ways[0]}", *(f"-cl-std=CL1.2 {way}" for way in ways))

    def attempt(options: str, *others: str) -> Pending[Observation]:
        def settled(seen: Observation) -> Observation:
            if (cause := why_it_gave_up(seen.outcome.output)) is None:
                return seen
            problem = f"Oclgrind gave up: {cause}"
            return attempt(*others).result() if others else replace(seen, failure=PASS, problem=problem)

        return start((*command, "--build-options", options) if options else command).then(settled)

    return attempt(*ways)


def simulated(
    runner: Runner, trace: Trace, conditions: Conditions, ways: tuple[str, ...] = QUICKEST_FIRST
) -> Pending[Observation]:
    def start(words: tuple[str, ...]) -> Pending[Observation]:
        return runner.replay(trace, replace(conditions, wrapper=words))

    return simulate(trace, conditions.wrapper, start, ways)
