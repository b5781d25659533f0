"""One run, in a form that any host can make."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

# Commands that differ from site to site. A word of a command that is one of these is replaced.
EXECUTOR, COMPILER, PYTHON = "{executor}", "{cc}", "{python}"
SURVEY = "{survey}"  # prints the system, its kernel and its processor, and each variable after a zero byte
OCLGRIND = "oclgrind"
FIND_PYOPENCL = ("-c", "import importlib.util as u, sys; sys.exit(not u.find_spec('pyopencl'))")
SHARED_CACHE, NO_CACHE = "shared", ""
# In a primer's source. Each worker puts a number of its own there, so that no cache can answer the build.
PRIMER_MARK = b"0x7072696d65722121"


class Data(Protocol):
    """A blob, on disk or in memory."""

    @property
    def name(self) -> str: ...

    def __bytes__(self) -> bytes: ...


@dataclass(frozen=True)
class Job:
    plan: bytes = b""
    blobs: frozenset[Data] = frozenset()
    # Without a command, the plan runs in a copy of the worker, which has already loaded the driver.
    command: tuple[str, ...] = ()
    # With files, the command runs in a directory that holds them, after `setup` has run there once.
    files: Mapping[str, bytes] = field(default_factory=dict)
    setup: tuple[str, ...] = ()
    environment: Mapping[str, str | None] = field(default_factory=dict)  # None removes a variable
    cache: str = SHARED_CACHE  # jobs that give the same name share the driver's kernel cache
    stall_seconds: float = 0  # with no call returning; 0 is no limit
    build_seconds: float = 0  # what a build may take, if more; builds then do not count as the longest call
    spin_seconds: float = 0  # the same, counting only the time in a kernel's code, or idle inside a call
    total_seconds: float = 0
    backtrace: bool = False
    # A plan. Where a host can, it runs the job's plan in a copy of a process that has run this one.
    primer: bytes = b""
    # A plan of the first steps of this one. Where a host cannot copy a process, it takes them ahead of time.
    opening: bytes = b""
    launches: bool = False  # a kernel, which on a GPU may get the device reset

    @property
    def priming(self) -> "Job | None":
        """The job that only primes a process for this one, and for all that have the same."""
        job = Job(environment=self.environment, cache=self.cache, primer=self.primer)
        return job if self.primer else None

    @property
    def product(self) -> str:
        """The file that `setup` compiles, if it is a compiler's command."""
        return self.setup[self.setup.index("-o") + 1] if COMPILER in self.setup[:1] else ""
