"""clmin's Python API: `load`, `shrink` and `emit`. docs/python.md has examples."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

# Importing a subpackage binds its name here. Doing that first lets the functions below keep theirs.
__import__("clmin.shrink")
__import__("clmin.emit")

from clmin.errors import BadInput, ClminError, DidNotFail, MachineLacks  # noqa: E402

if TYPE_CHECKING:
    from clmin.emit.result import Result
    from clmin.trace.model import Trace

__all__ = [
    "BadInput",
    "ClminError",
    "DidNotFail",
    "MachineLacks",
    "Result",
    "Trace",
    "emit",
    "load",
    "shrink",
]
PathLike = str | os.PathLike[str]


def __getattr__(name: str) -> Any:
    """The package's own build imports this module before its dependencies exist, so nothing loads early."""
    modules = {"Result": "clmin.emit.result", "Trace": "clmin.trace.model"}
    if name not in modules:
        raise AttributeError(f"module 'clmin' has no attribute {name!r}")
    return getattr(__import__(modules[name], fromlist=[name]), name)


def _source(trace: "Trace | PathLike") -> "Trace | Path":
    return Path(trace) if isinstance(trace, str | os.PathLike) else trace


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def load(path: PathLike) -> "Trace":
    """Reads a trace. Raises BadInput with the line and the cause."""
    from clmin.trace.reader import read_trace

    return read_trace(Path(path))


def shrink(
    trace: "Trace | PathLike",
    output: PathLike = "repro",
    *,
    jobs: int | None = None,
    icd: PathLike | None = None,
    platform: str | None = None,
    device: str | None = None,
    error: str | None = None,
    match: str | None = None,
    reference: PathLike | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    resume: bool = False,
    keep_names: bool = False,
    thorough: bool = False,
    other_drivers: bool = True,
    also: Sequence[PathLike] = (),
) -> "Result":
    """Does what `clmin shrink` does; the keywords are its options. Raises DidNotFail or MachineLacks."""
    from clmin.commands.options import GoalOptions, ShrinkOptions
    from clmin.commands.shrinking import shrink_trace
    from clmin.replay.machine import MachineOptions
    from clmin.replay.site import SiteOptions

    options = ShrinkOptions(
        Path(output),
        MachineOptions(SiteOptions(icd=_path(icd)), jobs=jobs, platform=platform, device=device),
        GoalOptions(error=error, match=match, reference=_path(reference), timeout=timeout),
        budget=budget,
        resume=resume,
        keep_names=keep_names,
        thorough=thorough,
        other_drivers=other_drivers,
        also=tuple(map(Path, also)),
    )
    return shrink_trace(_source(trace), options)


def emit(trace: "Trace | PathLike", output: PathLike = "repro", *, run: bool = True) -> "Result":
    """Does what `clmin emit` does: the repros of the whole trace, neither shrunk nor scrubbed."""
    from clmin.commands.emitting import emit_trace
    from clmin.commands.options import ShrinkOptions

    return emit_trace(_source(trace), ShrinkOptions(Path(output), other_drivers=False), run)
