"""What stands between a kernel and the proof that it is defined."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

_LONGEST_QUOTE = 120


class Level(enum.Enum):
    VIOLATION = enum.auto()  # the specification forbids it
    SUSPICION = enum.auto()  # a violation, unless it is a false alarm
    UNLISTED = enum.auto()  # not known to be defined
    OPEN_VALUE = enum.auto()  # allowed, but devices may give different values
    REMARK = enum.auto()  # harmless, though no edit may bring it in


class Freedom(enum.Flag):
    """What a run may choose, where the kernel leaves it to chance or to the device."""

    NONE = 0
    ROUNDING = enum.auto()  # any error that an operation is allowed
    UNWRITTEN = enum.auto()  # the content of private and local memory that nothing wrote
    ORDER = enum.auto()  # of the work-items
    BEYOND = enum.auto()  # what lies behind each buffer


class Position(NamedTuple):
    kernel: str = ""
    header: str = ""  # empty for the program's own text
    line: int = 0
    text: str = ""  # of that line, if it is the program's own


@dataclass(frozen=True)
class KernelFinding:
    what: str  # completes "A kernel ...". It has none of the program's names, so that it outlasts any edit
    level: Level
    position: Position = field(default=Position(), compare=False)
    exposed_by: Freedom = Freedom.NONE  # the choice that changes a result which depends on this

    def __str__(self) -> str:
        kernel, header, line, text = self.position
        quote = f" ({text[:_LONGEST_QUOTE]}{'…' * (len(text) > _LONGEST_QUOTE)})" * bool(text)
        place = f", at line {line}{quote}," * bool(line and not header)
        return f"{f'Kernel {kernel}' if kernel else 'A kernel'}{place} {self.what}."


def open_value(what: str) -> KernelFinding:
    return KernelFinding(what, Level.OPEN_VALUE)
