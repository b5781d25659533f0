"""The main job: takes a trace through the stages, and keeps the checkpoint and the user up to date."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from clmin.commands.goal_choice import choose_goal
from clmin.compare.control import Controls
from clmin.compare.witnesses import Witnesses
from clmin.errors import DidNotFail
from clmin.explain.explainer import Explanation, Recording
from clmin.logs import log, stage
from clmin.output.notes import write_notes
from clmin.output.original_errors import OriginalErrors
from clmin.output.work_directory import CHECKPOINT_VERSION, Checkpoint
from clmin.pipeline.deliver import deliver
from clmin.pipeline.explain import SHARE, build_ahead, explain, marked
from clmin.pipeline.locate import Located, locate
from clmin.pipeline.oracle import ReplayOracle
from clmin.pipeline.reduce import reduce
from clmin.pipeline.render import Case, render
from clmin.pipeline.verify import Verification, verify
from clmin.plan.includes import relocated
from clmin.reduce.order import data_bytes
from clmin.reduce.reducer import Hooks
from clmin.reduce.search import DELETING_PASSES, FEW_CALLS
from clmin.render.notes import Notes
from clmin.render.result import PassResult, Result, Runs
from clmin.replay.devices import runs_on_cpu
from clmin.run.baseline import Baseline
from clmin.run.budget import Budget
from clmin.run.progress import Gains, Progress
from clmin.run.runner import Runner
from clmin.run.surroundings import survey
from clmin.session import Session
from clmin.trace.model import Trace, source_text

_VERIFYING, _EXPLAINING = "verify_repros", "try_workarounds"


def locate_in(part: Trace, session: Session, runner: Runner, budget: Budget) -> tuple[Located, Witnesses]:
    """Looks for the failure in the trace, and if that is only an excerpt, then in the whole recording."""
    fitted = relocated(session.machine.fit(part))
    peers = Witnesses(session.others, fitted)
    try:
        return locate(fitted, runner, peers, session.options.goal, session.work.save_other, budget), peers
    except DidNotFail:
        if not part.unread:
            raise
    log.info("the end of the recording does not fail alone", trying="all of it")
    return locate_in(session.whole(), session, runner, budget)


def _explain(
    session: Session, case: Case, baseline: Baseline, oracle: ReplayOracle, runner: Runner, budget: Budget
) -> Explanation:
    """The shrunk trace gets the short limits that the search has learnt, and the recording its first ones."""
    usual = replace(oracle.conditions, primed=oracle.has_primed_workers)
    patient = replace(baseline.conditions, fresh=usual.fresh, cold=usual.cold, primed=usual.primed)
    recording = Recording(session.trace, lambda: relocated(session.machine.fit(session.whole())), patient)
    hasty = oracle.patience.limits(case.trace, usual)
    return explain(case, recording, runner, hasty, budget, session.options.goal.tolerance)


def shrink(
    session: Session,
    watch: Callable[[Progress], None] = lambda progress: None,
    take_notes: Callable[[Notes], None] = lambda notes: None,
    seconds_before: float = 0,
) -> Result:
    """The notes are no part of the result, since that is sent. `seconds_before` went into the recording."""
    options, machine, work = session.options, session.machine, session.work
    timeout = options.goal.timeout
    trace, earlier = session.trace, Checkpoint(CHECKPOINT_VERSION, session.identities[0])
    if options.resume and (saved := work.load(*session.identities)):
        trace, earlier = saved
        log.info("resuming", calls=trace.call_count)
    runner = Runner(machine.workers, choose_goal(trace.without_expectations(), machine, options.goal))
    size, gains = (trace.call_count + trace.unread, 0), Gains()
    end = math.inf if options.budget is None else session.started + options.budget
    budget = Budget(machine.workers.pool, end)

    def totals() -> Checkpoint:
        seconds = earlier.seconds + time.monotonic() - session.started
        return Checkpoint(
            CHECKPOINT_VERSION, earlier.input, earlier.replays + runner.executions.total(), seconds
        )

    def show(step: str) -> None:
        seconds = totals().seconds
        may_stop = gains.are_small(*size, seconds) and options.budget is None and size[0] <= FEW_CALLS
        watch(
            Progress(
                step, *size, totals().replays, seconds, may_stop and step not in (_VERIFYING, _EXPLAINING)
            )
        )

    def save(best: Trace, force: bool = False) -> None:
        nonlocal size
        size = (best.call_count, data_bytes(best) + sum(len(source_text(call)) for call in best.calls))
        original_errors.follow(best)
        work.save(replace(best, ending=oracle.target.failure), totals(), force)

    with stage("reproduce"):
        show("find_failure")
        located, peers = locate_in(trace, session, runner, budget)
        baseline, runner = located.baseline, located.runner
        log.info("found the failure", failure=baseline.target.failure.headline())
    surroundings = survey(machine, runner.workers)
    # Where -j has put several replays on one GPU, one may have failed only because of another.
    shares_gpu = (options.machine.jobs or 1) > 1 and not runs_on_cpu(baseline.trace)
    quiet = runner.using(runner.workers.one_at_a_time()) if shares_gpu else runner
    others = peers.all if options.other_drivers else peers.asked_for
    controls = Controls(baseline, runner, peers.asked_for, others, located.controls)
    oracle = ReplayOracle(baseline, runner, quiet, work, timeout, controls)
    # What was never read cannot be in the result.
    recording = session.trace if baseline.trace.unread else session.whole()
    original_errors = OriginalErrors(recording, baseline.trace, oracle.kernel_check, work.path, earlier.input)
    if options.explain_seconds is None:
        build_ahead(session, baseline, runner, oracle.conditions)
    with stage("reduce"):
        reduction = reduce(baseline, oracle, options, Hooks(save, show), budget)
        if reduction.stopped:
            save(reduction.reducer.best, force=True)
    verification = None
    if reduction.is_scrubbed:
        with suppress(KeyboardInterrupt), stage("render"):
            show(_VERIFYING)
            case = reduction.case(peers.all if located.controls else others, machine.listing.result())
            verification = Verification(render(case))
    if verification:
        with stage("verify"):
            verification = verify(verification.repros, quiet, surroundings.result(), peers.drivers, budget)
    else:
        verification = Verification(
            render(replace(reduction, stopped="interrupted").case()), was_interrupted=True
        )
    explanation, allowance = Explanation(), options.explain_seconds
    allowance = SHARE * (seconds_before + totals().seconds) if allowance is None else allowance
    is_sound = verification.c.failures and not (reduction.stopped or verification.was_interrupted)
    # The application's own mistake is to be mended; whatever hides it is no help.
    if allowance and is_sound and verification.repros.verdict.fault != "application":
        with stage("explain"):
            show(_EXPLAINING)
            time_given = budget.another(min(allowance, end - time.monotonic()))
            explanation = _explain(session, verification.repros.case, baseline, oracle, quiet, time_given)
            verification = marked(verification, explanation)
    statistics, original = reduction.reducer.statistics, baseline.rate.original
    deleting = sum(statistics[p.__name__].attempts for p in DELETING_PASSES if p.__name__ in statistics)
    summary = partial(
        Result,
        calls_before=session.trace.call_count + session.trace.unread,
        replays=totals().replays,
        call_replays=baseline.slice_replays + deleting,
        seconds=round(totals().seconds, 2),
        original_rate=Runs(original.runs, original.failures, original.interval())
        if original and original.rate < 1
        else None,
        stopped_early="interrupted" if verification.was_interrupted else reduction.stopped,
        workarounds=explanation.workarounds,
        edges=tuple(explanation.edges.values()),
        explained=explanation.extent,
        passes={name: PassResult(s.attempts, s.wins, round(s.seconds, 3)) for name, s in statistics.items()},
    )
    with stage("deliver"):
        result = deliver(verification, options, work.path, summary, recording)
        with suppress(KeyboardInterrupt):
            take_notes(write_notes(work.path, recording, verification.repros, original_errors.all()))
    return result
