"""The shortest way to say what a block of memory holds, in neither language's words."""

from dataclasses import dataclass
from string import ascii_lowercase
from typing import TypeAlias


@dataclass(frozen=True)
class Values:
    start: int  # an index of elements
    values: tuple[str, ...]


@dataclass(frozen=True)
class Pattern:
    """`values` over and over, for `count` elements; the last round may be cut short."""

    start: int
    count: int
    values: tuple[str, ...]


@dataclass(frozen=True)
class DataFile:
    offset: int  # in bytes
    name: str
    content: bytes


Part: TypeAlias = Values | Pattern | DataFile


@dataclass(frozen=True)
class Contents:
    """Elements are zero unless a part says otherwise. Values are literals in both C and Python."""

    element: str  # the name of a numpy type
    count: int
    parts: tuple[Part, ...]

    @property
    def width(self) -> int:
        return int(self.element.lstrip(ascii_lowercase)) // 8

    @property
    def leaves_no_zeros(self) -> bool:
        """Whether the parts write every element."""
        if len(self.parts) != 1:
            return False
        part = self.parts[0]
        if isinstance(part, DataFile):
            return len(part.content) == self.count * self.width
        return self.count == (part.count if isinstance(part, Pattern) else len(part.values))
