"""Runs what the obligations need to know about a trace, each thing once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from clmin.api.model import Effect
from clmin.check.finding import suspected_races
from clmin.check.flow import Flow
from clmin.failure.mismatch import Mismatch
from clmin.kernel.facts.findings import Freedom, KernelFinding, Level
from clmin.kernel.facts.program import ILLEGAL
from clmin.oclgrind.checker import Checker, KernelReport
from clmin.oclgrind.subject import padded
from clmin.render.result import Status
from clmin.run.baseline import Baseline
from clmin.run.experiment import Ending, Experiment, Trial
from clmin.run.runner import Runner
from clmin.run.time_limits import BRIEF_SECONDS, BUILD_SECONDS, PATIENT_SECONDS, limit_after
from clmin.trace.dependencies import Dependencies
from clmin.trace.failure import FailureKind
from clmin.trace.model import Trace
from clmin.verdict import dependence, values
from clmin.verdict.builds import errors_in_source
from clmin.verdict.calls import SURVIVED
from clmin.verdict.certificate import Violation
from clmin.verdict.claim import Claim, may_come_of_values
from clmin.verdict.expectation import expectation
from clmin.verdict.kernels import bearing_on
from clmin.verdict.values import ValueJudgement

_LUCK, _LEAST_RUNS, _MOST_RUNS = 0.01, 2, 60  # of an experiment with padding
_FAR_BYTES = 1 << 20  # an overrun that goes further may be beyond any padding, too
_SECONDS_TO_COMPILE = 0.2  # for clang, in each run of the checker


def _is_overrun(finding: KernelFinding) -> bool:
    return finding.level is Level.VIOLATION and finding.exposed_by is Freedom.BEYOND


class Examiner:
    """`baseline` is the original: the first trace that failed in a replay.

    `take_note` is told what is found while the kernels are still the user's own.
    """

    def __init__(
        self,
        baseline: Baseline,
        runner: Runner,
        take_note: Callable[[Sequence[KernelFinding]], None] = lambda found: None,
    ) -> None:
        self._take_note = take_note
        self._baseline, self._runner, self.failure = baseline, runner, baseline.target.failure
        self.checker = Checker(runner, self.failure)
        self._values: dict[int, ValueJudgement] = {}
        self._exposed: dict[tuple[int, Freedom], str] = {}
        self._runs = values.MOST_RUNS if self.failure.kind is FailureKind.MISMATCH else 0
        self._overruns: bool | None = None

    def report(self, trace: Trace, seconds: float | None = None) -> KernelReport:
        """Whatever a kernel does wrong, it cannot allocate."""
        report = (
            KernelReport() if self.failure.kind is FailureKind.LEAK else self.checker.check(trace, seconds)
        )
        if report.findings and set(trace.sources) <= set(self._baseline.trace.sources):
            self._take_note(report.findings)
        return report

    def unrun_report(self, trace: Trace) -> KernelReport:
        """Returns what the compiler alone finds, unless more is known."""
        if self.failure.kind is FailureKind.LEAK:
            return KernelReport()
        return self.checker.known(trace) or self.checker.read(trace)

    def _original_part(self, trace: Trace) -> Trace:
        """Returns the original's launches of the kernels that are left, with what gave them their data."""
        original = self._baseline.trace
        if self.checker.known(original):
            return original
        kernels = {call.object("kernel") for call in trace.calls_that(Effect.LAUNCHES)}
        launches = [call for call in original.calls_that(Effect.LAUNCHES) if call.object("kernel") in kernels]
        recorded = {call.object("command_buffer") for call in launches}
        launches += (c for c in original.calls_that(Effect.RUNS_RECORDED) if not recorded.isdisjoint(c.uses))
        if launches:
            return Flow(original).slice_for(*(call.id for call in launches))
        builds = {call.id for call in trace.calls_that(Effect.COMPILES)}
        return Dependencies(original).keeping(call.id for call in original.calls if call.id in builds)

    def original_report(self, trace: Trace) -> KernelReport:
        return self.report(self._original_part(trace))

    def seconds_to_judge(self, trace: Trace) -> float:
        """Returns about how long the evidence for that trace takes."""
        if not trace.calls_that(Effect.COMPILES):
            return 0
        run = _SECONDS_TO_COMPILE + (self.checker.latest_seconds if trace.launches_kernels else 0)
        return run * (1 + self._runs / self._runner.workers.jobs)

    def value(self, trace: Trace, wrong: Mismatch) -> ValueJudgement:
        if wrong.strict:
            return values.judge_small_difference(wrong, trace)
        if not trace.launches_kernels or wrong.query:
            return ValueJudgement(values.judge_moved_data(wrong))
        if trace.key not in self._values:
            report = self.report(trace)
            # What a kernel gives that is not defined, the model cannot say.
            model = None if report.obstacle or report.at(Level.VIOLATION) else self.checker.model(trace)
            if not model:
                return ValueJudgement(
                    expectation(
                        Status.OPEN, "The right value is not known until the kernels are shown to be valid."
                    )
                )
            self._runs = values.runs_needed(model)
            self._values[trace.key] = values.judge_value(
                wrong, model, limit_after(report.seconds, BUILD_SECONDS)
            )
        return self._values[trace.key]

    def _exposure(self, claim: Claim, freedom: Freedom) -> str:
        if not (claim.mismatch and claim.is_about_value and freedom):
            return ""
        if (key := (claim.trace.key, freedom)) not in self._exposed:
            model = self.checker.model(claim.trace)
            self._exposed[key] = (
                dependence.moves_with(freedom, model, claim.mismatch, self.checker.usual_seconds)
                if model
                else ""
            )
        return self._exposed[key]

    def _padding(self, claim: Claim) -> str:
        """For a crash that an overrun may cause, perhaps by way of the driver's own memory."""

        def trial(trace: Trace) -> Trial:
            return lambda: self._runner.test(trace, self._baseline.conditions).then(Ending.of)

        if (
            claim.failure.kind is not FailureKind.SIGNAL
            or not claim.runs_kernels
            or claim.failure.address == "stack"
        ):
            return ""
        experiment = Experiment(self._baseline.rate.bound or 1, _LUCK, _LEAST_RUNS, _MOST_RUNS)
        return dependence.goes_with_padding((claim.trace, self._baseline.trace), experiment, trial)

    def original_overruns(self, trace: Trace) -> bool:
        """Whether a kernel that is left overruns in the original: far, or so that padding ends the crash."""
        if (
            self._overruns is None
            and self.failure.kind is FailureKind.SIGNAL
            and may_come_of_values(self.failure)
        ):
            part = self._original_part(trace)
            self._overruns = self._has_overrun(part) and bool(
                self._padding(Claim(self._baseline.trace, self.failure))
                or self._has_overrun(padded(part, _FAR_BYTES))
            )
        return bool(self._overruns)

    def _has_overrun(self, trace: Trace) -> bool:
        return any(map(_is_overrun, self.report(trace).findings))

    def hint(self, claim: Claim, report: KernelReport) -> str:
        """Returns what padding shows about kernels that could not be checked."""
        cure = self._padding(claim) if report.obstacle and may_come_of_values(claim.failure) else ""
        return cure and f"{cure} A kernel may overrun one, or the driver may have compiled it to."

    def races(self, claim: Claim) -> Iterator[Violation]:
        """Yields those between commands that a rule only suspects, and on which the wrong value depends."""
        for race in suspected_races(claim.findings) if claim.mismatch and claim.is_about_value else ():
            shown = dependence.moves_with_order(
                claim.trace, race, claim.mismatch, self.checker.model, self.checker.usual_seconds
            )
            if shown:
                yield Violation(f"{claim.describe(race)} {race.remedy}".strip(), race, True, shown)
                return

    def violations_by_kernels(
        self, claim: Claim, report: KernelReport, is_refused_by_all: bool = False
    ) -> Iterator[Violation]:
        """`is_refused_by_all` says that another driver refuses the program too, and none builds it."""
        for finding in report.findings:
            shown = self._exposure(claim, finding.exposed_by)
            if (
                finding == ILLEGAL
                and claim.is_refused_build
                and is_refused_by_all
                and errors_in_source(claim.build_log)
            ):
                shown = "The source does not compile, here or elsewhere; the build log says where."
            elif finding.level is Level.VIOLATION and claim.is_minimal and may_come_of_values(claim.failure):
                shown = shown or SURVIVED
            if not (shown or finding.level is Level.VIOLATION):
                continue
            is_original = finding in self.original_report(claim.trace).findings
            if _is_overrun(finding) and not (shown and is_original) and (cure := self._padding(claim)):
                # The original passes with padding too, so it overruns where the checker could not follow.
                shown, is_original = cure, is_original or bool(self.original_report(claim.trace).obstacle)
            account = (
                f"{finding} Mend the kernel there."
                if is_original
                else f"{finding} The application's own kernel was not seen to do that."
            )
            yield Violation(account, finding, is_original and not claim.trace.has_dropped, shown)

    def lost_violations(self, claim: Claim) -> Iterator[Violation]:
        """Yields those that shrinking took out of the kernels, though they can cause such a failure."""
        if claim.runs_kernels and may_come_of_values(claim.failure):
            left = self.report(claim.trace).findings
            for finding in self.original_report(claim.trace).at(Level.VIOLATION):
                if finding not in left:
                    yield Violation(
                        f"The application is wrong too: a kernel of its {finding.what}.", finding, True, ""
                    )

    def patient_report(self, trace: Trace) -> KernelReport:
        """A crash or a hang may also come of a legal error, as in an index or in the end of a loop."""
        self.report(trace)
        report = self.report(trace, PATIENT_SECONDS)
        may_matter = may_come_of_values(self.failure) and self.failure.kind is not FailureKind.MISMATCH
        if may_matter and report.extent and not (report.obstacle or bearing_on(self.failure, report)):
            model = self.checker.model(trace)
            doubt = model and values.doubt_about_rounding(model, limit_after(report.seconds, BUILD_SECONDS))
            return replace(report, findings=(*report.findings, doubt)) if doubt else report
        return report

    def leaves_nothing_to_find(self, claim: Claim) -> bool:
        """Whether the original's wrong value is already shown to be the application's doing, or legal."""
        if not (claim.mismatch and claim.is_about_value and claim.runs_kernels):
            return False
        report = self.report(claim.trace)
        violations = self.violations_by_kernels(claim, report)
        if any(self.races(claim)) or any(violation.is_proved for violation in violations):
            return True
        return report.seconds < BRIEF_SECONDS and self.value(claim.trace, claim.mismatch).may_be_legal
