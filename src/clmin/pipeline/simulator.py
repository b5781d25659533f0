"""Asks Oclgrind, where it is installed, whether a trace's kernels have undefined behaviour."""

import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from clmin.failure.classify import Observation
from clmin.failure.messages import neutral
from clmin.hosts.other_drivers import NO_OPTIMISATION, OCLGRIND, OCLGRIND_COMMAND, OCLGRIND_ENVIRONMENT
from clmin.pending import Pending
from clmin.pipeline.runner import Conditions, Runner
from clmin.reduce.oracle import REMARK, real_errors
from clmin.replay.encoding import Mode
from clmin.trace.failure import PASS
from clmin.trace.model import Trace

_SECONDS, _ROUNDS, _SLOWER = 5, 3, 6
_ERRORS = re.compile(
    r"^(Invalid (?:read|write)|Invalid memory (?:load|store)|Unaligned address|Work-group divergence"
    r"|(?:Read|Write)-write data race|Index \(\d+\) exceeds|Uninitialized value|Controlflow depends"
    r"|Uninitialized address)",
    re.MULTILINE,
)
# Oclgrind's tracking of uninitialised values has false alarms, and so accuses nobody.
_WARNING = "warning: "
_DOUBTFUL = ("Uninitialized", "Controlflow", _WARNING)
# Edits make these, and what the kernel then does is undefined. Like the doubtful errors, they accuse nobody.
_WARNINGS = re.compile(
    r"warning: .*?(format specifies|conversions than data|invalid conversion specifier|by zero is undefined"
    r"|shift count|does not return a value|is uninitialized|unsequenced|out of range value)"
)
# Work-items that all write one value race harmlessly. That is no error, but no edit may bring it in.
_WRITES_RACE, _SAME_VALUE = "Write-write data race", f"{REMARK}writes of the same value"
_CHECKS = ("--data-races", "--max-errors", "200")
# Optimisation makes instructions that Oclgrind lacks. Without it, an `inline` function needs a definition.
_UNOPTIMISED = f"{NO_OPTIMISATION} -fgnu89-inline"
_GAVE_UP = re.compile(r"OCLGRIND FATAL ERROR.*\n(.*)")


def simulate(
    trace: Trace, command: tuple[str, ...], start: Callable[[tuple[str, ...]], Pending[Observation]]
) -> Pending[Observation]:
    """Starts the trace, or its repro, under Oclgrind's command, with the options that it needs."""
    ways = ["", _UNOPTIMISED]
    if any("-cl-std=CL3" in call.text("options") for call in trace.calls):
        # Its compiler refuses OpenCL C 3.0. That lies between 1.2 and 2.0, which it runs only in part.
        ways = ["-cl-std=CL2.0", "-cl-std=CL1.2", f"-cl-std=CL1.2 {_UNOPTIMISED}"]

    def attempt(options: str, *others: str) -> Pending[Observation]:
        def settled(seen: Observation) -> Observation:
            # It says on standard error that it cannot run a kernel, and carries on.
            if not (found := _GAVE_UP.search(seen.outcome.output)):
                return seen
            problem = f"Oclgrind gave up: {neutral(found[1])}"
            return attempt(*others).result() if others else replace(seen, failure=PASS, problem=problem)

        return start((*command, "--build-options", options) if options else command).then(settled)

    return attempt(*ways)


def simulated(runner: Runner, trace: Trace, conditions: Conditions) -> Pending[Observation]:
    return simulate(
        trace, conditions.wrapper, lambda words: runner.replay(trace, replace(conditions, wrapper=words))
    )


class Simulator:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._seconds: float = _SECONDS
        self._known: dict[tuple[object, ...], frozenset[str] | None] = {}

    def kernel_errors(self, trace: Trace) -> frozenset[str] | None:
        """None when Oclgrind is absent, or could not run the whole trace and found nothing on its way."""
        key = tuple(
            (c.function, c.args, c.thread, c.loop and min(c.loop.times, _ROUNDS)) for c in trace.calls
        )
        if key not in self._known:
            self._known[key] = self._simulate(trace) if shutil.which(OCLGRIND) else None
        return self._known[key]

    def _run(self, trace: Trace, *checks: str) -> tuple[Observation, set[str]]:
        conditions = Conditions(
            mode=Mode.PRINT_BUILD_LOGS,
            wrapper=(*OCLGRIND_COMMAND, *_CHECKS, *checks),
            environment=OCLGRIND_ENVIRONMENT,
            total_seconds=self._seconds,
        )
        seen = simulated(self._runner, trace, conditions).result()
        return seen, {re.sub(r"\(\d+\) ", "", error) for error in _ERRORS.findall(seen.outcome.output)}

    def _simulate(self, trace: Trace) -> frozenset[str] | None:
        # Simulation is slow, and a few rounds of a loop show what the rest would.
        trace = trace.with_loop_times(lambda times: min(times, _ROUNDS))
        tracking, remarks = ["--uninitialized"], set()
        seen, errors = self._run(trace, "--uniform-writes", *tracking)
        if seen.failure.kind == "signal" and not errors:
            # That tracking itself crashes on some kernels.
            tracking, remarks = [], {f"{REMARK}uninitialised values are not tracked"}
            seen, errors = self._run(trace, "--uniform-writes")
        if _WRITES_RACE in errors:
            seen, errors = self._run(trace, *tracking)
            remarks.add(_SAME_VALUE)
        is_whole = not ((seen.failed and seen.failure.kind != "mismatch") or seen.problem)
        if is_whole and not any(errors is not None for errors in self._known.values()):
            # Candidates do less than this trace. One that takes far longer has gained an endless loop.
            self._seconds = min(_SECONDS, max(1, _SLOWER * seen.outcome.seconds))
        warnings = {f"{_WARNING}{warning}" for warning in _WARNINGS.findall(seen.outcome.output)}
        return frozenset(errors | warnings | remarks) if errors or is_whole else None


def opinion(errors: frozenset[str] | None) -> Literal["cleared", "faulty", "unchecked"]:
    counted = real_errors(errors)
    if counted and any(not error.startswith(_DOUBTFUL) for error in counted):
        return "faulty"
    return "cleared" if counted == frozenset() else "unchecked"
