"""Which traces were recorded here. That is kept apart from them, so no trace can claim or show it."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from clmin.trace.model import Trace

_NAMES_BLOBS = re.compile(rb'"blobs":\s*\[')
_noted: set[Path] = set()  # a container may have no home directory to write to


def _entry(trace: Path) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    with trace.open("rb") as file:
        return Path(state, "clmin", "recorded", hashlib.file_digest(file, "sha256").hexdigest())


def note_recorded(trace: Path) -> None:
    _noted.add(entry := _entry(trace))
    with suppress(OSError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry.touch()


def is_foreign(trace: Trace | None) -> bool:
    """A trace that came from no file is the work of the program that calls clmin."""
    if trace is None or trace.file is None:
        return False
    return not (trace.file.is_file() and ((entry := _entry(trace.file)) in _noted or os.path.exists(entry)))


def note_shrunk(result: Path, original: Trace) -> None:
    """The result is sent away. Its blobs could come back changed, since their names are weak hashes."""
    with suppress(OSError):
        if not _NAMES_BLOBS.search(result.read_bytes()) and not is_foreign(original):
            note_recorded(result)
