"""The first stage: finds what the application died of, or else what a reference contradicts."""

from contextlib import suppress
from functools import cached_property
from typing import Literal

from clmin.api.answers import BUILD_ERRORS
from clmin.api.model import Effect
from clmin.compare.disagreement import Comparer, Disagreement
from clmin.compare.objections import Objections
from clmin.compare.witnesses import Witnesses
from clmin.errors import DidNotFail, OutOfTime
from clmin.goals.growth import find_growth
from clmin.logs import log
from clmin.output.dead_end import DeadEnd, Findings
from clmin.output.mistakes import Mistakes, hidden_mistakes
from clmin.plan.includes import relocated
from clmin.reduce.passes.scrub import without_error_texts
from clmin.reproduce.hosts import reproduce_on_hosts
from clmin.reproduce.no_failure import explanation, leak_offers, may_lack_memory
from clmin.run.baseline import Baseline
from clmin.run.budget import Budget
from clmin.run.options import GoalOptions
from clmin.run.runner import Conditions, Runner
from clmin.run.time_limits import PATIENT_SECONDS, stall_seconds
from clmin.search.bench import Reproduced
from clmin.session import Session
from clmin.trace.ending import crash_of, ended_in
from clmin.trace.failure import FailureKind
from clmin.trace.model import Trace
from clmin.trace.numbering import lines_of_call


def reproduce(session: Session, trace: Trace, runner: Runner, budget: Budget) -> Reproduced:
    """Looks in the trace, and if that is only an excerpt, then in the whole recording."""
    search = _Search(session, trace, runner, budget)
    if found := search.locate():
        return found
    if not trace.unread:
        raise DidNotFail(search.account())
    log.info("the end of the recording does not fail alone", trying="all of it")
    return reproduce(session, session.whole(), runner, budget)


def dead_end(session: Session, runner: Runner, budget: Budget, complaint: DidNotFail) -> DidNotFail:
    """For a failure that was found, and then would not come again."""
    return DidNotFail(_Search(session, session.trace, runner, budget).account(str(complaint)))


class _Search:
    def __init__(self, session: Session, trace: Trace, runner: Runner, budget: Budget) -> None:
        self._session, self._runner, self._budget, self._options = (
            session,
            runner,
            budget,
            session.options.goal,
        )
        # A checkpoint's calls are no longer the application's.
        self._is_recording = trace is session.trace or bool(session.trace.unread and trace is session.whole())
        fitted = relocated(session.machine.fit(trace)).without_expectations()
        is_refused = any(call.failed for call in fitted.calls_that(Effect.COMPILES))
        may_quote_errors = is_refused or runner.goal.watched_error in BUILD_ERRORS
        is_custom = runner.goal.kind is FailureKind.CUSTOM
        self._trace = without_error_texts(fitted) if may_quote_errors and not is_custom else fitted
        self._witnesses = Witnesses(session.others, self._trace)
        self._complaints: list[str] = []
        self._comparer: Comparer | None = None
        self._objections: Objections | None = None

    def _on_hosts(self, trace: Trace, runner: Runner) -> tuple[Baseline, Runner]:
        met = self._session.work.save_other
        return reproduce_on_hosts(trace, runner, self._options.timeout, met, self._budget)

    def locate(self) -> Reproduced | None:
        trace, runner = self._trace, self._runner
        if runner.goal.kind is FailureKind.LEAK:
            conditions = Conditions(stall_seconds=stall_seconds(trace, self._options.timeout))
            loop, goal = find_growth(trace, runner, conditions)
            return Reproduced(self._witnesses, *self._on_hosts(loop, runner.pursuing(goal)))
        for offer in leak_offers(trace) if crash_of(trace) and may_lack_memory(trace) else ():
            log.warning(offer)
        if (
            ended_in(trace, FailureKind.EXIT)
            and not crash_of(trace)
            and (summary := self._findings.summary(trace))
        ):
            log.warning(summary)
        for way in _ways(trace, runner, self._options):
            try:
                if found := self._compared() if way == "compare" else self._replayed():
                    return found
            except DidNotFail as complaint:
                self._complaints.append(str(complaint))
        return None

    def _replayed(self) -> Reproduced | None:
        if self._objections and not crash_of(self._trace):
            # It chooses to exit, every time, and comparing has replayed it already.
            self._complaints.append(explanation(self._trace, self._trace, (), ()))
            return None
        return Reproduced(self._witnesses, *self._on_hosts(self._trace, self._runner))

    def _compared(self) -> Reproduced | None:
        witnesses, application, number = self._witnesses, self._session.application, self._options.call
        named = lines_of_call(self._session.whole(), number) if number and self._is_recording else ()
        if not witnesses.all:
            return None
        found = None
        with suppress(OutOfTime):
            if application and self._is_recording and not named:
                # Without the application there would be nothing to show, so it gets some time in any case.
                application.budget = self._budget.another(max(self._budget.left, PATIENT_SECONDS))
                is_steady = application.steady_lines is not None
                self._objections = Objections(application, self._session.whole()) if is_steady else None
            self._comparer = comparer = Comparer(
                self._trace,
                self._runner,
                witnesses.all,
                self._options,
                self._budget,
                self._objections,
                named,
                witnesses.asked_for,
            )
            found = comparer.find()
        if not found and self._comparer and self._objections and self._is_application_wrong:
            found = self._comparer.despite_application()
        return self._pursued(found) if found else None

    def _pursued(self, found: Disagreement) -> Reproduced:
        baseline, pursuing = self._on_hosts(found.trace, self._runner.pursuing(found.goal))
        baseline.rate.is_flaky |= found.is_flaky
        # One more witness notices an edit into what two drivers may rightly do differently.
        second = sorted(found.supporters, key=lambda witness: not witness.is_simulator)[:1]
        asked = [witness for witness in found.supporters if witness in self._witnesses.asked_for]
        controls = tuple(dict.fromkeys([found.goal.reference, *asked, *second]))
        return Reproduced(self._witnesses, baseline, pursuing, controls)

    @cached_property
    def _findings(self) -> Findings:
        return Findings.of(self._trace)

    @cached_property
    def _mistakes(self) -> Mistakes:
        has_failed = self._trace.ending is not None and not self._trace.ending.is_pass
        return (
            hidden_mistakes(self._trace, self._findings.races, self._runner, self._budget)
            if has_failed
            else Mistakes()
        )

    @property
    def _is_application_wrong(self) -> bool:
        return bool(self._findings.undefined) or self._mistakes.are_shown

    def account(self, rarity: str = "") -> str:
        """Returns all that was tried and found."""
        end = DeadEnd(
            self._trace,
            self._options,
            self._witnesses,
            self._comparer,
            self._objections,
            self._findings,
            self._mistakes,
            [rarity] if rarity else self._complaints,
            bool(rarity),
        )
        return str(end)


def _ways(trace: Trace, runner: Runner, options: GoalOptions) -> tuple[Literal["replay", "compare"], ...]:
    """Returns the ways to look for the failure, the likeliest first."""
    ending, crash = trace.ending, crash_of(trace)
    if runner.goal.kind or trace.unread or not trace.call_count:
        return ("replay",)
    if ending and (ending.kind is FailureKind.MISMATCH or options.call or (options.reference and not crash)):
        return ("compare",)
    if not crash:
        is_answer_likelier = options.reference or (ending and ending.kind is FailureKind.EXIT)
        return ("compare", "replay") if is_answer_likelier else ("replay", "compare")
    # A failed `assert` is a way to fail one's own test.
    is_own_end = crash.call == "" and crash.thread != "driver"
    return ("replay", "compare") if is_own_end or options.reference else ("replay",)
