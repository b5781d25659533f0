"""Asks Oclgrind, where it is installed, whether a trace's kernels have undefined behaviour."""

import re
import shutil
from typing import Literal

from clmin.pipeline.runner import Conditions, Runner
from clmin.trace.model import Trace

_SECONDS, _ROUNDS, _SLOWER = 5, 3, 6
_ERRORS = re.compile(
    r"^(Invalid (?:read|write)|Invalid memory (?:load|store)|Unaligned address|Work-group divergence"
    r"|(?:Read|Write)-write data race|Index \(\d+\) exceeds|Uninitialized value|Controlflow depends"
    r"|Uninitialized address)",
    re.MULTILINE,
)
# Oclgrind's tracking of uninitialised values has false alarms, and so accuses nobody.
_DOUBTFUL = ("Uninitialized", "Controlflow")
_COMMAND = ("oclgrind", "--data-races", "--uninitialized", "--max-errors", "200", "--max-wgsize", "4096")
_ROOM = ("--local-mem-size", str(4 << 20), "--global-mem-size", str(2 << 30))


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
            self._known[key] = self._simulate(trace) if shutil.which(_COMMAND[0]) else None
        return self._known[key]

    def _simulate(self, trace: Trace) -> frozenset[str] | None:
        conditions = Conditions(
            wrapper=(*_COMMAND, *_ROOM), environment={"CLMIN_LIBRARY": None}, total_seconds=self._seconds
        )
        # Simulation is slow, and a few rounds of a loop show what the rest would.
        trace = trace.with_loop_times(lambda times: min(times, _ROUNDS))
        seen = self._runner.replay(trace, conditions).result()
        errors = frozenset(re.sub(r"\(\d+\) ", "", error) for error in _ERRORS.findall(seen.outcome.output))
        is_whole = not ((seen.failed and seen.failure.kind != "mismatch") or seen.problem)
        if is_whole and not any(errors is not None for errors in self._known.values()):
            # Candidates do less than this trace. One that takes far longer has gained an endless loop.
            self._seconds = min(_SECONDS, max(1, _SLOWER * seen.outcome.seconds))
        return errors if errors or (is_whole and "FATAL ERROR" not in seen.outcome.output) else None


def opinion(errors: frozenset[str] | None) -> Literal["cleared", "faulty", "unchecked"]:
    if errors and any(not error.startswith(_DOUBTFUL) for error in errors):
        return "faulty"
    return "cleared" if errors == frozenset() else "unchecked"
