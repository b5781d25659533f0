"""What is known about each trace, as the steps of a triage find it out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from clmin.commands.triage.contents import Ingredients
from clmin.commands.triage.signature import Signature
from clmin.render.result import Result
from clmin.trace.failure import Failure

SetbackKind = Literal["passed", "not_reproduced", "bad", "not_run", "died"]


class Setback(msgspec.Struct, frozen=True, tag=True):
    """Why a step gave nothing."""

    kind: SetbackKind
    reason: str

    @property
    def is_final(self) -> bool:
        """Whether it is about the trace. What the machine or the user's options caused may be mended."""
        return self.kind in ("passed", "not_reproduced")


class Overview(msgspec.Struct, frozen=True):
    """What reading a trace shows."""

    digest: str
    calls: int
    command: tuple[str, ...] = ()
    ending: Failure | None = None
    runs_on_cpu: bool = True
    has_races: bool = False


class Suspicion(msgspec.Struct, frozen=True):
    """A failure to look for. With neither field, it is what `clmin shrink` looks for."""

    ending: Failure | None = None  # in place of the recorded one
    error: str | None = None  # as if given with --error
    remark: str = ""  # tells the user what was assumed


class Finding(msgspec.Struct, frozen=True, tag=True):
    """How a trace failed in a replay. The contents are those of the part that was replayed."""

    signature: Signature
    ingredients: Ingredients
    computation: str = ""  # a hash of the kernels that it launches, and their code
    suspicion: Suspicion = Suspicion()


class Needs(msgspec.Struct, frozen=True, tag=True):
    """What checking a trace has shown."""

    # Those left when calls have been deleted for as long as it fails; None if there was no time for that.
    calls: frozenset[str] | None
    # By the key of each shrunk trace that it was checked against: whether it fails despite that workaround.
    outlasts: dict[str, bool] = {}

    @property
    def is_final(self) -> bool:
        return self.calls is not None


class Repro(msgspec.Struct, frozen=True, tag=True):
    """What a shrink made of a trace."""

    result: Result
    signature: Signature
    ingredients: Ingredients
    outline: str  # hashes of the shrunk trace: without names and numbers, and whole
    program: str

    @property
    def reproduces(self) -> bool:
        return self.result.is_reproduced

    @property
    def is_final(self) -> bool:
        return self.result.stopped_early != "interrupted"


@dataclass(eq=False)
class Case:
    """A trace, under every name that it was given by. A field is None until its step has ended."""

    paths: list[Path]
    overview: Overview | Setback | None = None
    finding: Finding | Setback | None = None
    repro: Repro | Setback | None = None
    needs: Needs | Setback | None = None
    key: str = ""  # names its folder in DIR.work

    @property
    def path(self) -> Path:
        return self.paths[0]

    @property
    def calls(self) -> int:
        return self.overview.calls if isinstance(self.overview, Overview) else 0
