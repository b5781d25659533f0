"""The stage that looks for ways round the failure, the values that matter, and its place in the driver."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from clmin.api.model import Effect
from clmin.check.gaps import without_gaps
from clmin.compare.witnesses import Witness
from clmin.errors import MachineLacks, OutOfTime
from clmin.explain.diagnosis import Diagnosis
from clmin.explain.explainer import Explainer, Recording
from clmin.explain.explanation import Explanation
from clmin.explain.trials import Trials, trials_of
from clmin.failure.target import Target
from clmin.logs import log
from clmin.pipeline.diagnose import diagnose
from clmin.pipeline.render import Case, render
from clmin.pipeline.verify import Verification
from clmin.plan.includes import relocated
from clmin.replay.devices import runs_on_cpu
from clmin.run.baseline import Baseline
from clmin.run.budget import Budget
from clmin.run.experiment import Ending
from clmin.run.runner import Conditions, Runner
from clmin.run.time_limits import BRIEF_SECONDS, BUILD_SECONDS, PATIENT_SECONDS, RETRY_SECONDS, limit_after
from clmin.search.bench import Bench
from clmin.search.tracker import Tracker
from clmin.session import Session
from clmin.trace.model import Trace
from clmin.trace.races import has_races

_SHARE = 0.25  # of the time that the run has taken
_RUNS = 24  # for a flaky failure: about eight each of the shrunk trace, the recording and the application
_MOST_CALLS_AHEAD = 5000


def build_ahead(session: Session, baseline: Baseline, runner: Runner, conditions: Conditions) -> None:
    """Fills the kernel cache on a spare worker. A shrink with no build is too quick to pay for one."""
    recording = session.trace
    if len(recording.calls) > _MOST_CALLS_AHEAD or baseline.trace.calls_that(Effect.COMPILES):
        return
    is_spare = runner.workers.jobs > 1 and runs_on_cpu(baseline.trace) and not has_races(recording)
    if is_spare and recording.calls_that(Effect.COMPILES) and not conditions.cold:
        fitted = without_gaps(relocated(session.machine.fit(recording)))
        runner.replay(fitted, replace(conditions, total_seconds=BUILD_SECONDS))


def explain(
    case: Case,
    recording: Recording,
    runner: Runner,
    conditions: Conditions,
    budget: Budget,
    tolerance: float | None = None,
    on_first: Callable[[], object] = lambda: None,
    others: Sequence[Witness] = (),
    diagnosis: Diagnosis | None = None,
) -> Explanation:
    """Returns what it has found when the budget is spent. repro.c passes on the `others`."""

    def trials(trace: Trace) -> Trials:
        if budget.left <= 0:
            raise OutOfTime
        return trials_of(trace, runner, Target(case.failure.forgetting("calls")), tolerance)

    explainer = Explainer(
        case.trace, case.failure, case.driver, case.is_flaky, conditions, recording, trials, budget, on_first
    )
    explainer.found.diagnosis = diagnosis or Diagnosis()
    application, is_circular = recording.application, case.mismatch and case.mismatch.both_ways
    try:
        with suppress(OutOfTime), budget.enforced():
            if application:
                application.budget = budget
            # Where the driver only disagrees with itself, nothing but the application says which is right.
            if not is_circular or (application and not application.obstacle):
                explainer.run(runner.workers.jobs)
            else:
                explainer.found.extent = "not"
        if application and not any(each.holds for each in explainer.found.tried):
            budget.allow(len(others) * limit_after(application.seconds, BUILD_SECONDS))
            with suppress(OutOfTime):
                explainer.try_other_drivers(others)
    except MachineLacks as lack:
        log.warning(f"the search for workarounds has stopped: {lack}")
    except KeyboardInterrupt:
        explainer.found.was_interrupted = True
    return explainer.found


def marked(verified: Verification, explanation: Explanation) -> Verification:
    """Returns it with the diagnosis, and the edges in repro.c. Only comments differ from what was run."""
    repros = verified.repros
    if explanation.edges:
        repros = replace(repros, c=render(replace(repros.case, marks=explanation.marks)).c)
    return replace(
        verified, repros=repros, diagnosis=explanation.diagnosis, was_interrupted=explanation.was_interrupted
    )


def _budgets(run: Tracker, seconds_before: float, replay_seconds: float) -> tuple[Budget, Budget]:
    """Returns the time for a first workaround, and that after which no more are sought."""
    given, application = run.session.options.explain_seconds, run.session.application
    share = _SHARE * (seconds_before + run.totals.seconds) if given is None else given
    for_a_first = PATIENT_SECONDS + _RUNS * (max(replay_seconds, application.seconds if application else 0))
    longest = max(share, for_a_first) if given is None else given
    return run.budget.another(min(longest, run.budget.left)), run.budget.another(share)


def explain_on(run: Tracker, bench: Bench, verified: Verification, seconds_before: float) -> Explanation:
    """The shrunk trace gets the short limits that the search has learnt, and the recording its first ones."""
    session, oracle, case = run.session, bench.oracle, verified.repros.case
    usual = replace(oracle.conditions, primed=oracle.has_primed_workers)
    patient = replace(bench.baseline.conditions, fresh=usual.fresh, cold=usual.cold, primed=usual.primed)
    recording = Recording(
        session.trace,
        lambda: relocated(session.machine.fit(session.whole())),
        patient,
        bench.baseline.trace if run.start is session.trace else None,
        session.application,
    )
    budget, share = _budgets(run, seconds_before, case.replay_seconds)
    # It comes first, since the search for a workaround may use up the share, and is sure of its own time.
    seconds = min(max(share.left, RETRY_SECONDS), budget.left / 2)
    diagnosis = diagnose(verified, bench.quiet, run.budget.another(seconds), bool(session.machine.scratch))
    if diagnosis.was_interrupted:
        return Explanation(was_interrupted=True, diagnosis=diagnosis)
    share.allow(BRIEF_SECONDS)
    hasty, tolerance = oracle.limits.limits(case.trace, usual), session.options.goal.tolerance
    passing = [each for each, ending in verified.endings.items() if ending is Ending.PASSES]
    others = passing if session.options.budget is None or run.budget.left > BUILD_SECONDS else []

    def on_first() -> None:
        budget.cut_to(share.left)

    found = explain(case, recording, bench.quiet, hasty, budget, tolerance, on_first, others, diagnosis)
    return found if diagnosis.is_complete else replace(found, extent="partly")
