"""A Windows machine as a site."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import PureWindowsPath

from clmin.hosts.cross import HEADERS_HERE, cross_build
from clmin.hosts.options import SiteOptions
from clmin.hosts.sandbox import Sandbox
from clmin.hosts.site import MOST_JOBS_BY_DEFAULT, Site, memory_for, spares_for
from clmin.hosts.transport import MOST_CHANNELS
from clmin.hosts.view import View
from clmin.hosts.windows.machine import WindowsMachine
from clmin.native.systems import WINDOWS
from clmin.plan.steps import MALLOC_DEBUG
from clmin.replay.job import COMPILER, EXECUTOR, FIND_PYOPENCL, PYTHON, SURVEY, Job
from clmin.replay.outcome import Outcome
from clmin.replay.worker import Process, start_piped
from clmin.system import IS_WINDOWS

_LOADER = "OpenCL.dll"
_LOW_INTEGRITY = (
    "low integrity and job objects: it cannot change your files, your registry or your other programs, "
    "but it can read your files and use the network"
)


def compiler_words(compiler: tuple[str, ...], arguments: tuple[str, ...], loader: str) -> tuple[str, ...]:
    """Returns the command for arguments that are written for gcc, in that compiler's own terms."""
    name = PureWindowsPath(compiler[0]).stem.lower()
    files = (word for word in arguments if word.endswith(".c"))
    if name in ("cl", "clang-cl"):
        return (*compiler, "/nologo", "/std:c11", *files, "OpenCL.lib")
    # MinGW links with the DLL itself, and so needs no SDK's library.
    opencl = loader if loader and name != "clang" else "-lOpenCL"
    return (*compiler, *files, "-o", f"{arguments[arguments.index('-o') + 1]}.exe", opencl)


def _find_sandbox(machine: WindowsMachine, scratch: str) -> Sandbox:
    trial = machine.ask("confine", f"w{scratch}", f"r{machine.directory}")
    if trial.returncode:
        why = trial.stderr.decode(errors="replace").rpartition("clmin-executor: ")[2].strip()
        return Sandbox(f"job objects only ({why})")
    return Sandbox(_LOW_INTEGRITY, lambda view: ["confine", "--", machine.executor], is_complete=False)


class WindowsSite(Site):
    """Takes the machine over, and closes it."""

    system, can_fork, program_suffix = WINDOWS, False, ".exe"

    def __init__(self, machine: WindowsMachine, options: SiteOptions, jobs: int | None, on_cpu: bool) -> None:
        """Without `jobs`, one for each of its processors."""
        self._machine = machine
        try:
            self._open(options, jobs, on_cpu)
        except BaseException:
            machine.close()
            raise

    def _open(self, options: SiteOptions, jobs: int | None, on_cpu: bool) -> None:
        machine, facts = self._machine, self._machine.facts
        processors = int(facts.processors)
        jobs = jobs or min(processors, MOST_JOBS_BY_DEFAULT if machine.is_near else MOST_CHANNELS // 2)
        spares = spares_for(processors, jobs, None if machine.is_near else MOST_CHANNELS)
        programs = {
            EXECUTOR: (machine.executor,),
            SURVEY: (machine.executor, "survey"),
            PYTHON: (sys.executable if IS_WINDOWS else facts.python or "python",),
        }
        super().__init__(machine.name, f"{machine.directory}/scratch", programs, jobs, on_cpu, spares)
        self.memory_bytes = memory_for(options.memory_bytes, int(facts.memory_bytes), jobs)
        self.variables = machine.chosen_driver(options)
        self.registered_drivers = facts.drivers
        self._library = self.variables["CLMIN_LIBRARY"]
        self._choose_compiler(options.cc)
        if options.sandbox:
            self.sandbox = _find_sandbox(machine, self.scratch)

    def _choose_compiler(self, cc: str) -> None:
        """For a target, --cc is a compiler of this machine, as is MinGW where the target has none."""
        own = self._machine.facts.compiler
        self._cross = () if IS_WINDOWS or (own and not cc) else tuple(shlex.split(cc or WINDOWS.compiler))
        if self._cross and not (cc or shutil.which(WINDOWS.compiler)):
            self._cross = ()
        named = shlex.split(cc or os.environ.get("CC", ""), posix=False) if IS_WINDOWS else ()
        self._compiler = tuple(word.strip('"') for word in named) or (own or "gcc",)

    def start_worker(self, directory: str, warm: bool) -> Process:
        confined = self.sandbox.words(View(self.scratch, (), (), {}))
        return start_piped(self._machine.command(*confined, "serve", directory), self._machine.environment)

    def command(self, words: tuple[str, ...]) -> tuple[str, ...]:
        if words[:1] == (COMPILER,):
            return compiler_words(self._compiler, words[1:], self._library or self._machine.facts.loader)
        return super().command(words)

    def adapted(self, job: Job) -> Job:
        """Only a DLL beside the program comes before the system's loader."""
        return (
            replace(job, files={**job.files, _LOADER: self._loader}) if job.product and self._library else job
        )

    @cached_property
    def _loader(self) -> bytes:
        return self._machine.ask("print", self._library or self._machine.facts.loader).stdout

    @cached_property
    def _has_pyopencl(self) -> bool:
        return (
            IS_WINDOWS
            or not self._machine.ask("start", "--", *self.programs[PYTHON], *FIND_PYOPENCL).returncode
        )

    def lacks(self, job: Job) -> str | None:
        if job.environment.get("LD_PRELOAD") == MALLOC_DEBUG:
            return "Windows has no malloc checks"
        return "the target has no pyopencl" if PYTHON in job.command and not self._has_pyopencl else None

    def build_elsewhere(self, job: Job, run: Callable[[Job], Outcome]) -> tuple[Outcome, bytes] | None:
        if not self._cross:
            return None
        command = compiler_words((*self._cross, *HEADERS_HERE), job.setup[1:], _LOADER)
        return cross_build(job, command, {_LOADER: self._loader}, self.program_suffix)

    def recover(self) -> None:
        with self.lock:
            self._machine.recover()

    def stop_waiting(self) -> None:
        self._machine.stop_waiting()

    def close(self) -> None:
        self._machine.close()
