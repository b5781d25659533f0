"""The application's own mistakes, for when there is no repro to show them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from clmin.check.finding import Finding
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


@dataclass
class Mistakes:
    lines: list[str] = field(default_factory=list)
    are_shown: bool = False  # and not just suspected

    def blame(self, *lines: str) -> None:
        self.lines += (f"The application is at fault. {lines[0]}", *lines[1:])
        self.are_shown = True


def _look_in_kernels(trace: Trace, checker: Checker, mistakes: Mistakes) -> None:
    found = checker.check(trace)
    for each in found.at(Level.VIOLATION)[:_SHOWN]:
        mistakes.blame(f"{each} Mend that first.")
    suspicions = [each for each in found.at(Level.SUSPICION) if each.position.line and not mistakes.are_shown]
    mistakes.lines += (f"{each} That may be the cause, or a false alarm." for each in suspicions[:_SHOWN])


def _look_at_order(trace: Trace, races: Sequence[Finding], checker: Checker, mistakes: Mistakes) -> None:
    for race in races[::-1][:_SHOWN]:
        if shown := moves_with_order(trace, race, None, checker.model, checker.usual_seconds):
            mistake = next(placed_findings(trace, [race]))
            mistakes.blame(f"{race.message} {shown}", *mistake_places(mistake), race.remedy)
            return


def hidden_mistakes(trace: Trace, races: Sequence[Finding], runner: Runner, budget: Budget) -> Mistakes:
    """A race or an unset variable gives an answer that no driver can be held to, so nothing else shows it."""
    mistakes = Mistakes()
    # Data that a trace lacks could be the whole mistake.
    is_whole = not (trace.unread or trace.lossy or trace.has_dropped)
    if is_whole and trace.launches_kernels and budget.left > 0:
        checker = Checker(runner)
        with suppress(OutOfTime), budget.enforced():
            _look_in_kernels(trace, checker, mistakes)
            _look_at_order(trace, races, checker, mistakes)
    return mistakes
