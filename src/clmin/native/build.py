"""Builds the C parts. The package's own build calls this too, so it needs only the standard library."""

import functools
import hashlib
import os
import platform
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
from clmin.native.systems import LINUX, THIS_SYSTEM, WINDOWS, Part, SystemBuild

HERE = Path(__file__).parent
# The recorder's dlsym must end in a tail call, which takes optimisation.
_FLAGS = "-std=gnu11 -O2 -Wall -Wextra"


@dataclass(frozen=True)
class Binaries:
    directory: Path
    system: SystemBuild = THIS_SYSTEM

    @property
    def recorder(self) -> Path:
        return self.directory / self.system.recorder.file

    @property
    def executor(self) -> Path:
        return self.directory / self.system.executor.file

    @property
    def workaround(self) -> Path:
        return self.directory / self.system.workaround.file


def _shell_command(part: Part) -> str:
    return f"$CC {_FLAGS} $CFLAGS {part.sources} -o {part.file} {part.flags}"


BUILD_SCRIPT = " && ".join(map(_shell_command, LINUX.parts))


def _written_sources() -> list[Path]:
    return sorted(HERE.glob("*/**/*.[ch]"), key=Path.as_posix)


def source_files() -> dict[str, bytes]:
    """Everything that it takes to build the parts elsewhere, by relative path."""
    recipes = {part.file: re.sub(r"\$(\w+)", r"$(\1)", _shell_command(part)) for part in LINUX.parts}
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
        "Makefile": f"all: {' '.join(recipes)}\n{rules}",
    }
    written = {path.relative_to(HERE).as_posix(): path.read_bytes() for path in _written_sources()}
    return written | {name: text.encode() for name, text in generated.items()}


def export(directory: Path) -> None:
    for name, content in source_files().items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def sources_of(part: Part, directory: Path) -> list[str]:
    """Returns them relative to a directory to which they have been exported."""
    paths = (path for pattern in part.sources.split() for path in sorted(directory.glob(pattern)))
    return [path.relative_to(directory).as_posix() for path in paths]


def build(
    directory: Path, cc: str = "", flags: Sequence[str] = (), system: SystemBuild = THIS_SYSTEM
) -> Binaries:
    """Compiles the parts into the directory."""
    compiler = shlex.split(cc or system.compiler, posix=os.name == "posix")
    if not compiler or not shutil.which(compiler[0]):
        advice = f"on Debian or Ubuntu: apt-get install {system.package}"
        advice = advice if os.name == "posix" else "install clmin from its win_amd64 wheel, which needs none"
        raise MachineLacks(f"there is no C compiler {cc or system.compiler!r}; {advice}")
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".clmin-build-") as name:
        export(scratch := Path(name))
        start = (*compiler, *_FLAGS.split(), *flags)
        commands = ([*start, *sources_of(p, scratch), "-o", p.file, *p.flags.split()] for p in system.parts)
        running = [subprocess.Popen(each, cwd=scratch, stderr=subprocess.PIPE) for each in commands]
        messages = b"".join(each.communicate()[1] for each in running).decode(errors="replace")
        if any(each.returncode for each in running):
            raise MachineLacks(f"{compiler[0]} could not build clmin's C parts:\n{messages[:4000]}")
        for part in system.parts:
            (scratch / part.file).replace(directory / part.file)
    return Binaries(directory, system)


def fingerprint(toolchain: str = "", system: SystemBuild = THIS_SYSTEM) -> str:
    tables = sorted((*HERE.glob("*.py"), *(HERE.parent / "api").glob("*.py")), key=Path.as_posix)
    # A wheel's parts for Windows are the same whichever machine built or holds them.
    machine = system.name if system is WINDOWS else platform.machine()
    content = b"".join(path.read_bytes() for path in (*_written_sources(), *tables))
    return hashlib.sha256(content + f"{toolchain} {machine}".encode()).hexdigest()[:16]


def cache_directory(toolchain: str, system: SystemBuild) -> Path:
    return Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "clmin", fingerprint(toolchain, system)
    )


def cached(toolchain: str, make: Callable[[Path], object], system: SystemBuild) -> Binaries:
    """Those that the package was built with, or an earlier build; `make` fills a directory with new ones."""
    cache = cache_directory(toolchain, system)
    for directory in (HERE / "bin" / cache.name, cache):
        if all((directory / part.file).exists() for part in system.parts):
            return Binaries(directory, system)
    try:
        make(cache)
    except OSError as error:
        raise MachineLacks(f"cannot build clmin's C parts in {cache}: {error.strerror or error}") from None
    return Binaries(cache, system)


@functools.cache
def binaries(cc: str = "", system: SystemBuild = THIS_SYSTEM) -> Binaries:
    usual = os.environ.get("CC", "") if system is THIS_SYSTEM else ""
    return cached(cc, lambda directory: build(directory, cc or usual, system=system), system)
