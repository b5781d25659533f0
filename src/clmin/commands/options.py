"""The choices that a user can make about a shrink."""

from dataclasses import dataclass, field
from pathlib import Path

from clmin.replay.machine import MachineOptions


@dataclass(frozen=True)
class GoalOptions:
    error: str | None = None
    match: str | None = None
    test: str | None = None
    reference: Path | None = None
    tolerance: float | None = None
    timeout: float | None = None  # a call that takes longer has hung


@dataclass(frozen=True)
class ShrinkOptions:
    output: Path = Path("repro")
    machine: MachineOptions = field(default_factory=MachineOptions)
    goal: GoalOptions = field(default_factory=GoalOptions)
    budget: float | None = None
    resume: bool = False
    sync: bool = False
    keep_names: bool = False
    use_cvise: bool = False
    other_drivers: bool = True
    also: tuple[Path, ...] = ()
    zip: bool = False
    thorough: bool = False
