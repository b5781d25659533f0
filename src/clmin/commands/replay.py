"""Replays a trace as it is, and compares it with the recording."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from clmin.api.constants import CL, ENUMS, UNKNOWN_ERROR, error_name
from clmin.check.gaps import without_gaps
from clmin.compare.disagreement import Comparer
from clmin.compare.witnesses import Witnesses
from clmin.errors import MachineLacks
from clmin.failure.classify import Observation
from clmin.failure.rate import Tally
from clmin.goals.choice import choose_goal
from clmin.hosts.machine import Machine, open_machine
from clmin.hosts.options import MachineOptions
from clmin.hosts.other_drivers import list_other_drivers
from clmin.logs import log
from clmin.pending import started_ahead
from clmin.reduce.guard import Guard, waiting_for_commands
from clmin.replay.encoding import Mode
from clmin.run.budget import Budget
from clmin.run.options import GoalOptions
from clmin.run.runner import Conditions, Runner
from clmin.run.time_limits import stall_seconds
from clmin.text import counted
from clmin.trace.failure import Failure
from clmin.trace.model import Call, Trace
from clmin.trace.numbering import numbered


class Difference(msgspec.Struct, frozen=True):
    line: int
    call: str
    recorded: str
    replayed: str
    number: int = 0  # of the call, as `clmin show` counts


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


def replayable(trace: Trace) -> Trace:
    """Returns the trace less what the recording cannot give, and with the waits that its failure needs."""
    whole = without_gaps(trace)
    if left_out := trace.call_count - whole.call_count:
        log.warning(f"left out {counted(left_out, 'call')} for using an object that no recorded call made")
    return waiting_for_commands(whole, Guard(whole, waits=True))


def replay_conditions(trace: Trace, timeout: float | None, mode: Mode = Mode.REAL_EXIT) -> Conditions:
    return Conditions(fresh=True, stall_seconds=stall_seconds(trace, timeout), mode=mode)


def _may_vary(call: Call, status: int) -> bool:
    """Whether a sound driver can give either status, by timing or by the state of its cache."""
    statuses = {call.status, status}
    if call.get("param_name") in ENUMS["cl_profiling_info"].values():
        return statuses == {CL.SUCCESS, CL.PROFILING_INFO_NOT_AVAILABLE}
    is_log = call.get("param_name") == CL.PROGRAM_BUILD_LOG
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


def _against_reference(
    trace: Trace, runner: Runner, machine: Machine, options: GoalOptions
) -> tuple[Trace, Runner]:
    """Returns the part of the trace that leads to the first wrong answer, if there is one."""
    references = Witnesses(list_other_drivers(machine, options.reference), trace).asked_for
    comparer = Comparer(trace, runner, references, options, Budget())
    if found := comparer.find():
        return found.trace, runner.pursuing(found.goal)
    for note in comparer.notes:
        log.warning(note)
    return trace, runner


def replay_trace(
    trace: Trace, times: int, verify: bool, machine_options: MachineOptions, goal_options: GoalOptions
) -> ReplayResult:
    numbers = {call.line: number for number, call in numbered(trace)} if verify else {}
    with open_machine(machine_options, trace, [goal_options.reference]) as machine:
        trace = replayable(machine.fit(trace))
        runner = Runner(machine.workers, choose_goal(trace, machine, goal_options))
        if goal_options.reference and not runner.goal.kind:
            trace, runner = _against_reference(trace, runner, machine, goal_options)
        mode = Mode.REAL_EXIT | (Mode.KEEP_GOING | Mode.REPORT_HASHES if verify else 0)
        conditions = replay_conditions(trace, goal_options.timeout, mode)
        outcomes: Counter[str] = Counter()
        failures: Counter[Failure] = Counter()
        stopped, compared, differences = 0, 0, list[Difference]()
        calls = {call.id: call for call in trace.calls} if verify else {}
        starting = (runner.test(trace, conditions) for _ in range(times))
        for pending in started_ahead(starting, 4 * machine.workers.jobs):
            seen = pending.result()
            if seen.trouble:
                raise MachineLacks(f"the replay could not run: {seen.problem}")
            outcomes[f"stopped early: {seen.problem}" if seen.problem else seen.failure.headline()] += 1
            stopped += bool(seen.problem)
            failures.update([seen.failure] if seen.failed else [])
            if verify and not differences:
                pairs = sorted(_comparisons(calls, seen), key=lambda pair: pair[0].id)
                compared = len(pairs)
                differences = [
                    Difference(c.line, c.function.name, old, new, numbers.get(c.line, 0))
                    for c, old, new in pairs
                    if old != new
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
