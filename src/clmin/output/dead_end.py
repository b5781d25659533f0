"""What to say when there is nothing to shrink: all that was found, and then one thing to try."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from clmin.api.answers import LIMIT_ERRORS
from clmin.api.constants import UNKNOWN_ERROR
from clmin.check.checker import check_trace
from clmin.check.finding import Finding, Severity, suspected_races
from clmin.compare.disagreement import Comparer
from clmin.compare.objections import Objections
from clmin.compare.witnesses import Witnesses
from clmin.errors import OutOfTime
from clmin.output.mistakes import Mistakes, placed_findings
from clmin.render.notes import mistake_places
from clmin.reproduce.no_failure import error_offers, leak_offers
from clmin.run.options import GoalOptions
from clmin.text import counted, listed
from clmin.trace.ending import crash_of, ended_in
from clmin.trace.failure import FailureKind
from clmin.trace.model import Call, Trace

_SHOWN = 3  # of each kind
_MOST_NOTES = 12
_EXCUSED = {*LIMIT_ERRORS, UNKNOWN_ERROR}
_UNWRITTEN = "uninitialised"


def _first_of_each(findings: Iterator[Finding]) -> list[Finding]:
    first: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        first.setdefault((finding.rule, finding.object), finding)
    return list(first.values())


@dataclass(frozen=True)
class Findings:
    """What `clmin check` finds, by what it may mean for a failure."""

    undefined: list[Finding]
    accepted: list[Finding]
    refused: list[Finding]
    unwritten: list[Finding]
    races: list[Finding]  # that are only suspected
    unexplained: list[Call]  # refused, though neither a rule nor a limit says why

    @classmethod
    def of(cls, trace: Trace) -> "Findings":
        findings, refused = check_trace(trace), {call.id for call in trace.calls if call.failed}
        found = {each.call_id for each in findings}
        invalid = [each for each in findings if each.severity is Severity.ERROR_CODE]
        return cls(
            _first_of_each(each for each in findings if each.severity is Severity.UNDEFINED)[::-1],
            _first_of_each(each for each in invalid if each.call_id not in refused),
            _first_of_each(each for each in invalid if each.call_id in refused),
            # A kernel's output is such memory too, and whether it reads that, only the checker can say.
            _first_of_each(each for each in findings if each.rule == _UNWRITTEN and not each.reaches_kernel),
            suspected_races(findings),
            [
                call
                for call in trace.calls
                if call.failed and call.id not in found and call.status not in _EXCUSED
            ],
        )

    def summary(self, trace: Trace) -> str:
        """Returns a line that can be said at once, before anything is replayed."""
        if not (every := [*self.undefined, *self.accepted, *self.refused]):
            return ""
        function = next((f"{call.called}: " for call in trace.calls if call.id == every[0].call_id), "")
        count = counted(len(every), "invalid call")
        return f"the application makes {count}, which may be why it fails. {function}{every[0].message}"

    def lines(self, trace: Trace) -> Iterator[str]:
        headed = {
            "The application is at fault": self.undefined,
            "The driver accepted an invalid call": self.accepted,
            "The driver refused an invalid call": self.refused,
            "Memory is read that nothing wrote": self.unwritten,
        }
        for heading, findings in headed.items():
            shown = findings[:_SHOWN]
            for finding, mistake in zip(shown, placed_findings(trace, shown), strict=True):
                call = f"{mistake.calls[-1].function}: " if mistake.calls else ""
                yield f"{heading}. {call}{finding.message} {finding.remedy}"
                yield from mistake_places(mistake)
            if more := len(findings) - len(shown):
                yield f"`clmin check` lists {counted(more, 'other')}."


@dataclass(frozen=True)
class DeadEnd:
    trace: Trace
    options: GoalOptions
    witnesses: Witnesses
    comparer: Comparer | None
    objections: Objections | None
    findings: Findings
    mistakes: Mistakes  # that running the kernels has shown
    complaints: list[str]  # of the replays
    is_rare: bool = False  # a replay did fail

    def _elsewhere(self) -> Iterator[str]:
        if not (objections := self.objections):
            return
        with suppress(OutOfTime):
            for witness in self.witnesses.drivers:
                objections.passes_on(witness)
        if passing := [witness.name for witness, passes in objections.passes.items() if passes]:
            yield f"The application passes on {listed(passing)}."
        elif objections.passes:
            names = listed([witness.name for witness in objections.passes])
            yield f"The application fails on {names} too, so none of them can say what is right."

    def _next_steps(self) -> Iterator[str]:
        trace, comparer, objections, findings = self.trace, self.comparer, self.objections, self.findings
        if findings.undefined or self.mistakes.are_shown:
            yield "Mend the application as above, and run it again."
        if comparer and comparer.undefined:
            yield "Mend what those values depend on, or have the application not rely on them."
        if self.options.error or self.options.match or self.options.test:
            yield "See with `clmin replay` how the trace ends and what it prints, and correct the option."
        for witness, _, _ in comparer.overruled if comparer else ():
            if not witness.how.build_option:
                yield f"{witness.name} gives another answer. To shrink that all the same, add --no-rerun."
        yield from error_offers(trace, comparer.contradicted if comparer else ())
        yield from () if trace.unread else leak_offers(trace)
        yield from error_offers(trace, () if ended_in(trace, FailureKind.PASS) else findings.unexplained[:1])
        if ended_in(trace, FailureKind.PASS):
            yield "Add --reference ICD_FILE if its results are wrong, or --attempts 20 if it seldom fails."
        if crash_of(trace) and self.is_rare:
            yield "Record it again, with an input on which it fails sooner or more often."
        if crash_of(trace):
            yield "Find where it dies with a debugger, such as `gdb --args CMD`; its calls alone do not fail."
        if findings.refused and not findings.accepted:
            yield "Mend the first invalid call, unless the application makes it on purpose."
        if objections and any(objections.passes.values()):
            yield "If you know which answer is wrong, find its call with `clmin show`, and add --call N."
        if not self.options.reference:
            yield "Name a driver on which it works: --reference ICD_FILE."
        yield "Try another reference, or name the call with the wrong answer: --call N, as in `clmin show`."

    def __str__(self) -> str:
        findings, comparer = self.findings, self.comparer
        notes = [*comparer.undefined.values(), *comparer.notes][:_MOST_NOTES] if comparer else []
        said = [*dict.fromkeys([*self._elsewhere(), *self.complaints, *notes])]
        said[1:] = (line.replace("the trace", "The trace", line.startswith("the ")) for line in said[1:])
        step = next(self._next_steps())
        return "\n".join([*said, *findings.lines(self.trace), *self.mistakes.lines, f"Next: {step}"])
