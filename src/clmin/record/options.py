"""What a user can choose about a recording, and what comes of one."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from clmin.errors import BadInput
from clmin.native.generate import SMALLEST_MAX_SIZE
from clmin.options import SECONDS, SYNC, Option, Options
from clmin.trace.failure import Failure

_UNITS = ("", "K", "M", "G", "T")
_recording = partial(Option, "Recording")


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
class RecordOptions(Options):
    app_timeout: Annotated[
        float | None,
        _recording(
            "--app-timeout SECONDS",
            "Stop the application after this long, and take it to have hung.",
            float,
            within=SECONDS,
        ),
    ] = None
    sync: Annotated[bool, SYNC] = False
    keep_caches: Annotated[
        bool, _recording("--keep-caches", "Leave pyopencl's and OpenCV's program caches on.")
    ] = False
    attempts: Annotated[
        int,
        _recording(
            "--attempts N", "Run the application up to N times, until it fails.", int, within=(1, None)
        ),
    ] = 1
    stdout_to_stderr: bool = False
    # In bytes, of each process's trace with its blobs.
    max_size: Annotated[
        int | None,
        _recording(
            "--max-size SIZE",
            "Keep the trace and its data within SIZE (32M, 2G), by dropping the oldest. "
            "By default 1G, or a tenth of the free space.",
            str,
            parse_max_size,
            envvar="CLMIN_MAX_SIZE",
        ),
    ] = None


@dataclass(frozen=True)
class Recording:
    path: Path
    calls: int
    ending: Failure | None
    cut_short: str = ""  # why the recorder could write no more
    others: tuple[Path, ...] = ()  # the traces of the command's other processes
    dropped: tuple[str, ...] = ()  # what did not fit, in the words of the trace
    kept: Path | None = None  # an earlier recording that ended worse, and so was not replaced
    seconds: float = 0  # that the command took
