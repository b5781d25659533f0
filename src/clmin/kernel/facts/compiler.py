"""Runs clang: from OpenCL C to IR that keeps every operation of the source, and from IR to bitcode."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from clmin import timeouts
from clmin.kernel.llvm import oldest_tool
from clmin.kernel.parse.options import macro_definition, option_value, split_options

INSTALL_CLANG = "apt-get install clang-14, or the version of Oclgrind's LLVM"
NOT_INSTALLED = f"clang is not installed ({INSTALL_CLANG})"

RELAXING_OPTIONS = re.compile(
    r"-cl-(fast-relaxed-math|unsafe-math-optimizations|finite-math-only|no-signed-zeros|mad-enable)"
)
_CHANGING_OPTIONS = re.compile(r"-cl-std=CL[123]\.[012]|-cl-single-precision-constant")
_HARMLESS_OPTIONS = re.compile(
    r"-[DIU].*|-create-library|-enable-link-options|-w|-Werror|-g|-cl-(opt-disable|kernel-arg-info|denorms-are-zero|strict-aliasing"
    r"|fp32-correctly-rounded-divide-sqrt|uniform-work-group-size)",
    re.DOTALL,
)
PADDED = "padded"  # the one warning that is no fault
# The compiler folds these faults away, or does not follow them into the IR.
WARNINGS = (
    *("uninitialized", "return-type", "unsequenced", "integer-overflow", "division-by-zero", "format"),
    *("unknown-attributes", "implicit-function-declaration", "int-conversion", "array-bounds"),
)
_DIAGNOSTIC = re.compile(
    r"^(.+?):(\d+):\d+: (?:fatal )?(error|warning): (.*?)(?: \[-W([\w-]+)\])?$", re.MULTILINE
)
_INSIDE = "/clmin"  # where the compiler sees the program's files


@dataclass(frozen=True)
class Dialect:
    """The OpenCL C of one device. By default, what every device has."""

    extensions: tuple[str, ...] = ()  # and optional features
    pointer_bits: int = 64
    prelude: str = ""  # sets the macros that the driver predefines
    arguments: tuple[str, ...] = ()  # more for clang, after the program's own


@dataclass(frozen=True)
class Unit:
    """One source as it is built."""

    text: str
    options: str = ""
    files: tuple[tuple[str, bytes], ...] = ()  # that it may include, by relative path
    name: str = "input.cl"

    @property
    def whole_text(self) -> str:
        return "\n".join((self.text, *(content.decode(errors="replace") for _, content in self.files)))


@dataclass(frozen=True)
class Diagnostic:
    file: str
    line: int
    message: str
    warning: str  # its group; empty for an error


class NotCompiled(Exception):
    """Its text says why. `error` is the compiler's first, if it found the source at fault."""

    def __init__(self, why: str, error: Diagnostic | None = None) -> None:
        super().__init__(why)
        self.error = error


def compiler() -> str | None:
    return oldest_tool("clang")


def _clang(*arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    if not (program := compiler()):
        raise NotCompiled(NOT_INSTALLED)
    command = [program, "-fno-crash-diagnostics", "-fno-caret-diagnostics", *arguments]
    try:
        # In a session of its own, Ctrl-C does not make it look as if the source was refused.
        return subprocess.run(
            command, input=given, capture_output=True, timeout=timeouts.WORK, start_new_session=True, env={}
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        raise NotCompiled("clang did not run to its end") from None


def _output(*arguments: str, given: bytes = b"") -> bytes:
    done = _clang(*arguments, "-o", "-", given=given)
    if done.returncode:
        raise NotCompiled(
            f"clang refuses what clmin made of it ({done.stderr.decode(errors='replace')[:200]})"
        )
    return done.stdout


@cache
def _own_headers() -> str:
    return f"{_clang('-print-resource-dir').stdout.decode().strip()}/include"


def _target(pointer_bits: int) -> tuple[str, str]:
    return "-target", "spir64" if pointer_bits == 64 else "spir"


def unknown_options(options: str) -> list[str]:
    known = (RELAXING_OPTIONS, _CHANGING_OPTIONS, _HARMLESS_OPTIONS)
    return [option for option in split_options(options) if not any(each.fullmatch(option) for each in known)]


def _arguments(options: str) -> list[str]:
    """A trace is data, so only options that are known to name no program reach the compiler."""
    found = []
    for option in split_options(options):
        if definition := macro_definition(option):
            found.append("-D{}={}".format(*definition))
        elif value := option_value(option, "-I") or option_value(option, "-U"):
            found.append(option[:2] + value)
        elif RELAXING_OPTIONS.fullmatch(option) or _CHANGING_OPTIONS.fullmatch(option):
            found.append(option)
    return found


def _on_source(unit: Unit, dialect: Dialect, *action: str) -> tuple[str, tuple[Diagnostic, ...]]:
    """The compiler sees the unit's files and its own headers, and nothing else of this machine."""
    texts = {unit.name: unit.text, "prelude.h": dialect.prelude}
    files = dict(unit.files) | {name: text.encode(errors="surrogateescape") for name, text in texts.items()}
    with tempfile.TemporaryDirectory(prefix="clmin-clang-") as directory:
        roots = [{"type": "directory-remap", "name": _own_headers(), "external-contents": _own_headers()}]
        for number, (name, content) in enumerate(files.items()):
            (path := Path(directory, str(number))).write_bytes(content)
            roots.append({"type": "file", "name": f"{_INSIDE}/{name}", "external-contents": str(path)})
        overlay = {"version": 0, "fallthrough": False, "use-external-names": False, "roots": roots}
        (path := Path(directory, "files.json")).write_text(json.dumps(overlay))
        done = _clang(
            *("-x", "cl", *_target(dialect.pointer_bits), "-cl-std=CL1.2", "-ivfsoverlay", str(path)),
            *("-Xclang", "-working-directory", "-Xclang", _INSIDE, "-I", ".", "-Xclang", "-include"),
            *("-Xclang", f"{_INSIDE}/prelude.h", "-Xclang", ",+".join(("-cl-ext=-all", *dialect.extensions))),
            *("-Wno-everything", *(f"-W{group}" for group in (*WARNINGS, PADDED))),
            "-Wno-sometimes-uninitialized",  # the run shows whether that path is taken
            *(*_arguments(unit.options), *dialect.arguments, *action),
            *("-Xclang", "-disable-pragma-debug-crash"),
            *("-Xclang", "-main-file-name", "-Xclang", unit.name, "-"),
            given=f'#include "{unit.name}"\n'.encode(),
        )
    said = _DIAGNOSTIC.findall(done.stderr.decode(errors="replace"))
    found = [
        Diagnostic(Path(f).name, int(n), text, group * (kind != "error")) for f, n, kind, text, group in said
    ]
    if error := next((each for each in found if not each.warning), None):
        raise NotCompiled(f"clang refuses it ({error.message})", error)
    if done.returncode:
        raise NotCompiled("clang fails on it")
    return done.stdout.decode(errors="replace"), tuple(found)


@lru_cache(maxsize=32)
def to_ir(unit: Unit, dialect: Dialect) -> tuple[str, tuple[Diagnostic, ...]]:
    """Returns the IR and the warnings. Optimisation would delete what is undefined."""
    action = (
        "-O0",
        "-S",
        "-emit-llvm",
        "-o",
        "-",
        "-gline-tables-only",
        "-cl-kernel-arg-info",
        "-fno-builtin",
    )
    return _on_source(unit, dialect, *action, "-fgnu89-inline", "-Xclang", "-fpreserve-vec3-type")


def syntax_tree(unit: Unit, dialect: Dialect) -> str:
    return _on_source(unit, dialect, "-fsyntax-only", "-Xclang", "-ast-dump")[0]


@lru_cache(maxsize=16)
def disassembled(bitcode: bytes, pointer_bits: int) -> str:
    return _output("-x", "ir", *_target(pointer_bits), "-S", "-emit-llvm", "-", given=bitcode).decode()


@lru_cache(maxsize=32)
def library_ir(source: str, pointer_bits: int) -> str:
    """Compiles clmin's own OpenCL C."""
    options = (
        "-cl-std=CL2.0",
        "-O1",
        "-fwrapv",
        "-fno-builtin",
        "-fno-strict-aliasing",
        "-w",
        "-S",
        "-emit-llvm",
    )
    return _output("-x", "cl", *_target(pointer_bits), *options, "-", given=source.encode()).decode()


@lru_cache(maxsize=32)
def assembled(ir: str, pointer_bits: int) -> bytes:
    options = ("-Xclang", "-disable-llvm-passes", "-c", "-emit-llvm")
    return _output("-x", "ir", *_target(pointer_bits), *options, "-", given=ir.encode())
