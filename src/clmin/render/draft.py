"""A repro while it is being written, as far as that is the same in C and in Python."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from clmin.plan import steps as s
from clmin.render.names import Names
from clmin.render.program import Subject
from clmin.render.survey import Survey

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
