"""Builds, records and shrinks a case the way a user would."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clmin.api.drivers import CPU_DEVICES_ON
from clmin.hosts.local import icd_environment
from clmin.trace.model import Trace, source_text
from tests.programs.workload import bury

PROGRAMS = Path(__file__).parent.parent / "tests" / "programs"
POCL = "/etc/OpenCL/vendors/pocl.icd"
LIBRARIES = ("-lOpenCL", "-lpthread", "-lm")
# Deterministic crashes by a signal, which a shell script can recognise for the peers.
USUAL_CASES = (
    "subbuffer_copy_rect",
    "build_option_dangling",
    "binary_rebuild",
    "callback_releases_event",
    "goto_barrier_compile",
)


@dataclass(frozen=True)
class Shrunk:
    seconds: float  # of the whole command
    result: dict[str, Any]
    trace: Path


def environment(directory: Path, icd: str | None = None) -> dict[str, str]:
    """PoCL, unless told otherwise, with kernel caches that no other directory's runs have warmed."""
    directory.mkdir(parents=True, exist_ok=True)
    inherited = {name: value for name, value in os.environ.items() if name != "OCL_ICD_FILENAMES"}
    return inherited | {
        "OCL_ICD_VENDORS": icd or os.environ.get("OCL_ICD_VENDORS", POCL),
        "POCL_CACHE_DIR": str(directory / "cache"),
        "MESA_SHADER_CACHE_DIR": str(directory / "cache"),
    }


def on_driver(icd: Path, directory: Path) -> dict[str, str]:
    # A driver from conda has its linker in its own prefix.
    path = os.pathsep.join([os.environ["PATH"], *(f"{above}/bin" for above in icd.resolve().parents[3:4])])
    vendors = icd_environment(icd, directory / "vendors")["OCL_ICD_VENDORS"]
    return environment(directory, vendors) | CPU_DEVICES_ON | {"PATH": path, "CL_DEVICE_TYPE": "cpu"}


def compile_c(source: Path) -> Path:
    program = source.with_suffix("")
    subprocess.run(["cc", "-w", source, "-o", program, *LIBRARIES], check=True, capture_output=True)
    return program


def buried(case: str, calls: int, directory: Path, repeat: int = 1) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    source = directory / "app.c"
    source.write_text(bury(PROGRAMS / f"{case}.c", calls, repeat))
    return source


def _clmin(arguments: Sequence[str | Path], directory: Path, env: Mapping[str, str]) -> str:
    command = [sys.executable, "-m", "clmin", *arguments]
    done = subprocess.run(
        command, cwd=directory, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode:
        raise RuntimeError(f"clmin {arguments[0]} exited with {done.returncode}: {done.stderr[-500:]}")
    return done.stdout


def record(command: Sequence[str | Path], directory: Path, env: Mapping[str, str]) -> Path:
    trace = directory / "trace.jsonl"
    _clmin(["record", "-o", trace, "--", *command], directory, env)
    return trace


def shrink(trace: Path, output: Path, env: Mapping[str, str], jobs: int, *options: str) -> Shrunk:
    started = time.monotonic()
    arguments = ["shrink", str(trace), "-o", str(output), f"-j{jobs}", "--json"]
    printed = _clmin([*arguments, *options], trace.parent, env)
    return Shrunk(time.monotonic() - started, json.loads(printed), output / "trace.jsonl")


def kernel_source(trace: Trace) -> str:
    return "".join(source_text(call) for call in trace.calls if call.name == "clCreateProgramWithSource")
