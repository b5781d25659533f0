"""The repros of a whole trace, without shrinking."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from clmin.commands.replay import replay_conditions, replayable
from clmin.errors import MachineLacks
from clmin.goals.choice import choose_goal, watched_error
from clmin.hosts.machine import open_machine
from clmin.interrupts import interrupts_ignored
from clmin.logs import log
from clmin.output.directory import check_destination
from clmin.output.work_directory import WorkDirectory
from clmin.pipeline.deliver import deliver
from clmin.pipeline.judge import judge
from clmin.pipeline.render import Case, render
from clmin.pipeline.verify import Verification, verify
from clmin.render import privacy
from clmin.render.result import Result
from clmin.run.budget import Budget
from clmin.run.options import ShrinkOptions
from clmin.run.runner import Runner
from clmin.run.surroundings import survey
from clmin.trace.failure import PASS
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace


def _verified(recording: Trace, options: ShrinkOptions) -> tuple[Verification, int]:
    with open_machine(options.machine, recording) as machine:
        trace = machine.fit(recording)
        runner = Runner(machine.workers, choose_goal(trace, machine, options.goal))
        seen = runner.test(trace, replay_conditions(trace, options.goal.timeout)).result()
        case = Case(privacy.stripped(trace), seen.failure, seen.call_ids, replay_seconds=seen.outcome.seconds)
        repros = render(
            replace(case, watched_error=runner.goal.watched_error).gated(recording, options.include_private)
        )
        surroundings = survey(machine, machine.workers).result()
        return verify(
            repros, runner, surroundings, budget=Budget(machine.workers.pool)
        ), runner.executions.total()


def emit_trace(source: Path | Trace, options: ShrinkOptions, run: bool = True) -> Result:
    started = time.monotonic()
    trace = replayable(source if isinstance(source, Trace) else read_trace(source))
    with WorkDirectory(options.output) as work:
        check_destination(options.output, work.path, source if isinstance(source, Path) else None)
        try:
            verification, replays = _verified(trace, options) if run else (None, 0)
        except MachineLacks as lack:
            log.warning(f"the repros were not run: {lack}")
            verification, replays = None, 0
        if verification is None:
            in_flight = tuple(call.id for call in trace.calls if call.in_flight)
            error = watched_error(trace, options.goal)
            case = Case(privacy.stripped(trace), trace.ending or PASS, in_flight, watched_error=error)
            verification = Verification(render(case.gated(trace, options.include_private)))
        seconds = round(time.monotonic() - started, 2)
        summary = partial(Result, calls_before=trace.call_count, replays=replays, seconds=seconds)
        summary = partial(summary, stopped_early="interrupted" if verification.was_interrupted else None)
        with interrupts_ignored():
            return deliver(verification, judge(verification, None, Budget()), options, work.path, summary)
