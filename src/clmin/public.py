"""The functions of the Python API."""

import os
from collections.abc import Sequence
from pathlib import Path

from clmin.commands.emit import emit_trace
from clmin.commands.shrink import shrink as shrink_session
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.render.result import Result
from clmin.run.options import GoalOptions, ShrinkOptions
from clmin.session import open_session
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace

PathLike = str | os.PathLike[str]


def _source(trace: Trace | PathLike) -> Trace | Path:
    return Path(trace) if isinstance(trace, str | os.PathLike) else trace


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def load(path: PathLike) -> Trace:
    """Reads a trace. Raises BadInput with the line and the cause."""

    return read_trace(Path(path))


def shrink(
    trace: Trace | PathLike,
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
    leak: bool = False,
    budget: float | None = None,
    resume: bool = False,
    keep_names: bool = False,
    thorough: bool = False,
    explain_for: float | None = None,
    other_drivers: bool = True,
    also: Sequence[PathLike] = (),
) -> Result:
    """Does what `clmin shrink` does; the keywords are its options. Raises DidNotFail or MachineLacks."""

    options = ShrinkOptions(
        Path(output),
        MachineOptions(SiteOptions(icd=_path(icd)), jobs=jobs, platform=platform, device=device),
        GoalOptions(
            error=error,
            match=match,
            reference=None if reference is None else os.fspath(reference),
            timeout=timeout,
            leak=leak,
        ),
        budget=budget,
        resume=resume,
        keep_names=keep_names,
        thorough=thorough,
        explain_seconds=explain_for,
        other_drivers=other_drivers,
        also=tuple(map(Path, also)),
    )
    with open_session(_source(trace), options) as session:
        return shrink_session(session)


def emit(trace: Trace | PathLike, output: PathLike = "repro", *, run: bool = True) -> Result:
    """Does what `clmin emit` does: the repros of the whole trace, neither shrunk nor scrubbed."""

    return emit_trace(_source(trace), ShrinkOptions(Path(output), other_drivers=False), run)
