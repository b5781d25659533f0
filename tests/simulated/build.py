"""Build the simulated faulty driver and its clients.

driver/faults.c describes the faults, and each client's first comment says how it fails.
"""

import functools
import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
CLIENTS = HERE / "clients"
_FAULTS_SOURCE = HERE / "driver" / "faults.c"
JNA = Path("/usr/share/java/jna.jar")
PLATFORM_NAME = "clmin simulated driver"

CLIENT_FOR_FAULT = {
    "flaky_unmap": "frame_service",
    "flaky_unmap_thread": "frame_service",
    "unbuilt_binary": "binary_cache",
    "host_overrun": "batch_results",
    "unload_handler": "list_devices",
    "startup": "list_devices",
    "leak": "scratch_buffers",
    "poison": "clear_and_copy",
    "locale": "localized_build",
    "spin": "compact_log",
    "wrong_type": "self_test",
    "lenient": "self_test",
}
# Those of the second row have their clients beside the tests that use them.
FAULTS = (
    *("none", *CLIENT_FOR_FAULT),
    *("bit_count", "growth", "cache", "gpu"),
)

# A cross compiler finds the OpenCL headers among the host's, after all of its own.
_C_FLAGS = ("-Wall", "-Wextra", "-Werror", "-pthread", "-idirafter", "/usr/include")
_LIBRARY_FLAGS = ("-shared", "-fPIC")
# Bound to itself, or its dispatch table would point at the loader's functions of the same names.
# Never unloaded, because its thread is never stopped.
_DRIVER_FLAGS = ("-fvisibility=hidden", "-Wl,-Bsymbolic,-z,nodelete,-z,defs")


@dataclass(frozen=True)
class Driver:
    library: Path
    """To dlopen, or to link with."""
    icd: Path
    """The value for OCL_ICD_VENDORS."""


def build_driver(fault: str, directory: Path, cc: str = "cc", *, as_loader: bool | None = None) -> Driver:
    """Build the driver with one fault, in a folder of `directory` named after that fault.

    With `as_loader` the library is libOpenCL.so.1, with a libOpenCL.so for `-lOpenCL`, as on a board that
    has no loader. It is the default when `cc` compiles for another machine. Such a library cannot also be
    used through a loader, whose name it has.
    """
    if fault not in FAULTS:
        raise ValueError(f"unknown fault {fault!r}; choose from {', '.join(FAULTS)}")
    if as_loader is None:
        as_loader = _machine(cc) != _machine("cc")
    folder = directory.resolve() / fault
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / ("libOpenCL.so.1" if as_loader else f"libsimulated_{fault}.so")

    (sound := folder / "sound.o").write_bytes(_sound_part(cc))
    flags = (*_LIBRARY_FLAGS, *_DRIVER_FLAGS, f"-DFAULT={fault}", f"-Wl,-soname,{library.name}")
    _compile(cc, library, *flags, sound, _FAULTS_SOURCE, "-ldl")
    if fault == "unload_handler":
        _compile(cc, folder / "libsimulated_probe.so", *_LIBRARY_FLAGS, HERE / "probe.c")
    if as_loader:
        link = folder / "libOpenCL.so"
        link.unlink(missing_ok=True)
        link.symlink_to(library.name)

    icd = folder / "simulated.icd"
    icd.write_text(f"{library}\n")
    return Driver(library, icd)


def build_miscompiler(pattern: str, replacement: str, pocl: Path, directory: Path) -> Driver:
    """Build the driver that is the PoCL of that .icd file, but for one rule; see miscompiler.c."""
    directory.mkdir(parents=True, exist_ok=True)
    library, icd = directory.resolve() / "libmiscompiler.so", directory.resolve() / "miscompiler.icd"
    strings = {"PATTERN": pattern, "REPLACEMENT": replacement, "LIBRARY": pocl.read_text().strip()}
    defines = (f"-D{name}={json.dumps(text)}" for name, text in strings.items())
    _compile("cc", library, *_LIBRARY_FLAGS, *defines, HERE / "miscompiler.c", "-ldl")
    icd.write_text(f"{library}\n")
    return Driver(library, icd)


def build_client(name: str, directory: Path, cc: str = "cc", library: Path | None = None) -> Path:
    """Build clients/NAME.c, linked with the system's loader or else directly with a driver's `library`."""
    directory.mkdir(parents=True, exist_ok=True)
    program = directory.resolve() / name
    opencl = (library, f"-Wl,-rpath,{library.resolve().parent}") if library else ("-lOpenCL",)
    _compile(cc, program, CLIENTS / f"{name}.c", *opencl)
    return program


def has_java() -> bool:
    return JNA.exists() and shutil.which("javac") is not None


def build_java_client(name: str, directory: Path, *jvm_options: str) -> list[str]:
    """Build clients/NAME.java and return the command that runs it. Crash logs go to `directory`."""
    directory = directory.resolve()
    directory.mkdir(parents=True, exist_ok=True)
    source = CLIENTS / f"{name}.java"
    subprocess.run(["javac", "-cp", JNA, "-sourcepath", CLIENTS, "-d", directory, source], check=True)
    crash_log = f"-XX:ErrorFile={directory}/hs_err_%p.log"
    return ["java", crash_log, *jvm_options, "-cp", f"{JNA}:{directory}", name]


@functools.cache
def _sound_part(cc: str) -> bytes:
    """Returns an object file of all that is the same for every fault, which is most of the work."""
    sources = sorted(set((HERE / "driver").glob("*.c")) - {_FAULTS_SOURCE})
    with tempfile.TemporaryDirectory() as directory:
        _compile(cc, output := Path(directory, "sound.o"), "-r", "-fPIC", "-fvisibility=hidden", *sources)
        return output.read_bytes()


def _compile(cc: str, output: Path, *arguments: str | Path) -> None:
    subprocess.run([cc, *_C_FLAGS, "-o", output, *arguments], check=True)


def _machine(cc: str) -> str:
    triple = subprocess.run([cc, "-dumpmachine"], check=True, capture_output=True, text=True).stdout
    return triple.partition("-")[0]
