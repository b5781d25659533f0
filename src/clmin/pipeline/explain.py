"""The stage that looks for ways round the failure, and for the values that it depends on."""

from dataclasses import replace

from clmin.api.model import Effect
from clmin.check.gaps import without_gaps
from clmin.errors import MachineLacks, OutOfTime
from clmin.explain.explainer import Explainer, Explanation, Recording
from clmin.explain.trials import Trials, trials_of
from clmin.failure.target import Target
from clmin.logs import log
from clmin.pipeline.render import Case, render
from clmin.pipeline.verify import Verification
from clmin.plan.includes import relocated
from clmin.replay.devices import runs_on_cpu
from clmin.run.baseline import Baseline
from clmin.run.budget import Budget
from clmin.run.runner import Conditions, Runner
from clmin.run.time_limits import BUILD_SECONDS
from clmin.search.bench import Bench
from clmin.session import Session
from clmin.trace.model import Trace
from clmin.trace.races import has_races

SHARE = 0.25  # of the time that the run has taken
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
) -> Explanation:
    """Returns what it has found when the budget is spent."""

    def trials(trace: Trace) -> Trials:
        if budget.left <= 0:
            raise OutOfTime
        return trials_of(trace, runner, Target(case.failure.forgetting("calls")), tolerance)

    explainer = Explainer(case.trace, case.failure, case.is_flaky, conditions, recording, trials, budget)
    try:
        with budget.enforced():
            explainer.run(case.driver[0].name or "", runner.workers.jobs)
    except OutOfTime:
        pass
    except MachineLacks as lack:
        log.warning(f"the search for workarounds has stopped: {lack}")
    except KeyboardInterrupt:
        explainer.found.was_interrupted = True
    return explainer.found


def marked(verified: Verification, explanation: Explanation) -> Verification:
    """Returns it with the edges remarked on in repro.c, which differs from what was run in comments only."""
    repros = verified.repros
    if explanation.edges:
        repros = replace(repros, c=render(replace(repros.case, marks=explanation.marks)).c)
    return replace(verified, repros=repros, was_interrupted=explanation.was_interrupted)


def explain_on(bench: Bench, session: Session, case: Case, budget: Budget) -> Explanation:
    """The shrunk trace gets the short limits that the search has learnt, and the recording its first ones."""
    oracle = bench.oracle
    usual = replace(oracle.conditions, primed=oracle.has_primed_workers)
    patient = replace(bench.baseline.conditions, fresh=usual.fresh, cold=usual.cold, primed=usual.primed)
    recording = Recording(session.trace, lambda: relocated(session.machine.fit(session.whole())), patient)
    hasty = oracle.limits.limits(case.trace, usual)
    return explain(case, recording, bench.quiet, hasty, budget, session.options.goal.tolerance)
