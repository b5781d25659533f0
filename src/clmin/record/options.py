"""What a user can choose about a recording, and what comes of one."""

import re
from dataclasses import dataclass
from pathlib import Path

from clmin.errors import BadInput
from clmin.native.generate import SMALLEST_MAX_SIZE
from clmin.trace.failure import Failure

_UNITS = ("", "K", "M", "G", "T")


def parse_max_size(text: str) -> int:
    """Returns the bytes in a size such as `32M`. The recorder reads CLMIN_MAX_SIZE in the same way."""
    found = re.fullmatch(r"([0-9]{1,19})([KMGT]?)", text.upper())
    size = int(found[1]) << 10 * _UNITS.index(found[2]) if found else None
    if size is None or size >= 1 << 63:
        raise BadInput(f"--max-size: expected a size such as 32M or 2G, got {text!r}")
    if size < SMALLEST_MAX_SIZE:
        raise BadInput(f"--max-size: {text} is too small; the least is {SMALLEST_MAX_SIZE >> 20}M")
    return size


@dataclass(frozen=True)
class RecordOptions:
    app_timeout: float | None = None
    sync: bool = False
    keep_caches: bool = False
    attempts: int = 1  # how often to run the command, at most, for it to fail
    stdout_to_stderr: bool = False
    max_size: int | None = None  # in bytes, of each process's trace with its blobs


@dataclass(frozen=True)
class Recording:
    path: Path
    calls: int
    ending: Failure | None
    cut_short: str = ""  # why the recorder could write no more
    others: tuple[Path, ...] = ()  # the traces of the command's other processes
    dropped: tuple[str, ...] = ()  # what did not fit, in the words of the trace
