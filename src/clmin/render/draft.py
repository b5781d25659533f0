"""A repro while it is being written, as far as that is the same in C and in Python."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from clmin.plan import steps as s
from clmin.render.names import Names
from clmin.render.program import Subject
from clmin.render.survey import Survey
from clmin.render.withholding import INCLUDES

LONGEST_INLINE_STRING = 60


@dataclass
class Body:
    """The statements of a function, or of a loop in it."""

    lane: s.Lane | None = None  # None for a part of a long C function
    repeats: bool = False  # the function runs more than once
    outer: "Body | None" = None  # set for a loop
    lines: list[str] = field(default_factory=list)
    has_error_code: bool = False
    arrays: dict[tuple[str, ...], str] = field(default_factory=dict)  # a constant one -> its name
    assigned: dict[str, None] = field(default_factory=dict)  # the globals that the function sets

    @property
    def kind(self) -> str:
        return self.lane.kind if self.lane else ""


class Draft:
    def __init__(self, subject: Subject, survey: Survey, shown: Collection[str]) -> None:
        self.subject, self.plan, self.survey = subject, subject.plan, survey
        self.withholding = subject.withholding
        self.names = Names(subject, shown)
        self.body = Body()
        self.constants: dict[str, str] = {}
        self.strings: list[str] = []
        self.data_files: dict[str, bytes] = {}
        self._constants: dict[tuple[str, int], str] = {}

    def add(self, *lines: str) -> None:
        self.body.lines += lines

    @property
    def outside_loop(self) -> Body:
        return self.body.outer or self.body

    @contextmanager
    def loop(self) -> Iterator[list[str]]:
        """Collects what is added meanwhile."""
        outer = self.body
        self.body = replace(outer, outer=outer, lines=[], has_error_code=False, arrays={})
        yield self.body.lines
        self.body = outer

    def declare_error_code(self, declaration: str) -> None:
        if not (body := self.outside_loop).has_error_code:
            body.has_error_code = True
            body.lines.append(declaration)

    def private_file(self, text: bytes) -> str | None:
        """Returns the file from which the repro must load that text of the trace's, if it is withheld."""
        if not self.withholding.is_private_text(text):
            return None
        self.data_files[name := self.withholding.file_name(text, "txt")] = text
        return name

    @property
    def withheld(self) -> list[str]:
        """The files so far that the repro needs, and may not find."""
        includes = [INCLUDES] * bool(self.withholding.has_includes and self.plan.files)
        return [*filter(self.withholding.holds, self.data_files), *includes]

    def constant(self, stem: str, value: int) -> str:
        if (stem, value) not in self._constants:
            name = self._constants[stem, value] = self.names.fresh(stem)
            self.constants[name] = str(value)
        return self._constants[stem, value]


def helpers_used(
    helpers: Mapping[str, str], words: set[str], words_in: Callable[[str], set[str]]
) -> list[str]:
    """Returns the helpers that the words name, and adds theirs. A helper comes after those that it uses."""
    found = []
    for name, code in reversed(list(helpers.items())):
        if name in words:
            found.append(code)
            words |= words_in(code)
    return found[::-1]
