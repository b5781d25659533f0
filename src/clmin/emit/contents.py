"""The shortest way to say what a block of memory holds, in neither language's words."""

from dataclasses import dataclass
from string import ascii_lowercase
from typing import TypeAlias

from clmin.interrupts import interrupts_postponed
from clmin.trace.values import Memory

# The elements that an Expect compares, by its type.
EXPECTED_ELEMENTS = {"byte": "uint8", "int": "int32", "float": "float32", "double": "float64"}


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
        return _width(self.element)

    @property
    def leaves_no_zeros(self) -> bool:
        """Whether the parts write every element."""
        if len(self.parts) != 1:
            return False
        part = self.parts[0]
        if isinstance(part, DataFile):
            return len(part.content) == self.count * self.width
        return self.count == (part.count if isinstance(part, Pattern) else len(part.values))


def _width(element: str) -> int:
    return int(element.lstrip(ascii_lowercase)) // 8


def plain_element(width: int, known: str) -> str:
    """The type for data that suggests none."""
    bits = width * 8
    return known if known.endswith(str(bits)) else f"int{bits}" if width >= 4 else f"uint{bits}"


def contents_of(memory: Memory, offset: int = 0, element: str = "") -> Contents:
    """`offset` is where the data goes in its block, and `element` is its type, if that is known."""
    widths = (_width(element),) if element else ()
    width = next(width for width in (*widths, 4, 2, 1) if (memory.length | offset) % width == 0)
    if not memory.pieces:
        return Contents(plain_element(width, element), memory.length // width, ())
    # Most shrunk data is zeros, and importing numpy would be a twentieth of a short shrink.
    with interrupts_postponed():
        from clmin.emit.patterns import find_contents

    return find_contents(memory, width, element)


def scalar_of(memory: Memory) -> tuple[str, str] | None:
    """The type and the value of a block that is as large as one number."""
    if memory.length not in (1, 2, 4, 8) or memory.pointers:
        return None
    if not memory.pieces:
        return plain_element(memory.length, ""), "0"
    with interrupts_postponed():
        from clmin.emit.patterns import find_scalar

    return find_scalar(memory)
