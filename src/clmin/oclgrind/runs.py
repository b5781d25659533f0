"""Starts Oclgrind on a trace whose programs are bitcode, and says how that went."""

from clmin.failure.classify import Observation
from clmin.hosts.other_drivers import OCLGRIND_ENVIRONMENT, oclgrind_command
from clmin.oclgrind import messages, subject
from clmin.pending import Pending
from clmin.replay.encoding import Mode
from clmin.replay.outcome import Stop
from clmin.run.runner import Conditions, Runner
from clmin.trace.model import Trace

TOO_SLOW = "Oclgrind did not finish in time"


_NO_READS = (1 << 31) - 1  # as the first call whose data is reported


def printed_in(seen: Observation) -> str:
    return (
        b"".join(text for _, text in seen.outcome.reported("P")).replace(b"\0", b"").decode(errors="replace")
    )


def obstacle_in(seen: Observation) -> str:
    if seen.outcome.stopped is Stop.TIMEOUT:
        return TOO_SLOW
    if cause := messages.why_it_gave_up(seen.outcome.output):
        return f"Oclgrind gave up: {cause}"
    return "" if seen.passed else f"on Oclgrind it ended with: {seen}"


def start(
    runner: Runner, trace: Trace, seconds: float, *options: str, reads: bool = False
) -> Pending[Observation]:
    conditions = Conditions(
        mode=Mode.REPORT_DATA,  # which also keeps what kernels print apart
        first_reported=0 if reads else _NO_READS,
        wrapper=(*oclgrind_command(subject.largest_group(trace)), *options),
        environment=OCLGRIND_ENVIRONMENT,
        total_seconds=seconds,
    )
    return runner.replay(trace, conditions)
