"""Builds the C parts. The package's own build calls this too, so it needs only the standard library."""

import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from clmin.errors import MachineLacks
from clmin.native.generate import api_header, dispatch_source
from clmin.native.generate_workaround import library_entry_points, rules_header, workaround_tables
from clmin.native.generate_wrappers import recorder_tables, recorder_wrappers

HERE = Path(__file__).parent
PARTS = RECORDER, EXECUTOR, WORKAROUND = "libclmin-recorder.so", "clmin-executor", "libclmin-workaround.so"
RECORDER_LAYERS = ("base", "store", "model", "calls")  # the portable folders, from the lowest
_RECORDER_SOURCES = " ".join(f"recorder/{folder}/*.c" for folder in (*RECORDER_LAYERS, ".", "posix"))
WORKAROUND_SOURCES = "common/dispatch.c workaround/*.c workaround/posix/system.c"
_INTERCEPTING = " ".join(
    f"recorder/{module}.c"
    for module in (
        "base/self",
        "base/tables",
        "calls/targets",
        "posix/hooks_dl",
        "posix/linux",
        "posix/freebsd",
        "posix/modules",
        "posix/process",
        "posix/symbols",
    )
)
_ONLY_WHAT_IS_USED = "-ffunction-sections -fdata-sections -Wl,--gc-sections"
_SHARED = "-fPIC -shared -Wl,-Bsymbolic"
# The recorder's dlsym must end in a tail call, which takes optimisation.
_FLAGS = "-std=gnu11 -O2 -Wall -Wextra -fvisibility=hidden -pthread -D_FILE_OFFSET_BITS=64"
_COMMANDS = {
    RECORDER: f"$CC {_FLAGS} $CFLAGS {_SHARED} {_RECORDER_SOURCES} -o {RECORDER} -ldl -lm",
    EXECUTOR: f"$CC {_FLAGS} $CFLAGS executor/*.c {WORKAROUND_SOURCES} -o {EXECUTOR} -ldl -lm",
    # As a layer it has handed out its functions, and so must outlast the loader that loaded it.
    WORKAROUND: f"$CC {_FLAGS} $CFLAGS {_SHARED} {_ONLY_WHAT_IS_USED} -Wl,-z,nodelete "
    f"workaround/library/*.c workaround/posix/start.c {WORKAROUND_SOURCES} "
    f"{_INTERCEPTING} -o {WORKAROUND} -ldl -lm",
}
BUILD_SCRIPT = " && ".join(_COMMANDS.values())


@dataclass(frozen=True)
class Binaries:
    directory: Path

    @property
    def recorder(self) -> Path:
        return self.directory / RECORDER

    @property
    def executor(self) -> Path:
        return self.directory / EXECUTOR

    @property
    def workaround(self) -> Path:
        return self.directory / WORKAROUND


def _written_sources() -> list[Path]:
    return sorted(HERE.glob("*/**/*.[ch]"))


def source_files() -> dict[str, bytes]:
    """Everything that it takes to build the parts elsewhere, by relative path."""
    recipes = {name: re.sub(r"\$(\w+)", r"$(\1)", command) for name, command in _COMMANDS.items()}
    rules = "".join(
        f"\n{name}: api.h $(wildcard */*.[ch] */*/*.[ch])\n\t{recipes[name]}\n" for name in recipes
    )
    generated = {
        "api.h": api_header(),
        "recorder/base/tables.c": recorder_tables(),
        "recorder/calls/wrappers.c": recorder_wrappers(),
        "common/dispatch.c": dispatch_source(),
        "workaround/rules.h": rules_header(),
        "workaround/tables.c": workaround_tables(),
        "workaround/library/entry_points.c": library_entry_points(),
        "Makefile": f"all: {' '.join(_COMMANDS)}\n{rules}",
    }
    written = {str(path.relative_to(HERE)): path.read_bytes() for path in _written_sources()}
    return written | {name: text.encode() for name, text in generated.items()}


def export(directory: Path) -> None:
    for name, content in source_files().items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def build(directory: Path, cc: str = "cc", flags: Sequence[str] = ()) -> Binaries:
    """Compiles the parts into the directory."""
    if not cc.strip() or not shutil.which(shlex.split(cc)[0]):
        raise MachineLacks(
            f"there is no C compiler {cc!r}; on Debian or Ubuntu: apt-get install build-essential"
        )
    directory.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"CC": cc, "CFLAGS": " ".join(flags)}
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".clmin-build-") as scratch:
        export(Path(scratch))
        compilers = [
            subprocess.Popen(
                command, shell=True, cwd=scratch, env=environment, stderr=subprocess.PIPE, text=True
            )
            for command in _COMMANDS.values()
        ]
        messages = "".join(compiler.communicate()[1] for compiler in compilers)
        if any(compiler.returncode for compiler in compilers):
            raise MachineLacks(f"{cc} could not build clmin's C parts:\n{messages[:4000]}")
        for name in _COMMANDS:
            Path(scratch, name).replace(directory / name)
    return Binaries(directory)


def fingerprint(cc: str = "") -> str:
    inputs = [*_written_sources(), *sorted(HERE.glob("*.py")), *sorted((HERE.parent / "api").glob("*.py"))]
    content = b"".join(path.read_bytes() for path in inputs) + f"{cc} {os.uname().machine}".encode()
    return hashlib.sha256(content).hexdigest()[:16]


def cached(toolchain: str, make: Callable[[Path], object]) -> Binaries:
    """Those that the package was built with, or an earlier build; `make` fills a directory with new ones."""
    name = fingerprint(toolchain)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "clmin", name)
    for directory in (HERE / "bin" / name, cache):
        if all((directory / part).exists() for part in _COMMANDS):
            return Binaries(directory)
    try:
        make(cache)
    except OSError as error:
        raise MachineLacks(f"cannot build clmin's C parts in {cache}: {error.strerror or error}") from None
    return Binaries(cache)


@functools.cache
def binaries(cc: str = "") -> Binaries:
    return cached(cc, lambda directory: build(directory, cc or os.environ.get("CC", "cc")))
