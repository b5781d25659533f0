"""The last screen of a run: what fails, whose fault it is, where, what to do and what to send."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec.structs import replace as replace_fields

from clmin.api.model import Effect
from clmin.api.table import has_effect
from clmin.render.notes import Notes, PlacedCall, call_rows, lacks, mistakes_for_terminal
from clmin.render.phrases import (
    NOT_SCRUBBED,
    left_of_application,
    rate_in_words,
    reasons,
    remarks,
    some_of,
    title,
    warnings,
)
from clmin.render.result import Obligation, Result
from clmin.text import counted, listed, one_line, printable
from clmin.trace.failure import KERNEL_CODE, FailureKind

HEIGHT = 25
_MOST_DETAILS = _MOST_REASONS = 3
_MOST_MISTAKE_LINES = _MOST_ADVICE_LINES = 6
_MOST_WORDS = 20
_WIDEST_KERNEL = 120


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _what_fails(result: Result, notes: Notes) -> list[str]:
    details = (result.build_log or "").splitlines()
    if wrong := result.mismatch:
        own = (old for source in notes.sources for new, old in source.names if new == wrong.kernel)
        said = str(replace_fields(wrong, kernel=next(own, wrong.kernel)))
        # For a driver's fault, the next line says where it works.
        reference = f", as on {wrong.reference}" * (result.fault != "driver" and not wrong.both_ways)
        details.insert(0, f"In the repro, {said}{reference}.")
    elif result.failure.message and result.failure.kind is not FailureKind.ERROR:
        details.insert(0, result.failure.message.splitlines()[0])
    return [title(result), *_indented(details[:_MOST_DETAILS])]


def _why_the_driver(result: Result) -> list[str]:
    if result.expected:
        calls = [each.why for each in result.evidence if each.obligation is Obligation.CALLS]
        return [f"It must answer an invalid call with {result.expected}.", *calls]
    passing = [f"{each.platform} {each.version}" for each in result.other_drivers if each.outcome == "passes"]
    passing = passing or ([result.control.driver] if result.control and result.control.passes else [])
    return [
        "The repro breaks no rule that clmin checks"
        + f", and works on {listed(passing)}" * bool(passing)
        + "."
    ]


def _whose_fault(result: Result, notes: Notes) -> list[str]:
    if result.fault == "unknown":
        return [
            "Fault: unknown. What keeps clmin from blaming the driver:",
            *_indented(reasons(result)[:_MOST_REASONS]),
        ]
    if result.fault == "driver":
        first, *rest = *_why_the_driver(result), *remarks(result)
    else:
        first, *rest = result.reasons
        # The screen begins with the mistake, so only the remedy is new.
        for mistake in notes.mistakes if notes.is_the_answer else ():
            first = first.rpartition(mistake.message)[2].strip() or first
    return [f"Fault: {result.fault}. {first}", *_indented(rest[: _MOST_REASONS - 1])]


def _marked(result: Result, calls: Sequence[PlacedCall]) -> tuple[int, str] | None:
    """Returns which of the calls to point at, and what is known of its part in the failure."""
    failure, wrong = result.failure, result.mismatch
    launches = [i for i, call in enumerate(calls) if has_effect(call.function, Effect.LAUNCHES)]
    if len(launches) == 1 and (failure.module == KERNEL_CODE or (wrong and wrong.kernel)):
        return launches[0], "gives the wrong value" if wrong else "its kernel fails"
    if failure.thread == "driver":
        commands = [i for i, call in enumerate(calls) if call.function.startswith("clEnqueue")]
        return (commands[-1], "the last command") if commands else None
    failing = [i for i, call in enumerate(calls) if call.is_failing]
    return (failing[0], "fails here") if failing else None


def _places(result: Result, notes: Notes, most: int) -> list[str]:
    """The marked call, and as many of the last ones as there is room for."""
    calls = [call for call in notes.calls if call.place]
    if not calls or notes.is_the_answer:
        return []
    at, remark = _marked(result, calls) or (len(calls) - 1, "")
    shown = sorted([at, *(i for i in reversed(range(len(calls))) if i != at)][:most])
    rows = call_rows([calls[i] for i in shown], "  ", 1)
    lines = [f"{row}  <- {remark}" if i == at and remark else row for i, row in zip(shown, rows, strict=True)]
    more = f" (more in {notes.shown_path})" * (len(shown) < len(calls))
    return [f"In your code{more}:", *lines, *_indented(lacks([calls[at]]))]


def _kernel(notes: Notes) -> list[str]:
    if len(notes.sources) != 1 or notes.is_the_answer:
        return []
    lines, before = notes.sources[0].text.strip().splitlines(), notes.sources[0].recorded_lines
    if max(map(len, lines)) > _WIDEST_KERNEL:
        return []
    size = f", down from {before:,} lines to {len(lines)}" * (before > len(lines))
    return [f"The kernel{size}:", *_indented(lines)]


def _today(result: Result, notes: Notes, choices: int) -> list[str]:
    lines = [f"Upgrade the driver: repro.c passes on {result.fixed_in}."] if result.fixed_in else []
    lines += (line for choice in notes.things_to_do[:choices] for line in choice)
    if len(lines) > _MOST_ADVICE_LINES * choices:
        lines[_MOST_ADVICE_LINES * choices - 1 : -1] = []
    return ["What you can do today:", *_indented(lines)] if lines else []


def _next_step(result: Result, directory: Path) -> str:
    report = directory / "report.md"
    where = f"at {result.tracker.url}" if result.tracker else "into the vendor's tracker"
    send = f"paste {report} {where}, and attach {directory}/"
    if result.fault == "application":
        return f"Next: mend the application; {report} has the details."
    if not result.is_reproduced:
        return "Next: see the warning above. Do not send a repro that was not seen to fail."
    if result.fixed_in:
        return f"Next: upgrade. If you cannot, {report} is for whoever maintains your version."
    return f"Next: {send}." if result.fault == "driver" else f"Next: if that is not the cause, {send}."


def _outcome(result: Result, directory: Path, is_shrunk: bool) -> Iterator[str]:
    calls = counted(result.calls_before, "call")
    if is_shrunk:
        is_fewer = result.calls_after < result.calls_before
        calls += f"{' shrunk to' if is_fewer else '; the repro has'} {result.calls_after:,}"
    yield f"{calls}, in {result.seconds:.1f} s. {directory / 'repro.c'}: {rate_in_words(result.repro_c)}."
    yield from _indented([" ".join(result.conditions)] if result.conditions else [])
    doubts = [*warnings(result), *[NOT_SCRUBBED] * (not (result.scrubbed or result.withheld))]
    if doubts:
        yield f"Warning: {' '.join(doubts)}"
    if result.stopped_early:
        cause = "The time ran out" if result.stopped_early == "budget" else "It was interrupted"
        yield f"{cause}." + " To shrink and check further, run the same command with --resume." * is_shrunk
    if not result.failure.is_pass:
        yield _next_step(result, directory)


def privacy_lines(result: Result, directory: Path, withheld: str) -> list[str]:
    lines = [f"Left of yours in {directory}/: {left_of_application(result, _MOST_WORDS)}."]
    if result.withheld:
        lines.append(
            f"Withheld, in {withheld}/: {some_of(result.withheld, len(result.withheld))}. "
            "That is your own code or data, not scrubbed. The repro needs it; --include-private adds it."
        )
    return list(map(one_line, lines))


@dataclass(frozen=True)
class _Layout:
    has_kernel: bool = False
    has_gaps: bool = False
    places: int = 1
    choices: int = 1


# What is added while it fits, the most useful first.
_EXTRAS = (
    {"has_kernel": True},
    {"has_gaps": True},
    {"places": 3},
    {"choices": 2},
    {"places": 6},
    {"places": 12},
)


def last_screen(result: Result, notes: Notes, directory: Path, withheld: str, is_shrunk: bool) -> list[str]:
    """`withheld` names the folder of what the gate kept back."""

    def laid_out(layout: _Layout) -> list[str]:
        mistakes = list(mistakes_for_terminal(notes.mistakes)) if notes.is_the_answer else []
        blocks = [
            mistakes[:_MOST_MISTAKE_LINES],
            _what_fails(result, notes) + ([] if result.failure.is_pass else _whose_fault(result, notes)),
            _places(result, notes, layout.places),
            _kernel(notes) if layout.has_kernel else [],
            _today(result, notes, layout.choices),
            [*_outcome(result, directory, is_shrunk), *privacy_lines(result, directory, withheld)],
        ]
        lines = [line for block in filter(None, blocks) for line in (*[""] * layout.has_gaps, *block)]
        return [printable(line.replace("\n", " "), kept="") for line in lines[layout.has_gaps :]]

    layout = _Layout()
    for extra in _EXTRAS:
        if len(laid_out(larger := replace(layout, **extra))) <= HEIGHT:
            layout = larger
    return laid_out(layout)


def details(result: Result, notes: Notes) -> Iterator[str]:
    """Yields what the last screen has no room for."""
    if any(call.place for call in notes.calls):
        yield from (
            "The calls that are left:",
            *call_rows(notes.calls, "  ", 2),
            *_indented(lacks(notes.calls)),
        )
    lines = {
        f"Runs, of {counted(result.replays, 'replay')} in all:": [
            f"repro.py: {rate_in_words(result.repro_py)}",
            *(f"repro.c on {each.platform} {each.version}: {each.outcome}" for each in result.other_drivers),
        ],
        "Evidence:": [
            *(f"{each.obligation} ({each.status}): {each.why}" for each in result.evidence),
            *remarks(result),
        ],
        "In the driver:": [
            *filter(None, [result.culprit_evidence]),
            *(f"{edge.call}: {edge}." for edge in result.edges),
            *(f"{run.command} shows the failure too." for run in result.kernel_runs),
            *(
                f"For lines in the backtrace, install {each} and add --resume."
                for each in result.debug_packages
            ),
        ],
        "All the workarounds:": [f"{each.change}. {each.note}" for each in result.workarounds],
    }
    for heading, found in lines.items():
        yield from (heading, *_indented([*map(one_line, found)])) if found else ()
    if result.explained == "partly":
        yield "There was no time to try everything; for that, add --resume --explain-for 300."
