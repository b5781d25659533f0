"""This machine as a host, plain or with an emulator for another processor."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from clmin.api.drivers import MAKE_NODES
from clmin.errors import BadInput, ClminError, MachineLacks
from clmin.hosts.bubblewrap import find_bubblewrap
from clmin.hosts.cross import cross_compiler
from clmin.hosts.files_there import FilesThere, run_here
from clmin.hosts.landlock import find_landlock
from clmin.hosts.options import SiteOptions
from clmin.hosts.sandbox import Sandbox, first_that_works
from clmin.hosts.scratch import Scratch, executable_temporary_directory
from clmin.hosts.site import Site, cache_environment, memory_for, spares_for
from clmin.hosts.view import Needs, view_of
from clmin.hosts.windows.machine import ThisWindows, driver_environment
from clmin.hosts.windows.site import WindowsSite
from clmin.native.build import binaries
from clmin.replay.job import COMPILER, EXECUTOR, PYTHON, Job
from clmin.replay.worker import start_piped
from clmin.system import IS_WINDOWS, memory_bytes, processors


def emulator(options: SiteOptions) -> tuple[str, ...]:
    """The runner's command, in a form that works from any directory."""
    if not options.runner:
        return ()
    if not (program := shutil.which(options.runner[0])):
        raise MachineLacks(f"--runner: {options.runner[0]} was not found")
    words = (os.path.abspath(word) if os.path.exists(word) else word for word in options.runner[1:])
    return (os.path.abspath(program), *words)


def icd_environment(icd: Path, directory: Path) -> dict[str, str | None]:
    """Makes loaders see that driver alone. A directory is the one form that all of them accept."""
    if IS_WINDOWS:
        return driver_environment(os.path.abspath(icd))
    try:
        with icd.open("rb") as file:
            text = file.read(4096)
    except OSError as error:
        raise BadInput(f"{icd}: {error.strerror}") from None
    try:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "driver.icd").write_bytes(
            bytes(icd.resolve()) + b"\n" if text.startswith(b"\x7fELF") else text
        )
    except OSError as error:
        raise MachineLacks(f"cannot write in {directory}: {error.strerror}; set TMPDIR") from None
    return {"OCL_ICD_VENDORS": f"{directory}/", "OCL_ICD_FILENAMES": None, "CLMIN_LIBRARY": None}


def find_sandbox() -> Sandbox:
    return first_that_works(find_bubblewrap, lambda: find_landlock(run_here, str(binaries().executor)))


class LocalSite(Site):
    def __init__(self, options: SiteOptions, jobs: int, may_fork: bool) -> None:
        compiler = tuple(shlex.split(options.cc or os.environ.get("CC") or "cc"))
        programs = {EXECUTOR: (str(binaries().executor),), COMPILER: compiler, PYTHON: (sys.executable,)}
        self._scratch = Scratch(executable_temporary_directory())
        super().__init__(
            "this machine", str(self._scratch.path), programs, jobs, may_fork, spares_for(processors(), jobs)
        )
        self.memory_bytes = memory_for(options.memory_bytes, memory_bytes(), jobs)
        self.can_trace = not os.environ.get("CLMIN_NO_PTRACE")
        try:
            self.environment = self._environment(options)
        except ClminError:
            self.close()
            raise
        run_here(MAKE_NODES)
        self._wrapper: list[str] = []
        if options.sandbox:
            self.sandbox = find_sandbox()
            view = view_of(FilesThere(), self.environment, self._needs(options))
            self.environment = dict(view.environment)
            self._wrapper = self.sandbox.words(view)

    def _needs(self, options: SiteOptions) -> Needs:
        commands = list(filter(None, (self.programs[COMPILER], self.programs[PYTHON], emulator(options))))
        native = {binaries(), binaries(options.cc) if options.runner else binaries()}
        exposed = [*options.exposed, *map(os.path.abspath, options.exposed)]
        exposed += (os.path.abspath(parts.directory) for parts in native)
        return Needs(self.scratch, commands, [os.path.abspath(icd) for icd in options.witnesses], exposed)

    def _environment(self, options: SiteOptions) -> dict[str, str]:
        cache = self._scratch.path / "cache" / "shared"
        cache.mkdir(parents=True)
        changes: dict[str, str | None] = {**cache_environment(str(cache)), "CLMIN_LIBRARY": None}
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
        search = filter(None, (str(directory), str(library.resolve().parent), os.getenv("LD_LIBRARY_PATH")))
        paths = {"LD_LIBRARY_PATH": ":".join(search), "LIBRARY_PATH": str(directory)}
        return changes | paths | {"CLMIN_LIBRARY": str(library.resolve())}

    def start_worker(self, directory: str, warm: bool) -> "subprocess.Popen[bytes]":
        command = [*self._wrapper, str(binaries().executor), "serve", directory]
        return start_piped(command + ["warm"] * warm, self.environment, self.scratch)

    def close(self) -> None:
        self._scratch.close()


class EmulatedSite(LocalSite):
    """The worker stays native, and starts the emulator for each run."""

    def __init__(self, options: SiteOptions, jobs: int) -> None:
        self._emulator, self._executor = emulator(options), str(binaries(options.cc).executor)
        super().__init__(options, jobs, may_fork=False)
        self.can_trace = False  # it would show the emulator's faults, and not its guest's
        self.programs[COMPILER] = cross_compiler(options.cc, f"{self.scratch}/library")

    def command(self, words: tuple[str, ...]) -> tuple[str, ...]:
        # Under a wrapper such as Oclgrind, which is native, the executor is native too.
        if words[0] == EXECUTOR:
            return (*self._emulator, self._executor, *words[1:])
        return (*(self._emulator if words[0].startswith("./") else ()), *super().command(words))

    def lacks(self, job: Job) -> str | None:
        return "there is no pyopencl under the emulator" if PYTHON in job.command else None


def local_site(options: SiteOptions, jobs: int, may_fork: bool) -> Site:
    if IS_WINDOWS:
        if options.runner:
            raise BadInput("--runner works only on Linux")
        return WindowsSite(ThisWindows(), options, jobs, may_fork)
    return EmulatedSite(options, jobs) if options.runner else LocalSite(options, jobs, may_fork)
