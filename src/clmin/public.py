"""The functions of the Python API."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from clmin.commands.emit import emit_trace
from clmin.commands.shrink import shrink as shrink_session
from clmin.render.result import Result
from clmin.run.options import ShrinkOptions
from clmin.session import open_session
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace

PathLike = str | os.PathLike[str]


class ShrinkKeywords(TypedDict, total=False):
    """Which options are public, and their types. `ShrinkOptions` has their meanings, defaults and ranges."""

    jobs: int | None
    icd: PathLike | None
    platform: str | None
    device: str | None
    error: str | None
    match: str | None
    reference: PathLike | None
    timeout: float | None
    leak: bool
    budget: float | None
    resume: bool
    keep_names: bool
    include_private: bool
    thorough: bool
    explain_for: float | None
    other_drivers: bool
    also: Sequence[PathLike]


def _source(trace: Trace | PathLike) -> Trace | Path:
    return Path(trace) if isinstance(trace, str | os.PathLike) else trace


def load(path: PathLike) -> Trace:
    """Reads a trace. Raises BadInput with the line and the cause."""

    return read_trace(Path(path))


def shrink(trace: Trace | PathLike, output: PathLike = "repro", **options: Unpack[ShrinkKeywords]) -> Result:
    """Does what `clmin shrink` does; the keywords are its options. Raises DidNotFail or MachineLacks."""

    for name in options.keys() - ShrinkKeywords.__optional_keys__:
        raise TypeError(f"shrink() got an unexpected keyword argument {name!r}")
    given = {**options, "output": output, "no_other_drivers": not options.get("other_drivers", True)}
    with open_session(_source(trace), ShrinkOptions.of(given)) as session:
        return shrink_session(session)


def emit(
    trace: Trace | PathLike, output: PathLike = "repro", *, run: bool = True, include_private: bool = False
) -> Result:
    """Does what `clmin emit` does: the repros of the whole trace, less what is withheld."""

    return emit_trace(
        _source(trace), ShrinkOptions(Path(output), other_drivers=False, include_private=include_private), run
    )
