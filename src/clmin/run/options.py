"""The choices that a user can make about a shrink."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from clmin.errors import require_within
from clmin.hosts.options import MachineOptions

SECONDS = (0.01, 1_000_000)  # the range of a time limit


@dataclass(frozen=True)
class GoalOptions:
    error: str | None = None
    match: str | None = None
    test: str | None = None
    reference: str | None = None  # an .icd file, "oclgrind" or "unoptimised"
    tolerance: float | None = None
    timeout: float | None = None  # a call that takes longer has hung
    leak: bool = False

    def __post_init__(self) -> None:
        require_within("tolerance", self.tolerance, 0, 1)
        require_within("timeout", self.timeout, *SECONDS)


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
    explain_seconds: float | None = None  # by default a share of the run's time; 0 turns it off

    def __post_init__(self) -> None:
        require_within("budget", self.budget, 0, math.inf)
        require_within("explain_for", self.explain_seconds, 0, math.inf)
