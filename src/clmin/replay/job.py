"""One run, and the interface of whatever runs it: a local pool, remote targets or a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from clmin.replay.outcome import Outcome
from clmin.trace.blobs import Blob

# Commands that differ from site to site. A word of a command that is one of these is replaced.
EXECUTOR, COMPILER, PYTHON = "{executor}", "{cc}", "{python}"
SHARED_CACHE, NO_CACHE = "shared", ""


@dataclass(frozen=True)
class Job:
    plan: bytes = b""
    blobs: frozenset[Blob] = frozenset()
    # Without a command, the plan runs in a copy of the worker, which has already loaded the driver.
    command: tuple[str, ...] = ()
    # With files, the command runs in a directory that holds them, after `setup` has run there once.
    files: Mapping[str, bytes] = field(default_factory=dict)
    setup: tuple[str, ...] = ()
    environment: Mapping[str, str | None] = field(default_factory=dict)  # None removes a variable
    cache: str = SHARED_CACHE  # jobs that give the same name share the driver's kernel cache
    stall_seconds: float = 0  # with no call returning; 0 is no limit
    total_seconds: float = 0
    backtrace: bool = False


class Ticket(Protocol):
    def result(self) -> Outcome:
        """Waits for the run. If its `setup` failed, this is that command's outcome, stopped as "setup"."""

    def cancel(self) -> None: ...


class Runner(Protocol):
    @property
    def jobs(self) -> int:
        """How many runs it is worth having submitted at once."""

    def submit(self, job: Job) -> Ticket: ...
