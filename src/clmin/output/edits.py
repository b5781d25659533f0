"""Keeps the user's edits of clmin's files, when those are about to be replaced or removed."""

import os
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from clmin.files import write_files
from clmin.logs import log
from clmin.trace.blobs import content_hash

EDITED, _WRITTEN = "edited", "written"


def _written(work: Path) -> set[str]:
    path = work / _WRITTEN
    return set(path.read_text(errors="replace").split()) if path.is_file() else set()


def note_written(work: Path, contents: Iterable[bytes]) -> None:
    """Comes before the write, so that no kill makes a file of clmin's look edited."""
    digests = _written(work).union(map(content_hash, contents))
    write_files(work, {_WRITTEN: "\n".join(sorted(digests)).encode()}, durable=True)


def keep_edits(work: Path, directory: Path, names: Iterable[str]) -> None:
    """Copies those that clmin is not known to have written as they are, to a folder that it never empties."""
    known = _written(work)
    contents = ((name, (directory / name).read_bytes()) for name in sorted(names))
    if edited := {name: content for name, content in contents if content_hash(content) not in known}:
        folder = next(path for n in count(1) if not os.path.lexists(path := work / EDITED / str(n)))
        write_files(folder, edited, durable=True)
        note_written(work, edited.values())
        log.warning(f"what you may have edited in {directory.name}/ is kept in {os.path.relpath(folder)}/")
