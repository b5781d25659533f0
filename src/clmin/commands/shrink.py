"""The main job: takes a trace through the stages."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from clmin.errors import DidNotFail
from clmin.explain.explanation import Explanation
from clmin.interrupts import interrupts_ignored
from clmin.logs import log
from clmin.output.audit import own_words
from clmin.output.notes import write_notes
from clmin.output.workaround import things_to_do, write_workaround
from clmin.pipeline.deliver import deliver
from clmin.pipeline.explain import build_ahead, explain_on, marked
from clmin.pipeline.judge import judge
from clmin.pipeline.reduce import Reduction, reduce
from clmin.pipeline.render import Case, Repros, render
from clmin.pipeline.reproduce import dead_end, reproduce
from clmin.pipeline.verify import Verification, verify
from clmin.reduce.reducer import Hooks
from clmin.render.notes import Notes
from clmin.render.result import EarlyStop, PassResult, Result, Runs
from clmin.run.progress import Progress
from clmin.run.time_limits import BUILD_SECONDS
from clmin.search.bench import Bench
from clmin.search.tracker import Tracker
from clmin.session import Session
from clmin.trace.model import Trace
from clmin.trace.provenance import note_shrunk
from clmin.verdict.certificate import Verdict


def shrink(
    session: Session,
    watch: Callable[[Progress], None] = lambda progress: None,
    take_notes: Callable[[Notes], None] = lambda notes: None,
    seconds_before: float = 0,
) -> Result:
    """The notes are no part of the result, since that is sent. `seconds_before` went into the recording."""
    run = Tracker(session, watch)
    with run.stage("reproduce", "find_failure"):
        bench = Bench(run, reproduce(session, run.start, run.runner, run.budget))
        log.info("found the failure", failure=bench.baseline.target.failure.headline())
    with run.stage("reduce"):
        try:
            reduction = _reduce(run, bench)
        except DidNotFail as complaint:
            raise dead_end(session, run.runner, run.budget, complaint) from None
    with run.stage("verify", "verify_repros"):
        verified = _render_and_verify(run, bench, reduction)
    with run.stage("judge"):
        verdict = _judge(run, bench, reduction, verified)
        verified = replace(verified, was_interrupted=verified.was_interrupted or verdict.was_interrupted)
    # The search may have ended in time, and left too little of it for the runs that follow.
    was_cut: EarlyStop | None = "budget" if verified.ran_out_of_time or run.is_over_budget else None
    explanation = Explanation()
    if _is_worth_explaining(run, reduction, verified, verdict):
        with run.stage("explain", "try_workarounds"):
            explanation = explain_on(run, bench, verified, seconds_before)
            verified = marked(verified, explanation)
    result = _deliver(run, verified, verdict, _summary(run, bench, reduction, verified, explanation, was_cut))
    with suppress(KeyboardInterrupt):
        work = session.work.path
        note_shrunk(session.options.output / "trace.jsonl", session.trace)
        case = verified.repros.case
        written = write_workaround(work, explanation, case.failure, case.driver)
        notes = write_notes(
            work, bench.recording, case.trace, verdict, bench.original_errors.all(), case.failing_ids
        )
        take_notes(
            replace(notes, things_to_do=tuple(things_to_do(explanation, written, work, session.command)))
        )
    return result


def _reduce(run: Tracker, bench: Bench) -> Reduction:
    def save(best: Trace, force: bool = False) -> None:
        run.save(best, bench.oracle.target.failure, force)

    if run.session.options.explain_seconds is None:
        build_ahead(run.session, bench.baseline, bench.oracle.runner, bench.oracle.conditions)
    reduction = reduce(bench.baseline, bench.oracle, run.session.options, Hooks(save, run.show), run.budget)
    if reduction.stopped:
        save(reduction.reducer.best, force=True)
    return reduction


def _render_and_verify(run: Tracker, bench: Bench, reduction: Reduction) -> Verification:
    """After a second interrupt, the repros are written without a run."""

    def rendered(case: Case) -> Repros:
        return render(case.gated(bench.recording, run.session.options.include_private))

    repros = None
    with suppress(KeyboardInterrupt):
        if reduction.is_scrubbed:
            repros = rendered(reduction.case(run.session.machine.listing.result()))
    if not repros:
        return Verification(rendered(replace(reduction, stopped="interrupted").case()), was_interrupted=True)
    threading.Thread(target=own_words, daemon=True).start()  # while there are runs to wait for
    budget = run.budget.another(run.budget.left - bench.examiner.seconds_to_judge(reduction.reducer.best))
    surroundings, early = bench.surroundings.result(), partial(_deliver_early, run, bench, reduction)
    return verify(repros, bench.quiet, surroundings, bench.witnesses.drivers, budget, on_verified=early)


def _deliver_early(run: Tracker, bench: Bench, reduction: Reduction, verified: Verification) -> None:
    """Writes the repros with the evidence that is at hand. The rest can take far longer."""
    if reduction.is_minimal and verified.c.failures:
        verdict = judge(verified, bench.examiner, run.budget.another(0))
        if verdict.was_interrupted:
            raise KeyboardInterrupt
        _deliver(run, verified, verdict, _summary(run, bench, reduction, verified, Explanation(), None))
        run.show("verify_repros", is_searching=False)


def _deliver(
    run: Tracker, verified: Verification, verdict: Verdict, summary: Callable[..., Result]
) -> Result:
    session = run.session
    # Ctrl-C asks for the best result so far, and that is what is being written.
    with interrupts_ignored(), run.stage("deliver"):
        result = deliver(verified, verdict, session.options, session.work.path, summary, run.has_delivered)
        run.has_delivered = True
    return result


def _judge(run: Tracker, bench: Bench, reduction: Reduction, verified: Verification) -> Verdict:
    # A budget keeps time back for the evidence. One interrupt still leaves a little, and a second none.
    if reduction.stopped == "interrupted":
        run.budget.allow(BUILD_SECONDS)
    with suppress(KeyboardInterrupt):
        return judge(verified, None if verified.was_interrupted else bench.examiner, run.budget)
    return replace(judge(verified, None, run.budget), was_interrupted=True)


def _is_worth_explaining(
    run: Tracker, reduction: Reduction, verified: Verification, verdict: Verdict
) -> bool:
    has_time = run.session.options.explain_seconds != 0 and run.budget.left > 0
    # The application's own mistake is to be mended; whatever hides it is no help.
    is_drivers = reduction.is_minimal and verified.decisive.failures > 0 and not verdict.blamed
    return has_time and is_drivers and not verified.was_interrupted


def _summary(
    run: Tracker,
    bench: Bench,
    reduction: Reduction,
    verified: Verification,
    explanation: Explanation,
    was_cut: EarlyStop | None,
) -> Callable[..., Result]:
    recorded, original, statistics = (
        run.session.trace,
        bench.baseline.rate.original,
        reduction.reducer.statistics,
    )
    is_flaky = original and original.rate < 1
    return partial(
        Result,
        calls_before=recorded.call_count + recorded.unread,
        replays=run.totals.replays,
        call_replays=bench.baseline.slice_replays + reduction.call_replays,
        seconds=round(run.totals.seconds, 2),
        original_rate=Runs(original.runs, original.failures, original.interval())
        if original and is_flaky
        else None,
        stopped_early="interrupted" if verified.was_interrupted else reduction.stopped or was_cut,
        workarounds=explanation.workarounds,
        edges=tuple(explanation.edges.values()),
        explained=explanation.extent,
        passes={name: PassResult(s.attempts, s.wins, round(s.seconds, 3)) for name, s in statistics.items()},
    )
