"""What a result means in the user's own code, for the terminal and DIR.work/notes.md. None of it is sent."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from clmin.text import one_line

_MISTAKES_ON_TERMINAL = 3
_LONGEST_QUOTE = 120
_CODE = "    "  # in Markdown, what is indented so far is only text


@dataclass(frozen=True)
class Frame:
    function: str = ""
    file: str = ""
    line: int = 0
    address: str = ""  # as module+offset
    lack: str = ""  # why its module gives no lines


@dataclass(frozen=True)
class Place:
    frames: tuple[Frame, ...]  # the innermost first
    is_exact: bool = True  # if not, the first frame may only have led to the call
    callee: str = ""  # the function through which it led there


@dataclass(frozen=True)
class PlacedCall:
    function: str
    place: Place | None
    is_recorded: bool = True
    kernel: str = ""  # the original name of the one that it makes or launches
    is_failing: bool = False


@dataclass(frozen=True)
class Quote:
    """Of kernel source as it was recorded."""

    file: str  # empty for the text that the program was made from
    line: int
    text: str


@dataclass(frozen=True)
class Mistake:
    message: str
    calls: tuple[PlacedCall, ...]
    quote: Quote | None = None


@dataclass(frozen=True)
class SourceNotes:
    creation: PlacedCall
    names: tuple[tuple[str, str], ...]  # as sent, and as recorded
    statements: tuple[tuple[str, tuple[Quote, ...]], ...]  # as sent, and all that it may come from
    text: str = ""  # as it is sent
    recorded_lines: int = 0


@dataclass(frozen=True)
class Notes:
    path: Path = Path()
    calls: tuple[PlacedCall, ...] = ()
    mistakes: tuple[Mistake, ...] = ()
    blames_application: bool = False
    sources: tuple[SourceNotes, ...] = ()
    things_to_do: tuple[tuple[str, ...], ...] = ()  # the lines of each choice, the best first

    @property
    def shown_path(self) -> str:
        return one_line(_from_here(str(self.path)))

    @property
    def is_the_answer(self) -> bool:
        return self.blames_application and any(map(_is_placed, self.mistakes))


def _is_placed(mistake: Mistake) -> bool:
    return bool(mistake.quote) or any(call.place or call.kernel for call in mistake.calls)


def _from_here(file: str) -> str:
    return file.removeprefix(os.path.join(os.getcwd(), "")) if os.path.isdir(".") else file


def _frame(frame: Frame) -> str:
    where = f"{_from_here(frame.file)}:{frame.line}" if frame.file else frame.address
    return f"{where} in {frame.function}" if frame.function else where


def _place(call: PlacedCall, most_frames: int | None) -> str:
    if (place := call.place) is None:
        return "place not known" if call.is_recorded else "added or rewritten by clmin"
    first, *callers = place.frames
    if most_frames:
        # A call from a library is explained by the line that called the library.
        callers = [frame for frame in callers if frame.file][: most_frames - bool(first.file)]
    way = f"in {place.callee}, under " if place.callee else "" if place.is_exact else "under "
    return way + ", from ".join(map(_frame, (first, *callers)))


def call_rows(calls: Sequence[PlacedCall], indent: str, most_frames: int | None) -> Iterator[str]:
    width = max((len(one_line(call.function)) for call in calls), default=0)
    for call in calls:
        kernel = f" (kernel {call.kernel})" if call.kernel else ""
        yield f"{indent}{one_line(call.function):{width}}  {one_line(_place(call, most_frames) + kernel)}"


def _quote(quote: Quote) -> str:
    where = f"{_from_here(quote.file)}:{quote.line}" if quote.file else f"line {quote.line} of the source"
    text = one_line(quote.text)
    return f"{one_line(where)}: {text[:_LONGEST_QUOTE]}{'…' * (len(text) > _LONGEST_QUOTE)}"


def lacks(calls: Iterable[PlacedCall]) -> list[str]:
    found = (one_line(call.place.frames[0].lack) for call in calls if call.place)
    return list(dict.fromkeys(filter(None, found)))


def mistake_places(mistake: Mistake, indent: str = "  ", most_frames: int | None = 2) -> Iterator[str]:
    if mistake.quote:
        yield indent + _quote(mistake.quote)
    yield from call_rows([call for call in mistake.calls if call.place or call.kernel], indent, most_frames)


def mistakes_for_terminal(mistakes: Iterable[Mistake]) -> Iterator[str]:
    for mistake in list(filter(_is_placed, mistakes))[:_MISTAKES_ON_TERMINAL]:
        yield f"In your code: {one_line(mistake.message)}"
        yield from mistake_places(mistake)


def _source(source: SourceNotes) -> Iterator[str]:
    yield "## A program's source"
    yield "\n".join(call_rows([source.creation], _CODE, None))
    if source.names:
        yield "Each name in the repro, with yours:"
        yield "\n".join(_CODE + one_line(f"{new} is {old}") for new, old in source.names)
    if source.statements:
        yield (
            "Each statement of the repro, with those of yours that have its names, and so may be behind it."
            " Where there are none or many, nothing is said."
        )
        lines = []
        for text, quotes in source.statements:
            lines.append(_CODE + one_line(text))
            lines += (f"{_CODE}    {'or' if i else '<-'} {_quote(each)}" for i, each in enumerate(quotes))
        yield "\n".join(lines)


def _paragraphs(notes: Notes) -> Iterator[str]:
    yield "# Where in your code"
    yield "For you alone: this has your own names, paths and source. Do not send it."
    if notes.mistakes:
        yield "## The mistake" if notes.blames_application else "## What the rules found"
    for mistake in notes.mistakes:
        yield "\n".join((_CODE + one_line(mistake.message), *mistake_places(mistake, _CODE + "  ", None)))
    yield "## The calls that are left"
    yield (
        "In the order of the repro, where their arguments may be simpler."
        ' "Under" marks a line that made the call, or that called a function which did.'
    )
    yield "\n".join(call_rows(notes.calls, _CODE, None))
    yield from (_CODE + lack for lack in lacks(notes.calls))
    for source in notes.sources:
        yield from _source(source)


def render_notes(notes: Notes) -> str:
    return "\n\n".join(_paragraphs(notes)) + "\n"
