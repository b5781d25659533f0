"""A target as a site: its workers are the same executor, at the far end of ssh or adb."""

import contextlib
import os
import shlex
import subprocess
from collections.abc import Callable
from functools import partial

from clmin.errors import MachineLacks
from clmin.hosts.cross import cross_build, cross_compiler
from clmin.hosts.files_there import FilesThere
from clmin.hosts.landlock import find_landlock
from clmin.hosts.options import SiteOptions
from clmin.hosts.provision import binaries_for, choose_driver, send_program
from clmin.hosts.sandbox import first_that_works
from clmin.hosts.site import Site, cache_environment, memory_for, spares_for
from clmin.hosts.target import RemoteMachine
from clmin.hosts.transport import MOST_CHANNELS, READY, Unreachable
from clmin.hosts.view import Needs, view_of
from clmin.logs import log
from clmin.native.systems import LINUX
from clmin.replay.devices import listing_job, loader_path
from clmin.replay.job import COMPILER, EXECUTOR, FIND_PYOPENCL, PYTHON, Job
from clmin.replay.outcome import Outcome, Stop


class RemoteSite(Site):
    system = LINUX

    def __init__(self, target: RemoteMachine, options: SiteOptions, jobs: int | None, may_fork: bool) -> None:
        """Takes the target over. Without `jobs`, one for each of its processors."""
        self.target, facts, processors = target, target.facts, int(target.facts.processors or 1)
        jobs = jobs or min(processors, MOST_CHANNELS - 1)
        programs = {COMPILER: (facts.compiler,), PYTHON: (facts.python or "python3",)}
        spares = [] if options.reboot_is_failure else spares_for(processors, jobs, MOST_CHANNELS)
        super().__init__(target.name, target.directory, programs, jobs, may_fork, spares)
        memory = int(facts.memory_kib or 0) << 10
        self.memory_bytes = memory_for(options.memory_bytes, memory, jobs)
        self.reboot_is_failure = options.reboot_is_failure
        self.has_malloc_debug = bool(facts.has_malloc_debug)
        self._options = options
        self._installed = False
        self._has_pyopencl: bool | None = None
        self._library: bytes | None = None
        self._built: dict[tuple[object, ...], tuple[Outcome, bytes]] = {}
        try:
            self._binaries = binaries_for(target, options.cc)
            self._install()
        except BaseException as error:
            self.close()
            if isinstance(error, Unreachable):
                raise MachineLacks(f"lost {target.name}: {error}") from None
            raise

    def _install(self) -> None:
        self.programs[EXECUTOR] = (send_program(self.target, self._binaries.executor),)
        self._driver = choose_driver(self.target, self._options)
        self._launch = self._confined_launch() if self._options.sandbox else "exec"
        self._installed = True

    def _confined_launch(self) -> str:
        """Returns the shell text that goes before a worker's command."""
        run, executor = self.target.run, self.programs[EXECUTOR][0]
        self.sandbox = first_that_works(partial(find_landlock, run, executor))
        entries = os.fsdecode(run(f"{self._driver}; cat /proc/self/environ")).split("\0")
        environment = dict(entry.partition("=")[::2] for entry in entries if "=" in entry[1:])
        commands = (self.programs[COMPILER], self.programs[PYTHON])
        view = view_of(FilesThere(run), environment, Needs(self.scratch, commands, (), self._options.exposed))
        hidden = (name for name in environment if name not in view.environment and name.isidentifier())
        return f"unset OLDPWD {' '.join(hidden)}; exec {shlex.join(self.sandbox.words(view))}"

    def start_worker(self, directory: str, warm: bool) -> "subprocess.Popen[bytes]":
        caches = cache_environment(f"{self.scratch}/cache/shared")
        return self.target.transport.start(
            f"cd {shlex.quote(self.scratch)} && mkdir -p cache/shared || exit; {self._driver}; "
            f"export {shlex.join(f'{name}={value}' for name, value in caches.items())}; echo {READY}; "
            f"{self._launch} {shlex.join([*self.programs[EXECUTOR], 'serve', directory, *['warm'] * warm])}"
        )

    def lacks(self, job: Job) -> str | None:
        if PYTHON not in job.command:
            return None
        if self._has_pyopencl is None:
            found = self.target.transport.run(shlex.join([*self.programs[PYTHON], *FIND_PYOPENCL]))
            self._has_pyopencl = found.returncode == 0
        return None if self._has_pyopencl else "the target has no pyopencl"

    def build_elsewhere(self, job: Job, run: Callable[[Job], Outcome]) -> tuple[Outcome, bytes] | None:
        """--cc is a compiler of this machine. It links with a copy of the target's OpenCL library."""
        if not self._options.cc:
            return None
        key = (job.setup, *sorted(job.files.items()))
        if key not in self._built:
            if self._library is None:
                listed = run(listing_job())
                if listed.stopped is Stop.CANCELLED:
                    return listed, b""
                path = shlex.quote(loader_path(listed) or "libOpenCL.so")
                self._library = self.target.transport.run(f"cat {path}").stdout
            command = (*cross_compiler(self._options.cc, "."), *job.setup[1:])
            self._built[key] = cross_build(job, command, {"libOpenCL.so": self._library})
        return self._built[key]

    def recover(self) -> None:
        with self.lock:
            while True:
                if self.target.wait_until_back():
                    (log.info if self.reboot_is_failure else log.warning)(f"{self.name} has rebooted")
                    self.boots += 1
                    self._installed = False
                with contextlib.suppress(Unreachable):
                    if not self._installed:
                        # What was written just before a crash may be there, and empty.
                        self.target.run("rm -rf ./*")
                        self.sent.clear()
                        self.setups.clear()
                        self._install()
                    return

    def stop_waiting(self) -> None:
        self.target.presence.closing.set()

    def close(self) -> None:
        self.target.close()
