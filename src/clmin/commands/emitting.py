"""The repros of a whole trace, without shrinking."""

import time
from functools import partial
from pathlib import Path

from clmin.commands.deliver import Case, emit_programs, run_programs, write_result
from clmin.commands.goal_choice import choose_goal, watched_error
from clmin.commands.options import ShrinkOptions
from clmin.commands.replaying import replay_conditions, with_waits
from clmin.commands.work_directory import WorkDirectory
from clmin.emit import privacy
from clmin.emit.directory import check_destination
from clmin.emit.result import Result
from clmin.errors import MachineLacks
from clmin.logs import log
from clmin.oracle.signature import PASS
from clmin.replay.machine import open_machine
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace


def emit_trace(source: Path | Trace, options: ShrinkOptions, run: bool = True) -> Result:
    started = time.monotonic()
    trace = with_waits(source if isinstance(source, Trace) else read_trace(source))
    error, replays = watched_error(trace, options.goal), 0
    in_flight = tuple(call.id for call in trace.calls if call.in_flight)
    with WorkDirectory(options.output) as work:
        check_destination(options.output, work.path, source if isinstance(source, Path) else None)
        delivery = None
        try:
            if run:
                with open_machine(options.machine, trace) as machine:
                    fitted = machine.fit(trace)
                    goal = choose_goal(fitted, machine, options.goal)
                    seen = goal.start(fitted, replay_conditions(trace, options.goal.timeout)).result()
                    case = Case(
                        privacy.stripped(fitted),
                        seen.failure,
                        seen.call_ids,
                        replay_seconds=seen.outcome.seconds,
                        watched_error=error,
                    )
                    delivery, replays = run_programs(case, goal, machine), goal.replayer.executions
        except MachineLacks as lack:
            log.warning(f"the repros were not run: {lack}")
        if delivery is None:
            delivery = emit_programs(
                Case(privacy.stripped(trace), trace.ending or PASS, in_flight, watched_error=error)
            )[0]
        seconds = round(time.monotonic() - started, 2)
        summary = partial(Result, calls_before=trace.call_count, replays=replays, seconds=seconds)
        return write_result(delivery, options, work.path, summary)
