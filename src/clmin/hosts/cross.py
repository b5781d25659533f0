"""Builds a job's program on this machine, for a site that has another processor or another system."""

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from clmin.files import write_files
from clmin.hosts.scratch import Scratch
from clmin.replay.job import Job
from clmin.replay.outcome import Outcome, ProcessEnd

# A cross compiler has no OpenCL of its own. This machine's headers do.
HEADERS_HERE = ("-idirafter", "/usr/include")


def cross_compiler(cc: str, libraries: str) -> tuple[str, ...]:
    """What the OpenCL library needs is not here."""
    return (*shlex.split(cc), *HEADERS_HERE, f"-L{libraries}", "-Wl,--allow-shlib-undefined")


def cross_build(
    job: Job, command: Sequence[str], libraries: Mapping[str, bytes], suffix: str = ""
) -> tuple[Outcome, bytes]:
    """Returns how the compiler ended, and what it made. `libraries` are put beside the job's files."""
    with Scratch() as scratch:
        write_files(scratch.path, {**job.files, **{name: data for name, data in libraries.items() if data}})
        done = subprocess.run(command, cwd=scratch.path, capture_output=True, text=True, errors="replace")
        built = b"" if done.returncode else Path(scratch.path, job.product + suffix).read_bytes()
    return Outcome({0: ProcessEnd(0, done.returncode)}, output=done.stderr), built
