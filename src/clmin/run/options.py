"""The choices that a user can make about a shrink."""

import operator
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from clmin.hosts.options import MachineOptions
from clmin.options import SECONDS, SYNC, Option, Options

_what = partial(Option, "What counts as failing (a crash, an exit or a hang needs no option)")
_again = partial(Option, "Running the application again, to ask it what is wrong and what helps")
_how = partial(Option, "Shrinking")
INCLUDE_PRIVATE = _how("--include-private", "Put your own code and data in DIR, where the repro needs them.")


@dataclass(frozen=True)
class GoalOptions(Options):
    error: Annotated[
        str | None, _what("--error CODE", "A call returns this code, e.g. CL_OUT_OF_RESOURCES.", str)
    ] = None
    match: Annotated[
        str | None, _what("--match REGEX", "The driver or a kernel prints text that matches this.", str)
    ] = None
    test: Annotated[
        str | None,
        _what("--test CMD", "Your own test: CMD gets a trace's path, and exits with 0 if that fails.", str),
    ] = None
    reference: Annotated[
        str | None,
        _what(
            "--reference ICD_FILE",
            "Results are wrong where they differ from this driver's. Or say oclgrind, or unoptimised.",
            str,
            os.fspath,
        ),
    ] = None
    call: Annotated[
        int | None,
        _what(
            "--call N",
            "The wrong answer is that of call N, as `clmin show` numbers them.",
            int,
            within=(1, None),
        ),
    ] = None
    tolerance: Annotated[
        float | None,
        _what(
            "--tolerance FRACTION",
            "Floats that differ by less are the same. By default 0.0001, and for doubles 1e-12.",
            float,
            within=(0, 1),
        ),
    ] = None
    timeout: Annotated[
        float | None, _what("--timeout SECONDS", "A call that takes longer has hung.", float, within=SECONDS)
    ] = None
    leak: Annotated[bool, _what("--leak", "Memory grows each time that the work is repeated.")] = False


@dataclass(frozen=True)
class RerunOptions(Options):
    may_rerun: Annotated[
        bool | None,
        _again("--rerun", "Run it again even where it could change your files, or is slow."),
        _again(
            "--no-rerun",
            "Run it only once. Workarounds are then tried on the recording alone.",
            convert=operator.not_,
        ),
    ] = None


@dataclass(frozen=True)
class ShrinkOptions(Options):
    output: Annotated[Path, Option(None, "--output -o DIR", "Where to write the result.", Path, Path)] = Path(
        "repro"
    )
    machine: MachineOptions = field(default_factory=MachineOptions)
    goal: GoalOptions = field(default_factory=GoalOptions)
    budget: Annotated[
        float | None,
        _how(
            "--budget SECONDS",
            "Stop after this long, with the smallest repro so far.",
            float,
            within=(0, None),
        ),
    ] = None
    resume: Annotated[bool, _how("--resume", "Go on from where the same command stopped.")] = False
    sync: Annotated[bool, SYNC] = False
    keep_names: Annotated[bool, _how("--keep-names", "Keep your names in the kernel that is sent.")] = False
    use_cvise: Annotated[
        bool,
        _how(
            "--kernel-reducer",
            "With cvise, C-Vise shrinks the kernel further. That is slow.",
            Literal["builtin", "cvise"],
            lambda name: name == "cvise",
        ),
    ] = False
    other_drivers: Annotated[
        bool,
        _how(
            "--no-other-drivers",
            "Do not try the other drivers that are installed.",
            convert=operator.not_,
        ),
    ] = True
    also: Annotated[
        tuple[Path, ...],
        _how(
            "--also ICD_FILE",
            "Try this driver too. If your program works there, so must the repro.",
            list[Path],
            lambda paths: tuple(map(Path, paths)),
        ),
    ] = ()
    zip: Annotated[bool, _how("--zip", "Also write DIR.zip.")] = False
    include_private: Annotated[bool, INCLUDE_PRIVATE] = False
    thorough: Annotated[bool, _how("--thorough", "Reduce kernels fully, however many builds that takes.")] = (
        False
    )
    explain_seconds: Annotated[
        float | None,
        _how(
            "--explain-for SECONDS",
            "Look this long for workarounds and the driver's guilty part. By default a quarter of the run.",
            float,
            within=(0, None),
        ),
        _how(
            "--no-explain",
            "Do not look for workarounds, or for the guilty part of the driver.",
            convert=lambda given: 0,
        ),
    ] = None
