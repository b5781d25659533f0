"""Leads a result back to the application's own calls, names and lines, and writes DIR.work/notes.md."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from clmin.api.model import Effect, Role
from clmin.check.checker import check_trace
from clmin.check.finding import Finding
from clmin.files import write_files
from clmin.kernel.ancestry import Ancestry, Statement
from clmin.kernel.facts.findings import KernelFinding
from clmin.kernel.parse.tokens import flat_tokens
from clmin.output.mistakes import involved
from clmin.output.original_errors import OriginalError, recorded_files
from clmin.output.places import Places
from clmin.render.notes import Mistake, Notes, PlacedCall, Quote, SourceNotes, render_notes
from clmin.trace.model import Call, Trace, source_text
from clmin.verdict.certificate import Verdict

NOTES = "notes.md"
_MOST_ANCESTORS = 3  # more than that say nothing
_MOST_STATEMENTS = 200  # a source with more was hardly reduced, and is easier read whole


def _original_names(creation: Call) -> dict[str, str]:
    names: dict[str, str] = {}
    for new, old in creation.aliases:
        names[new] = names.get(old, old)
    return names


def _quotes(ancestors: Sequence[Statement]) -> tuple[Quote, ...]:
    if len(ancestors) > _MOST_ANCESTORS:
        return ()
    return tuple(Quote(each.file, each.line, each.text) for each in ancestors)


class _WayBack:
    def __init__(self, recording: Trace, result: Trace, places: Places, failing: Sequence[int]) -> None:
        self._failing = failing[:1]
        self._recording, self._result, self._places = recording, result, places
        lines = {call.line for call in result.calls} - {0}
        found = [call for call in recording.calls if call.line in lines]
        counts = Counter(call.line for call in found)  # damage can join lines
        self._by_line = {call.line: call for call in found if counts[call.line] == 1}
        self._makers = {name: call for call in result.calls for name in call.defines}

    def recorded(self, call: Call) -> Call | None:
        """None for a call that shrinking added, or turned into one of another function."""
        found = self._by_line.get(call.line)
        return found if found and found.function is call.function else None

    def placed(self, call: Call) -> PlacedCall:
        recorded = self.recorded(call)
        maker = self._makers.get(call.object("kernel")) if call.does(Effect.LAUNCHES) else call
        kernel = self._kernel_name(maker) if maker else ""
        # Without any line, it is not known which calls are the recording's.
        is_recorded = bool(recorded) or not self._by_line
        place = self._places.of(recorded.site) if recorded else None
        return PlacedCall(call.called, place, is_recorded, kernel, call.id in self._failing)

    def _kernel_name(self, maker: Call) -> str:
        if recorded := self.recorded(maker):
            return recorded.text("kernel_name")
        program = self._makers.get(maker.object("program"))
        return _original_names(program).get(maker.text("kernel_name"), "") if program else ""

    @functools.cached_property
    def _recorded_findings(self) -> list[Finding]:
        return check_trace(self._recording)

    def mistake(self, finding: Finding) -> Mistake:
        calls = {call.id: call for call in self._result.calls}
        placed = {each: self.placed(calls[each]) for each in involved(finding) if each in calls}
        subject = self.recorded(calls[finding.call_id]) if len(placed) > 1 else None
        # The other call is the recording's: shrinking may have kept another release than the last.
        if subject and subject.site and (other := self._conflicting(subject, finding.rule)):
            placed[finding.related or 0] = PlacedCall(other.called, self._places.of(other.site))
        return Mistake(finding.message, tuple(placed.values()))

    def _conflicting(self, subject: Call, rule: str) -> Call | None:
        ids = {f.related for f in self._recorded_findings if (f.rule, f.call_id) == (rule, subject.id)}
        return next((call for call in self._recording.calls if {call.id} == ids), None)

    def kernel_mistakes(self, kinds: Sequence[str], errors: Sequence[OriginalError]) -> Iterator[Mistake]:
        launches = list(dict.fromkeys(map(self.placed, self._result.calls_that(Effect.LAUNCHES))))
        by_place: defaultdict[tuple[str, Quote | None], list[str]] = defaultdict(list)
        for kind in kinds:
            place = next(((error.kernel, error.quote) for error in errors if error.kind == kind), ("", None))
            by_place[place].append(kind)
        for (kernel, quote), found in by_place.items():
            message = f"{f'Kernel {kernel}' if kernel else 'A kernel'} {' and '.join(found)}."
            yield Mistake(message, tuple(each for each in launches if kernel in ("", each.kernel)), quote)

    def source(self, creation: Call) -> SourceNotes:
        text, names = source_text(creation), _original_names(creation)
        words = dict.fromkeys(token.text for token in flat_tokens(text))
        left = tuple((word, names[word]) for word in words if word in names)
        recorded = self.recorded(creation)
        before = len(source_text(recorded).strip().splitlines()) if recorded else 0
        if not recorded or text.count(";") > _MOST_STATEMENTS:
            return SourceNotes(self.placed(creation), left, (), text, before)
        builds = (call for call in self._recording.calls if call.function.role is Role.BUILD)
        options = " ".join({call.text("options") for call in builds if recorded.returned in call.uses})
        ancestry = Ancestry(recorded_files(self._recording) | {"": source_text(recorded)}, options)
        statements = tuple((each.text, _quotes(found)) for each, found in ancestry.behind(text, names))
        return SourceNotes(self.placed(creation), left, statements, text, before)


def _mistakes(
    way: _WayBack, result: Trace, verdict: Verdict, errors: Sequence[OriginalError]
) -> Iterator[Mistake]:
    """Yields what the verdict's reasons speak of."""
    yield from (
        way.mistake(f) for f in check_trace(result) if any(f.message in why for why in verdict.reasons)
    )
    own = (each.finding for each in verdict.blamed or verdict.violations if each.is_original)
    yield from way.kernel_mistakes([each.what for each in own if isinstance(each, KernelFinding)], errors)


def write_notes(
    work: Path,
    recording: Trace,
    result: Trace,
    verdict: Verdict,
    errors: Sequence[OriginalError],
    failing: Sequence[int] = (),
) -> Notes:
    with Places(recording) as places:
        way = _WayBack(recording, result, places, failing)
        notes = Notes(
            work / NOTES,
            tuple(way.placed(call) for call in result.calls if call.is_opencl),
            tuple(dict.fromkeys(_mistakes(way, result, verdict, errors))),
            verdict.fault == "application",
            tuple(way.source(call) for call in result.calls if source_text(call).strip()),
        )
    write_files(work, {NOTES: render_notes(notes).encode()})
    return notes
