"""What was run on the very trace that is sent, beyond its own replays. The verdict rests on this."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from clmin.check.testimony import Testimony


class Weight(enum.Enum):
    ERROR = enum.auto()
    DOUBT = enum.auto()  # may be a false alarm: it accuses nobody, and clears nobody
    REMARK = enum.auto()  # harmless, though no edit may bring it in


class Position(NamedTuple):
    kernel: str = ""
    header: str = ""  # empty for the program's own text
    line: int = 0
    text: str = ""  # of that line, if it is the program's own


@dataclass(frozen=True)
class KernelError:
    kind: str
    weight: Weight
    place: str = ""  # such as "line 3 of kernel k: o[i] = 1;"
    position: Position = field(default=Position(), compare=False)  # for the user's notes

    def __str__(self) -> str:
        return f'"{self.kind}" at {self.place}' if self.place else f'"{self.kind}"'


@dataclass(frozen=True)
class Simulation:
    """What Oclgrind made of a trace's kernels."""

    errors: tuple[KernelError, ...] = ()
    obstacle: str = ""  # why it did not run every launch as the driver did
    extent: str = "every launch"  # what it ran

    def of(self, weight: Weight) -> list[KernelError]:
        return [error for error in self.errors if error.weight is weight]


@dataclass(frozen=True)
class Evidence:
    is_minimal: bool = False  # each call was tried away, so whatever is wrong with one bears on the failure
    simulation: Simulation = field(default_factory=lambda: Simulation(obstacle="it was not asked"))
    is_inherited: bool = True  # the simulation's errors were there before clmin changed a kernel or its data
    overrun: str = ""  # the memory with whose growth the failure goes away
    open_results: tuple[str, ...] = ()  # operations that ran, and whose result the specification leaves open
    valid_modules: frozenset[int] = frozenset()  # the calls whose SPIR-V the validator accepts
    testimony: Testimony = field(default_factory=Testimony)
