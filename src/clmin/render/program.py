"""What the emitters are given, and what they give back."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from clmin.plan.steps import Plan
from clmin.render.system import System
from clmin.render.withholding import Withholding

# More non-zero data than this in one block goes to a file beside the repro.
INLINE_BYTES = 4096
MSVC_LINE = "cl /std:c11 repro.c OpenCL.lib && repro"


def assignments(environment: Mapping[str, str]) -> str:
    return " ".join(f"{shlex.quote(name)}={shlex.quote(value)}" for name, value in environment.items())


def build_line(environment: Mapping[str, str], system: System = System.LINUX) -> str:
    if system is System.WINDOWS:
        settings = (f'set "{name}={value}"' for name, value in environment.items())
        return " && ".join((" ".join(("gcc", *system.build_arguments)), *settings, "repro"))
    return " ".join(filter(None, ("cc", *system.build_arguments, "&&", assignments(environment), "./repro")))


@dataclass(frozen=True)
class Subject:
    plan: Plan
    kinds: Mapping[str, str]  # variable -> "mem", "kernel", "map", "svm", "host", "sizes", "binary", ...
    header: tuple[str, ...] = ()  # lines for the opening comment; untrusted text
    notes: Mapping[int, str] = field(default_factory=dict)  # call id -> a remark such as "crashes here"
    withholding: Withholding = field(default_factory=Withholding)
    system: System = System.LINUX
    loads_driver_first: bool = False  # repro.py does, before it imports numpy


@dataclass(frozen=True)
class ReproSource:
    """The text of repro.c or repro.py, and the files that it reads."""

    text: str
    data_files: Mapping[str, bytes] = field(default_factory=dict)  # name -> content
