"""How far a shrink has come."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    step: str
    calls: int
    bytes: int  # of data and kernel source
    replays: int
    seconds: float
