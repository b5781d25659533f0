"""The runs of one repro. The first has a cold kernel cache, and the rest a warm one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from clmin.errors import OutOfTime
from clmin.failure.classify import Observation
from clmin.failure.faults import module_name
from clmin.failure.messages import neutral
from clmin.failure.rate import Tally
from clmin.pending import Pending
from clmin.render.program import ReproSource
from clmin.render.result import Runs
from clmin.replay.job import Job
from clmin.replay.outcome import EXECUTOR_GAVE_UP, Frame, Stop
from clmin.trace.failure import KERNEL_CODE

_NO_COMPILER = "there is no C compiler with OpenCL's headers and library; `clmin doctor` says what to install"
_LACKS_OPENCL = re.compile(r"CL/\w+\.h\W* ?(No such file|file not found)|(find|open)\b.*\b(-l)?OpenCL")
T = TypeVar("T")


def if_finished(run: Pending[T]) -> T | None:
    """For when no wait may take any time."""
    try:
        return run.result()
    except OutOfTime:
        run.cancel()
        return None


class Series:
    """Starts the first run at once. `start` gives how a job ends, and whether that is the failure."""

    def __init__(
        self, program: ReproSource, job: Job, start: Callable[[Job], Pending[tuple[Observation, bool]]]
    ) -> None:
        self.program, self.job, self._start = program, job, start
        self.runs = [start(replace(job, backtrace=bool(job.setup)))]

    @property
    def first(self) -> Observation:
        return self.runs[0].result()[0]

    @property
    def failed(self) -> list[bool]:
        return [run.result()[1] for run in self.runs]

    @property
    def tally(self) -> Tally:
        return Tally(len(self.runs), sum(self.failed))

    def complete(self, runs: int) -> "Series":
        """Starts the remaining runs, once the first has filled the cache."""
        if not self.first.trouble:
            # numpy would start a thread for each processor, and they spin while other runs wait.
            job = replace(self.job, environment={**self.job.environment, "OPENBLAS_NUM_THREADS": "1"})
            self.runs += [self._start(job) for _ in range(len(self.runs), runs)]
        return self

    @property
    def lacks_tools(self) -> bool:
        built = self.first.outcome
        is_missing = built.end.exit_status == EXECUTOR_GAVE_UP or _LACKS_OPENCL.search(built.output)
        return built.stopped is Stop.SETUP and bool(is_missing)

    def drop_unfinished(self) -> None:
        self.runs = [run for run in self.runs if if_finished(run)]

    def summary(self) -> Runs:
        if not self.runs:
            return Runs(note="not run: there was no time left")
        first, tally = self.first, self.tally
        if self.lacks_tools:
            return Runs(note=f"not built: {_NO_COMPILER}", unbuilt=True)
        if first.outcome.stopped is Stop.SETUP:
            return Runs(note=f"not run: it did not build: {neutral(first.outcome.output[:600])}")
        if first.trouble:
            return Runs(note=f"not run: {neutral(first.problem)}")
        low, high = tally.interval()
        note = "" if tally.failures else f"it ended with: {first}"
        return Runs(tally.runs, tally.failures, (round(low, 3), round(high, 3)), note)

    def backtrace(self) -> Iterator[Frame]:
        for frame in self.first.fault.frames if self.failed[:1] == [True] and self.first.fault else ():
            # A compiled kernel's symbols are the user's names.
            is_private = (module := module_name(frame.module)) == KERNEL_CODE
            yield Frame(module, frame.offset, *(("", "") if is_private else (frame.build_id, frame.symbol)))
