"""Whose code a backtrace ends in, and who should get the report."""

import re
from collections.abc import Sequence
from itertools import takewhile

from clmin.api.projects import Project, project_of_library, project_of_platform
from clmin.failure.faults import C_LIBRARY
from clmin.render.result import Result
from clmin.replay.outcome import Frame

_PROGRAM = re.compile(r"repro(\.exe)?")
_RUNTIME = re.compile(r"lib(stdc\+\+|c\+\+|gcc_s|pthread|m[.-])")
# These only pass on the complaint of their caller.
_REPORTER = re.compile(r"llvm::(report_\w*error|llvm_unreachable_internal)")


def under_the_call(frames: Sequence[Frame]) -> list[Frame]:
    """Returns those that are deeper than repro.c's own."""
    return list(takewhile(lambda frame: not _PROGRAM.fullmatch(frame.module), frames))


def failing_module(frames: Sequence[Frame]) -> str:
    own = (f for f in under_the_call(frames) if not (C_LIBRARY.match(f.module) or _RUNTIME.match(f.module)))
    return next((frame.module for frame in own if not _REPORTER.match(frame.symbol)), "")


def addressee(result: Result) -> Project | None:
    """A library may crash on what a driver gave it. It answers for its assertions and its own tools."""
    library = project_of_library(failing_module(result.backtrace))
    if library and not library.platforms:
        is_assertion = "Assertion" in (result.failure.message or "")
        if is_assertion or any(run.project == library.name for run in result.kernel_runs):
            return library
    return project_of_platform(result.system.get("Platform", ""))
