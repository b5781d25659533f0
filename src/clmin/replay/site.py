"""A machine on which workers run, and this machine as one."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from clmin.errors import BadInput, MachineLacks
from clmin.native.build import binaries
from clmin.replay.job import COMPILER, EXECUTOR, PYTHON, Job
from clmin.replay.outcome import Outcome
from clmin.replay.sandbox import Sandbox, find_sandbox
from clmin.replay.scratch import Scratch

# Where drivers look for their kernel caches.
_CACHE_VARIABLES = (
    "POCL_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
    "NEO_CACHE_DIR",
    "XDG_CACHE_HOME",
)
MEMORY_SHARE = 0.75


@dataclass(frozen=True)
class SiteOptions:
    icd: Path | None = None
    library: Path | None = None
    sandbox: bool = True
    cc: str = ""
    memory_bytes: int = 0  # for one run; 0 shares most of the machine's memory among the workers
    targets: tuple[str, ...] = ()
    runner: tuple[str, ...] = ()  # an emulator, which runs what `cc` builds
    reboot_is_failure: bool = False
    reconnect_seconds: float = 600

    def __post_init__(self) -> None:
        if self.runner and self.targets:
            raise BadInput("give only one of --runner and --target")
        if self.runner and not self.cc:
            raise BadInput("--runner needs --cc, a compiler for the processor that it emulates")
        if self.reboot_is_failure and not self.targets:
            raise BadInput("--reboot-is-failure needs --target")


class SiteGone(MachineLacks):
    """A machine did not come back."""


def emulator(options: SiteOptions) -> tuple[str, ...]:
    """The runner's command, in a form that works from any directory."""
    if not options.runner:
        return ()
    if not (program := shutil.which(options.runner[0])):
        raise MachineLacks(f"--runner: {options.runner[0]} was not found")
    words = (os.path.abspath(word) if os.path.exists(word) else word for word in options.runner[1:])
    return (os.path.abspath(program), *words)


def cross_compiler(cc: str, libraries: str) -> tuple[str, ...]:
    """It has no OpenCL of its own. This machine's headers do, but what the library needs is not here."""
    return (*shlex.split(cc), "-idirafter", "/usr/include", f"-L{libraries}", "-Wl,--allow-shlib-undefined")


def icd_environment(icd: Path, directory: Path) -> dict[str, str | None]:
    """Makes loaders see that driver alone. A directory is the one form that all of them accept."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with icd.open("rb") as file:
            text = file.read(4096)
        (directory / "driver.icd").write_bytes(
            bytes(icd.resolve()) + b"\n" if text.startswith(b"\x7fELF") else text
        )
    except OSError as error:
        raise BadInput(f"{icd}: {error.strerror}") from None
    return {"OCL_ICD_VENDORS": f"{directory}/", "OCL_ICD_FILENAMES": None, "CLMIN_LIBRARY": None}


class Site(ABC):
    """Workers on one site share its scratch directory, so each file is sent to it once."""

    def __init__(self, name: str, scratch: str, programs: Mapping[str, tuple[str, ...]]) -> None:
        self.name = name
        self.scratch = scratch
        self.programs = dict(programs)  # what EXECUTOR, COMPILER and PYTHON stand for
        self.memory_bytes = 0
        self.limits_processes = False
        self.can_fork = True  # whether the worker itself can load the driver and run plans
        self.can_trace = True
        self.runner: tuple[str, ...] = ()  # goes before a program that was compiled for the site
        self.emulated_executor: tuple[str, ...] = ()
        self.reboot_is_failure = False
        self.boots = 0  # how often it has been found rebooted
        self.lock = threading.Lock()
        self.sent: set[str] = set()
        self.setups: dict[str, Outcome] = {}

    @abstractmethod
    def start_worker(self, directory: str, warm: bool) -> "subprocess.Popen[bytes]":
        """Starts `clmin-executor serve` with unbuffered pipes for its three standard streams."""

    @abstractmethod
    def close(self) -> None:
        """Removes everything that was put on the machine."""

    def command(self, words: tuple[str, ...]) -> list[str]:
        # Under a wrapper such as Oclgrind, which is native, the executor is native too.
        if self.runner and words[:1] == (EXECUTOR,):
            return [*self.emulated_executor, *words[1:]]
        runner = self.runner if words and words[0].startswith("./") else ()
        return [*runner, *(part for word in words for part in self.programs.get(word, (word,)))]

    def lacks(self, job: Job) -> str | None:
        """Why the job cannot run here."""
        return None

    def build_elsewhere(self, job: Job, run: Callable[[Job], Outcome]) -> tuple[Outcome, bytes] | None:
        """How the job's compiler ended and what it made, for a site that does not compile for itself."""
        return None

    def recover(self) -> None:
        """After a worker was lost: returns when another can start, or raises SiteGone."""
        return

    def stop_waiting(self) -> None:
        """Makes `recover` give up."""
        return

    def cache_environment(self, directory: str) -> dict[str, str]:
        return dict.fromkeys(_CACHE_VARIABLES, directory)


class LocalSite(Site):
    def __init__(self, options: SiteOptions, workers: int) -> None:
        self.executor = binaries().executor
        runner = emulator(options)
        emulated = (*runner, str(binaries(options.cc).executor)) if runner else ()
        self.sandbox: Sandbox = find_sandbox(options.sandbox)
        self._scratch = Scratch()
        compiler = tuple(shlex.split(options.cc or os.environ.get("CC") or "cc"))
        programs = {EXECUTOR: (str(self.executor),), COMPILER: compiler, PYTHON: (sys.executable,)}
        super().__init__("this machine", str(self._scratch.path), programs)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self.memory_bytes = options.memory_bytes or int(memory * MEMORY_SHARE / workers)
        # Outside a user namespace the limit would count the user's other processes too.
        self.limits_processes = bool(self.sandbox.command)
        self.can_trace = not os.environ.get("CLMIN_NO_PTRACE")
        if runner:
            # The worker stays native. Tracing would show the emulator's faults, not its guest's.
            self.runner, self.can_fork, self.can_trace = (runner, False, False)
            self.programs[COMPILER] = cross_compiler(options.cc, f"{self.scratch}/library")
            self.emulated_executor = emulated
        try:
            self.environment = self._environment(options)
        except BadInput:
            self.close()
            raise

    def lacks(self, job: Job) -> str | None:
        return "there is no pyopencl under the emulator" if self.runner and PYTHON in job.command else None

    def _environment(self, options: SiteOptions) -> dict[str, str]:
        cache = self._scratch.path / "cache" / "shared"
        cache.mkdir(parents=True)
        changes: dict[str, str | None] = {**self.cache_environment(str(cache)), "CLMIN_LIBRARY": None}
        # Workers change directory, and a relative path would lose the driver.
        if (vendors := os.environ.get("OCL_ICD_VENDORS")) and os.path.exists(vendors):
            changes["OCL_ICD_VENDORS"] = os.path.abspath(vendors) + "/" * os.path.isdir(vendors)
        if options.icd:
            changes |= icd_environment(options.icd, self._scratch.path / "vendors")
        if options.library:
            changes |= self._library_environment(options.library)
        return {name: value for name, value in {**os.environ, **changes}.items() if value is not None}

    def _library_environment(self, library: Path) -> dict[str, str | None]:
        """The library stands in for the loader, so the repros' usual build line finds it."""
        if not library.is_file():
            raise BadInput(f"{library}: no such file")
        directory = self._scratch.path / "library"
        changes = icd_environment(library, directory)
        for name in ("libOpenCL.so", "libOpenCL.so.1"):
            (directory / name).symlink_to(library.resolve())
        search = [
            str(directory),
            str(library.resolve().parent),
            *filter(None, [os.environ.get("LD_LIBRARY_PATH")]),
        ]
        paths = {"LD_LIBRARY_PATH": ":".join(search), "LIBRARY_PATH": str(directory)}
        return changes | paths | {"CLMIN_LIBRARY": str(library.resolve())}

    def start_worker(self, directory: str, warm: bool) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [*self.sandbox.wrap(self._scratch.path), self.executor, "serve", directory, *["warm"] * warm],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=self.environment,
            cwd=self.scratch,
            start_new_session=True,
        )

    def close(self) -> None:
        self._scratch.close()
