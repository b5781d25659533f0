"""Replays a trace as it is, and compares it with the recording."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from clmin.api.constants import CL, error_name
from clmin.commands.goal_choice import choose_goal
from clmin.commands.hunt import HANG_SECONDS, waiting_for_commands
from clmin.commands.options import GoalOptions
from clmin.errors import MachineLacks
from clmin.oracle.observation import Observation
from clmin.oracle.replayer import DEFAULT_STALL_SECONDS, Conditions
from clmin.oracle.statistics import Tally
from clmin.replay.encoding import Mode
from clmin.replay.machine import MachineOptions, open_machine
from clmin.shrink.guard import Guard
from clmin.trace.failure import Failure
from clmin.trace.model import UNKNOWN_ERROR, Call, Trace


class Difference(msgspec.Struct, frozen=True):
    line: int
    call: str
    recorded: str
    replayed: str


class ReplayResult(msgspec.Struct, frozen=True):
    runs: int
    failures: int
    rate: float
    interval: tuple[float, float]
    failure: Failure | None  # the commonest
    outcomes: dict[str, int]
    stopped_early: int  # runs in which a call failed that had succeeded in the recording
    output: str  # the end of what the last run printed
    compared: int = 0  # statuses and data checked against the recording, in each run
    differences: tuple[Difference, ...] = ()  # of the first run that had any


def with_waits(trace: Trace) -> Trace:
    return waiting_for_commands(trace, Guard(trace, waits=True))


def replay_conditions(trace: Trace, timeout: float | None, mode: Mode = Mode.REAL_EXIT) -> Conditions:
    has_hung = trace.ending is not None and trace.ending.kind == "hang"
    return Conditions(
        fresh=True, stall_seconds=timeout or (HANG_SECONDS if has_hung else DEFAULT_STALL_SECONDS), mode=mode
    )


def _may_vary(call: Call, status: int) -> bool:
    """Whether a sound driver can give either status, by timing or by the state of its cache."""
    statuses = {call.status, status}
    if call.name == "clGetEventProfilingInfo":
        return statuses == {CL.SUCCESS, CL.PROFILING_INFO_NOT_AVAILABLE}
    is_log = call.name == "clGetProgramBuildInfo" and call["param_name"] == CL.PROGRAM_BUILD_LOG
    return is_log and statuses == {CL.SUCCESS, CL.INVALID_VALUE}  # the log no longer fits its room


def _comparisons(calls: dict[int, Call], seen: Observation) -> Iterator[tuple[Call, str, str]]:
    for call_id, payload in seen.outcome.reported("S"):
        call, status = calls[call_id], int.from_bytes(payload, "little", signed=True)
        if call.status is not None and not _may_vary(call, status):
            # With nowhere to put its error code, a call can only be known to have failed.
            is_vague = UNKNOWN_ERROR in (call.status, status) and call.status and status
            yield call, error_name(call.status), error_name(call.status if is_vague else status)
    for call_id, payload in seen.outcome.reported("H"):
        if isinstance(recorded := calls[call_id].answer, str):
            yield calls[call_id], f"data {recorded}", f"data {payload[::-1].hex()}"


def replay_trace(
    trace: Trace, times: int, verify: bool, machine_options: MachineOptions, goal_options: GoalOptions
) -> ReplayResult:
    with open_machine(machine_options, trace) as machine:
        trace = with_waits(machine.fit(trace))
        goal = choose_goal(trace, machine, goal_options)
        mode = Mode.REAL_EXIT | (Mode.KEEP_GOING | Mode.REPORT_HASHES if verify else 0)
        conditions = replay_conditions(trace, goal_options.timeout, mode)
        batch = machine.runner.jobs * 4
        outcomes: Counter[str] = Counter()
        failures: Counter[Failure] = Counter()
        stopped, compared, differences = 0, 0, list[Difference]()
        calls = {call.id: call for call in trace.calls} if verify else {}
        for done in range(0, times, batch):
            for pending in [goal.start(trace, conditions) for _ in range(min(batch, times - done))]:
                seen = pending.result()
                if seen.trouble:
                    raise MachineLacks(f"the replay could not run: {seen.trouble}")
                outcomes[
                    f"stopped early: {seen.setup_error}" if seen.setup_error else seen.failure.headline()
                ] += 1
                stopped += bool(seen.setup_error)
                failures.update([seen.failure] if seen.failed else [])
                if verify and not differences:
                    pairs = sorted(_comparisons(calls, seen), key=lambda pair: pair[0].id)
                    compared = len(pairs)
                    differences = [
                        Difference(c.line, c.function.name, old, new) for c, old, new in pairs if old != new
                    ]
    tally = Tally(times, failures.total())
    commonest = failures.most_common(1)[0][0] if failures else None
    output = seen.outcome.output[-4000:]
    return ReplayResult(
        times,
        tally.failures,
        tally.rate,
        tally.interval(),
        commonest,
        dict(outcomes),
        stopped,
        output,
        compared,
        tuple(differences),
    )
