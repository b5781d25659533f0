"""The application's own mistakes, for when there is no repro to show them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from clmin.check.checker import check_trace
from clmin.check.finding import Finding, Severity, suspected_races
from clmin.errors import OutOfTime
from clmin.kernel.facts.findings import Level
from clmin.oclgrind.checker import Checker
from clmin.output.places import Places
from clmin.render.notes import Mistake, PlacedCall, mistake_places
from clmin.run.budget import Budget
from clmin.run.runner import Runner
from clmin.trace.model import Trace
from clmin.verdict.dependence import moves_with_order

_SHOWN = 3


def involved(finding: Finding) -> list[int]:
    """Returns the ids of its calls, in order."""
    return sorted({each for each in (finding.related, finding.call_id) if each is not None and each >= 0})


def placed_findings(recording: Trace, findings: Sequence[Finding]) -> Iterator[Mistake]:
    wanted = {call_id for finding in findings for call_id in involved(finding)}
    calls = {call.id: call for call in recording.calls if call.id in wanted} if wanted else {}
    with Places(recording) as places:
        for finding in findings:
            found = (calls[call_id] for call_id in involved(finding) if call_id in calls)
            yield Mistake(finding.message, tuple(PlacedCall(c.called, places.of(c.site)) for c in found))


def undefined_behaviour(recording: Trace) -> Iterator[Mistake]:
    """Yields the first finding of each rule about each object, the latest of those first."""
    findings = check_trace(recording) if recording.sites else []
    first = {(f.rule, f.object): f for f in reversed(findings) if f.severity is Severity.UNDEFINED}
    return placed_findings(recording, sorted(first.values(), key=lambda finding: -finding.call_id))


def _by_kernels(trace: Trace, checker: Checker) -> Iterator[str]:
    found = checker.check(trace)
    violations = found.at(Level.VIOLATION)
    for each in violations[:_SHOWN]:
        yield f"The application is at fault. {each} Mend that first."
    suspicions = [each for each in found.at(Level.SUSPICION) if each.position.line and not violations]
    for each in suspicions[:_SHOWN]:
        yield f"{each} That may be the cause, or a false alarm."


def _by_order(trace: Trace, checker: Checker) -> Iterator[str]:
    for race in suspected_races(check_trace(trace))[::-1][:_SHOWN]:
        if shown := moves_with_order(trace, race, None, checker.model, checker.usual_seconds):
            mistake = next(placed_findings(trace, [race]))
            yield f"The application is at fault. {race.message} {shown}"
            yield from (*mistake_places(mistake), race.remedy)
            return


def hidden_mistakes(trace: Trace, runner: Runner, budget: Budget) -> list[str]:
    """A race or an unset variable gives an answer that no driver can be held to, so nothing else shows it."""
    found: list[str] = []
    # Data that a trace lacks could be the whole mistake.
    is_whole = not (trace.unread or trace.lossy or trace.has_dropped)
    if is_whole and trace.launches_kernels and budget.left > 0:
        checker = Checker(runner)
        with suppress(OutOfTime), budget.enforced():
            found += _by_kernels(trace, checker)
            found += _by_order(trace, checker)
    return found
