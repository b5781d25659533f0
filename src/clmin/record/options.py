"""What a user can choose about a recording, and what comes of one."""

from dataclasses import dataclass
from pathlib import Path

from clmin.trace.failure import Failure


@dataclass(frozen=True)
class RecordOptions:
    app_timeout: float | None = None
    sync: bool = False
    keep_caches: bool = False
    attempts: int = 1  # how often to run the command, at most, for it to fail
    stdout_to_stderr: bool = False


@dataclass(frozen=True)
class Recording:
    path: Path
    calls: int
    ending: Failure | None
    cut_short: str = ""  # why the recorder could write no more
    others: tuple[Path, ...] = ()  # the traces of the command's other processes
