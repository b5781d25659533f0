"""The first stage: finds what the application died of, or else what a reference contradicts."""

from collections.abc import Iterator
from typing import Literal

from clmin.api.answers import BUILD_ERRORS
from clmin.api.model import Effect
from clmin.compare.disagreement import Comparer
from clmin.compare.witnesses import Witnesses
from clmin.errors import DidNotFail
from clmin.goals.growth import find_growth
from clmin.logs import log
from clmin.output.mistakes import hidden_mistakes
from clmin.plan.includes import relocated
from clmin.reduce.passes.scrub import without_error_texts
from clmin.reproduce.hosts import reproduce_on_hosts
from clmin.reproduce.no_failure import error_offers, leak_offers, may_lack_memory
from clmin.reproduce.reproducer import OtherFailure
from clmin.run.budget import Budget
from clmin.run.options import GoalOptions
from clmin.run.runner import Conditions, Runner
from clmin.run.time_limits import stall_seconds
from clmin.search.bench import Reproduced
from clmin.session import Session
from clmin.trace.ending import crash_of
from clmin.trace.failure import FailureKind
from clmin.trace.model import Trace

_MOST_NOTES = 12
_ANOTHER_REFERENCE = "If its results were wrong, compare with another driver: --reference ICD_FILE."


def reproduce(session: Session, trace: Trace, runner: Runner, budget: Budget) -> Reproduced:
    """Looks in the trace, and if that is only an excerpt, then in the whole recording."""
    fitted = relocated(session.machine.fit(trace))
    is_refused = any(call.failed for call in fitted.calls_that(Effect.COMPILES))
    if (
        is_refused or runner.goal.watched_error in BUILD_ERRORS
    ) and runner.goal.kind is not FailureKind.CUSTOM:
        fitted = without_error_texts(fitted)
    witnesses, met = Witnesses(session.others, fitted), session.work.save_other
    try:
        return _locate(fitted, runner, witnesses, session.options.goal, met, budget)
    except DidNotFail:
        if not trace.unread:
            raise
    log.info("the end of the recording does not fail alone", trying="all of it")
    return reproduce(session, session.whole(), runner, budget)


def _locate(
    trace: Trace,
    runner: Runner,
    witnesses: Witnesses,
    options: GoalOptions,
    met: OtherFailure,
    budget: Budget,
) -> Reproduced:
    """Raises DidNotFail with all that was tried."""
    trace = trace.without_expectations()
    if runner.goal.kind is FailureKind.LEAK:
        conditions = Conditions(stall_seconds=stall_seconds(trace, options.timeout))
        loop, goal = find_growth(trace, runner, conditions)
        return Reproduced(
            witnesses, *reproduce_on_hosts(loop, runner.pursuing(goal), options.timeout, met, budget)
        )
    for offer in leak_offers(trace) if crash_of(trace) and may_lack_memory(trace) else ():
        log.warning(offer)
    complaints: list[str] = []
    comparer: Comparer | None = None

    def replayed() -> Reproduced:
        return Reproduced(witnesses, *reproduce_on_hosts(trace, runner, options.timeout, met, budget))

    def compared() -> Reproduced | None:
        nonlocal comparer
        if not witnesses.all:
            return None
        comparer = Comparer(trace, runner, witnesses.all, options, budget)
        if not (found := comparer.find()):
            return None
        baseline, pursuing = reproduce_on_hosts(
            found.trace, runner.pursuing(found.goal), options.timeout, met, budget
        )
        baseline.rate.is_flaky |= found.is_flaky
        # One more witness notices an edit into what two drivers may rightly do differently.
        second = sorted(found.supporters, key=lambda witness: not witness.is_simulator)[:1]
        asked = [witness for witness in found.supporters if witness in witnesses.asked_for]
        return Reproduced(
            witnesses, baseline, pursuing, tuple(dict.fromkeys([found.goal.reference, *asked, *second]))
        )

    ways = [{"replay": replayed, "compare": compared}[way] for way in _ways(trace, runner, options)]
    for way in ways:
        try:
            if located := way():
                return located
        except DidNotFail as complaint:
            complaints.append(str(complaint))
    advice = () if runner.goal.kind else _advice(trace, comparer, not options.reference)
    has_failed = trace.ending is not None and trace.ending.kind is not FailureKind.PASS
    mistakes = hidden_mistakes(trace, runner, budget) if has_failed else ()
    raise DidNotFail("\n".join(dict.fromkeys([*complaints, *advice, *mistakes])) or _ANOTHER_REFERENCE)


def _ways(trace: Trace, runner: Runner, options: GoalOptions) -> tuple[Literal["replay", "compare"], ...]:
    """Returns the ways to look for the failure, the likeliest first."""
    ending, crash = trace.ending, crash_of(trace)
    if runner.goal.kind or trace.unread or not trace.call_count:
        return ("replay",)
    if ending and (ending.kind is FailureKind.MISMATCH or (options.reference and not crash)):
        return ("compare",)
    if not crash:
        is_answer_likelier = options.reference or (ending and ending.kind is FailureKind.EXIT)
        return ("compare", "replay") if is_answer_likelier else ("replay", "compare")
    # A failed `assert` is a way to fail one's own test.
    is_own_end = crash.call == "" and crash.thread != "driver"
    return ("replay", "compare") if is_own_end or options.reference else ("replay",)


def _advice(trace: Trace, comparer: Comparer | None, may_ask_for_reference: bool) -> Iterator[str]:
    yield from list(comparer.notes)[:_MOST_NOTES] if comparer else ()
    yield from error_offers(trace, comparer.contradicted if comparer else ())
    yield from () if trace.unread else leak_offers(trace)
    if (
        may_ask_for_reference
        and trace.ending
        and trace.ending.kind in (FailureKind.EXIT, FailureKind.MISMATCH)
        and not trace.ending.call
    ):
        yield _ANOTHER_REFERENCE
