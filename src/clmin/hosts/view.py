"""What a worker may see of its machine: the system, the drivers, the tools and its scratch directory.

This is the one description. Each kind of sandbox only enforces it.
"""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath as Path

from clmin.api import drivers
from clmin.hosts.files_there import FilesThere

INSTALLED_DRIVERS = "/etc/OpenCL/vendors"
# What an installation keeps below its prefix. The rest, such as /usr/src/app, is not the software's.
_PARTS = "bin sbin lib lib32 lib64 libexec include share share/pocl share/clc *-linux-* etc/OpenCL pyvenv.cfg"
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
_SYSTEM = """/sys /nix/store /gnu/store /run/opengl-driver* /run/current-system /run/udev
    /etc/ld.so.* /etc/ld-musl-* /etc/alternatives /etc/os-release /etc/passwd /etc/group /etc/nsswitch.conf
    /etc/localtime /etc/locale.alias /etc/clang* /etc/python3*
    /system /system_ext /vendor /odm /product /apex /linkerconfig /dev/__properties__"""
_BUILD_TREE = "CMakeCache.txt meson-info"
_LIBRARY_DIRECTORIES = "lib lib32 lib64"
_DEEPEST_LIBRARY = 3  # as in lib/x86_64-linux-gnu/vendor/driver.so
_TOOLS = ("sh", "as", "ld", "llvm-spirv", "oclgrind")  # that a job or a driver finds by PATH
_DRIVER_CHOICE = "OCL_ICD_VENDORS OPENCL_VENDOR_PATH OCL_ICD_FILENAMES OPENCL_LAYERS CLMIN_LIBRARY"
# Regular expressions. The paths in the first are only searched; a path in any other variable can be read.
_SEARCH_VARIABLES = (
    "PATH HOME LD_LIBRARY_PATH PYTHONPATH PYTHONUSERBASE ANDROID_.* NIX_(CC|BINTOOLS|CFLAGS|LD).*"
)
_VARIABLES = """LANG LANGUAGE LC_.* LOCPATH LD_PRELOAD GLIBC_TUNABLES .B?SAN_OPTIONS QEMU_.*
    CLMIN_LIBRARY CPATH C_INCLUDE_PATH LIBRARY_PATH COMPILER_PATH GCC_EXEC_PREFIX CONDA_BUILD_SYSROOT
    PYTHONHOME PYTHONNOUSERSITE PYTHONWARNINGS PYOPENCL_.* OPENBLAS_.* OCLGRIND_.*"""


@dataclass(frozen=True)
class Needs:
    """What was asked for on the command line, as the machine names it."""

    scratch: str
    commands: Sequence[Sequence[str]]  # that jobs start with: the compiler, Python, an emulator
    drivers: Sequence[str]  # .icd files or libraries, besides those that the environment selects
    exposed: Sequence[str]  # paths, and names of variables


@dataclass(frozen=True)
class View:
    """Every sandbox adds /proc, and the devices that any program has, such as /dev/null."""

    scratch: str  # the one place that it may write to
    readable: Sequence[str]
    devices: Sequence[str]
    environment: Mapping[str, str]


def _matches(name: str, patterns: str) -> bool:
    return bool(re.fullmatch("|".join(patterns.split()), name))


def _below(directory: object, patterns: str) -> list[str]:
    return [f"{shlex.quote(str(directory).rstrip('/'))}/{pattern}" for pattern in patterns.split()]


def _paths_in(words: Iterable[str]) -> list[str]:
    """Whole, as in `/a b:/c`, or within options, as in `-I/a --sysroot=/b`."""
    ways = (r"(?:^|:)(/[^:]+)", r"(?:^|[\s=,;:]|-[A-Z])(/[^\s,;:]+)")
    return [path for word in words for way in ways for path in re.findall(way, word)]


def _outside(paths: Iterable[str], directories: Iterable[str]) -> list[Path]:
    starts = tuple(f"{directory}/" for directory in directories)
    return [Path(path) for path in dict.fromkeys(paths) if not f"{path}/".startswith(starts)]


def _libraries_in(directory: Path) -> list[str]:
    """A directory such as an application's build holds more than libraries."""
    return _below(directory, "." if _matches(directory.name, _LIBRARY_DIRECTORIES) else "*.so *.so.*")


def _installation(file: Path) -> list[str]:
    for above in file.parents[:_DEEPEST_LIBRARY]:
        if _matches(above.name, f"bin {_LIBRARY_DIRECTORIES}") and above.parent != Path("/var"):
            return _below(above.parent, _PARTS)
    return _libraries_in(file.parent)


def _software(there: FilesThere, files: Sequence[Path]) -> list[str]:
    """Returns patterns for what comes with these files, in a prefix, in a build tree or by themselves."""
    trees = {above for file in files if ".so" in file.suffixes for above in file.parents[:-1]}
    marks = there.matching(mark for tree in trees for mark in _below(tree, _BUILD_TREE))
    # A driver that was not installed reads its headers from its source; a virtual environment has a base.
    notes = [*marks, *(f"{file.parent.parent}/pyvenv.cfg" for file in files)]
    lines = there.lines(map(shlex.quote, notes), "^CMAKE_HOME_DIRECTORY:|^home = ")
    bases = [line.partition("=")[2].strip().removesuffix("/bin") for line in lines]
    return [
        *(shlex.quote(str(Path(mark).parent)) for mark in marks),
        *(part for base in bases for part in _below(base, _PARTS)),
        *(part for file in files for part in _installation(file)),
    ]


def _library_search(there: FilesThere, environment: Mapping[str, str]) -> list[str]:
    configured = there.lines(_below("/etc", "ld.so.conf ld.so.conf.d/*.conf"))
    places = (*environment.get("LD_LIBRARY_PATH", "").split(":"), *configured, "/usr/lib", "/usr/lib64")
    return [place for place in places if place.startswith("/")]


def _driver_files(
    there: FilesThere, environment: Mapping[str, str], search: Sequence[str], others: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Returns the .icd files that a loader may read, and the libraries that may then be loaded."""
    chosen = [word for name in _DRIVER_CHOICE.split() for word in environment.get(name, "").split(":")]
    chosen = list(filter(None, (*chosen, *others, *re.split("[: ]", environment.get("LD_PRELOAD", "")))))
    # A loader in a prefix of its own reads the files there.
    places = [INSTALLED_DRIVERS, *(f"{Path(directory).parent}{INSTALLED_DRIVERS}" for directory in search)]
    patterns = [pattern for place in (*places, *chosen) for pattern in _below(place, "*.icd")]
    patterns += (shlex.quote(word) for word in chosen if ".so" not in Path(word).suffixes)
    lists = there.matching(patterns, "-f")
    names = {*(line.strip() for line in there.lines(map(shlex.quote, lists))), *chosen} - {*lists, ""}
    candidates = (shlex.quote(str(Path(directory, name))) for name in sorted(names) for directory in search)
    return lists, there.matching(candidates, "-f")


def _modules(there: FilesThere, environment: Mapping[str, str]) -> list[str]:
    """Returns patterns for the other places in which repro.py may find its two packages."""
    entries = _paths_in([environment.get("PYTHONPATH", "")])
    packages = there.matching(package for entry in entries for package in _below(entry, "numpy pyopencl"))
    user_base = environment.get("PYTHONUSERBASE") or f"{environment.get('HOME', '')}/.local"
    return [*_below(user_base, "lib/python3*"), *(shlex.quote(str(Path(path).parent)) for path in packages)]


def _variables(
    there: FilesThere, environment: Mapping[str, str], libraries: Sequence[str], exposed: Sequence[str]
) -> dict[str, str]:
    """A driver whose variables are not in the table gets the switches that it names."""
    unknown = [library for library in libraries if not Path(library).name.startswith(drivers.KNOWN_LIBRARIES)]
    switches = there.mentioned(unknown, (n for n, value in environment.items() if drivers.is_switch(value)))
    return {
        name: value
        for name, value in environment.items()
        if name in (*exposed, *switches)
        or name.startswith(drivers.READ_PREFIXES)
        or _matches(name, f"{_VARIABLES} {_SEARCH_VARIABLES}")
    }


def view_of(there: FilesThere, environment: Mapping[str, str], needs: Needs) -> View:
    prefixes = (part for prefix in _SYSTEM_PREFIXES for part in _below(prefix, _PARTS))
    system = there.matching([*prefixes, *_SYSTEM.split(), *drivers.DRIVER_DIRECTORIES])
    search = _library_search(there, environment)
    lists, libraries = _driver_files(there, environment, search, needs.drivers)
    environment = _variables(there, environment, libraries, needs.exposed)
    words = [word for command in needs.commands for word in command]
    files = [*libraries, *there.programs([*words, *_TOOLS], environment.get("PATH", ""))]
    files += there.real_paths(files)
    own = _outside(files, system)
    search += (str(Path(library).parent) for library in there.linked_to(map(str, own)))
    words += (value for name, value in environment.items() if not _matches(name, _SEARCH_VARIABLES))
    patterns = [
        *_software(there, own),
        *(part for directory in _outside(search, system) for part in _libraries_in(directory)),
        *_modules(there, environment),
        *map(shlex.quote, (*lists, *files, *_paths_in(words))),
    ]
    # Software may be installed, or built, straight in a home directory or in /tmp.
    home = environment.get("HOME", "/")
    inner = [Path(home, ".local/share"), Path(needs.scratch), *map(Path, there.real_paths([home]))]
    found = map(
        Path, there.other_than(patterns, {above for path in inner for above in (path, *path.parents)})
    )
    wanted = there.matching(shlex.quote(word) for word in needs.exposed if word.startswith("/"))
    devices = there.matching(f"/dev/{pattern}" for pattern in drivers.DEVICE_NODES)
    return View(needs.scratch, sorted({*system, *map(str, found), *wanted}), devices, environment)
