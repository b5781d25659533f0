"""Where a recording may be put, so that it replaces nothing of worth."""

import itertools
import os
from pathlib import Path

import msgspec

from clmin.errors import BadInput
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.reader import is_trace

_ASKED_TO_END = ("SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE")
_LONGEST_ENDING = 64 << 10


def blobs_of(trace: Path) -> Path:
    return trace.with_name(f"{trace.name}.blobs")


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) or (path.is_file() and (not path.stat().st_size or is_trace(path)))


def check_place(output: Path) -> None:
    if output.is_dir() or not os.access(output.absolute().parent, os.W_OK):
        raise BadInput(f"{output}: cannot write a trace there")
    if not _is_free(output):
        raise BadInput(f"{output} is not a clmin trace, and would be replaced; move it, or choose another -o")
    if os.path.lexists(blobs := blobs_of(output)) and not blobs.is_dir():
        raise BadInput(f"{blobs} is in the way of the trace's data; move it, or choose another -o")


def free_place(path: Path) -> Path:
    """Returns the path, or one like it if a file that is no trace has come there meanwhile."""
    numbered = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
    return next(filter(_is_free, itertools.chain([path], numbered)))


def _gravity(ending: Failure | None) -> int:
    """A crash may be the only one in a month. An exit, a Ctrl-C or a time limit can be had again."""
    if ending is None or ending.kind is FailureKind.PASS:
        return 0
    if (ending.kind is FailureKind.EXIT and not ending.call) or ending.signal in _ASKED_TO_END:
        return 1
    return 2 if ending.kind is FailureKind.HANG or ending.signal == "SIGKILL" else 3


def _ending_of(trace: Path) -> Failure | None:
    try:
        with trace.open("rb") as file:
            file.seek(max(0, trace.stat().st_size - _LONGEST_ENDING))
            last_line = file.read().rstrip().rpartition(b"\n")[2]
        return msgspec.json.decode(last_line, type=dict[str, Failure]).get("end")
    except (FileNotFoundError, ValueError):
        return None


def ended_worse(trace: Path, ending: Failure | None) -> bool:
    """Whether there is a recording there that a run with this ending must not replace."""
    return _gravity(_ending_of(trace)) > _gravity(ending)
