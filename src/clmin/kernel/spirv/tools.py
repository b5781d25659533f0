"""Runs SPIRV-Tools and LLVM's translator on a module. Each may be missing, or lack an extension."""

import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from clmin import timeouts
from clmin.kernel.llvm import oldest_tool

VALIDATOR, OPTIMISER, DISASSEMBLER = "spirv-val", "spirv-opt", "spirv-dis"
TRANSLATOR = "llvm-spirv"
_LONGEST_COMPLAINT = 160


class ToolFailed(Exception):
    """Its text says why, and starts with the tool's name."""


def _output(program: str, data: bytes, *arguments: str) -> bytes:
    name = Path(program).name
    try:
        # In a session of its own, Ctrl-C does not make it look as if the module was refused.
        done = subprocess.run(
            [program, *arguments],
            input=data,
            capture_output=True,
            timeout=timeouts.TOOL,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise ToolFailed(f"{name} is not installed") from None
    except (OSError, subprocess.TimeoutExpired):
        raise ToolFailed(f"{name} did not run to its end") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0][:_LONGEST_COMPLAINT]
        raise ToolFailed(f"{name} refuses the module" + f" ({complaint})" * bool(complaint))
    return done.stdout


def has_tools() -> bool:
    return all(map(shutil.which, (VALIDATOR, OPTIMISER, DISASSEMBLER)))


@lru_cache(maxsize=64)
def objection_to(data: bytes) -> str:
    """Returns why the module is not known to be valid, or ""."""
    try:
        _output(VALIDATOR, data, "-")
    except ToolFailed as failure:
        return str(failure)
    return ""


def is_as_valid(candidate: bytes, original: bytes) -> bool:
    return bool(objection_to(original)) or not objection_to(candidate)


@lru_cache(maxsize=16)
def optimised(data: bytes, *passes: str) -> bytes:
    """Returns it unchanged if the optimiser fails. Compilers emit modules that are not quite valid."""
    with suppress(ToolFailed):
        return _output(OPTIMISER, data, "--skip-validation", *passes, "-", "-o", "-")
    return data


def disassembly(data: bytes, *options: str) -> str:
    return _output(DISASSEMBLER, data, "--no-color", *options, "-").decode(errors="replace")


def translator() -> str | None:
    return oldest_tool(TRANSLATOR)


@lru_cache(maxsize=16)
def bitcode(data: bytes) -> bytes:
    """Returns the module as SPIR: LLVM bitcode that calls OpenCL C's built-ins."""
    with tempfile.TemporaryDirectory(prefix="clmin-spirv-") as directory:
        module = Path(directory, "module.spv")  # it cannot read a pipe
        module.write_bytes(data)
        return _output(translator() or TRANSLATOR, b"", "-r", str(module), "-o", "-")
