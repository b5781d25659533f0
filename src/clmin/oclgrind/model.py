"""Runs a trace as some device might, choosing wherever the specification leaves a choice."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from clmin.failure.classify import Observation
from clmin.kernel.facts.compiler import NotCompiled
from clmin.kernel.facts.findings import Freedom
from clmin.oclgrind import subject
from clmin.oclgrind.instrument import Choices, marks_in
from clmin.oclgrind.programs import Programs
from clmin.oclgrind.runs import obstacle_in, printed_in, start
from clmin.pending import Pending
from clmin.run.runner import Runner
from clmin.trace.model import Trace

_PADDED_BYTES = 1 << 16


@dataclass(frozen=True)
class Sample:
    """What one run gave."""

    data: tuple[bytes, ...] = ()  # of the last call that reads, for each round
    printed: str = ""
    edges: tuple[tuple[int, float], ...] = ()  # each site with a jump, and how far from that it was
    obstacle: str = ""


class Model:
    def __init__(self, runner: Runner, trace: Trace, programs: Programs) -> None:
        self._runner, self._trace, self.programs = runner, trace, programs

    def instrumented(self, choices: Choices) -> Trace:
        """Raises NotCompiled."""
        return subject.with_programs(self._trace, self.programs.as_bitcode(choices))

    def start(self, choices: Choices, seconds: float) -> Pending[Sample]:
        try:
            trace = self.instrumented(choices)
        except NotCompiled as why:
            sample = Sample(obstacle=str(why))
            return Pending(lambda: sample)
        if Freedom.BEYOND in choices.freedoms:
            trace = subject.padded(trace, _PADDED_BYTES, choices.fill)
        # With one thread, the marks of two runs come in the same order.
        return start(self._runner, trace, seconds, "--num-threads", "1", reads=True).then(_sample)

    def samples(self, choices: Iterable[Choices], seconds: float) -> Iterator[Sample]:
        runs = [self.start(each, seconds) for each in choices]
        return (run.result() for run in runs)


def _sample(seen: Observation) -> Sample:
    reads = list(seen.outcome.reported("D"))
    marks, printed = marks_in(printed_in(seen))
    data = tuple(data for call_id, data in reads if call_id == reads[-1][0])
    return Sample(
        data, printed, tuple((site, far) for site, far in marks if far is not None), obstacle_in(seen)
    )
