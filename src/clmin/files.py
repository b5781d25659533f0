"""Writes files so that none is ever seen half-written."""

import errno
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath

from clmin.errors import BadInput, MachineLacks
from clmin.system import sync_directory


@contextmanager
def explaining_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        problem = MachineLacks if is_full else BadInput
        raise problem(f"cannot write {error.filename or directory}: {error.strerror}") from None


def write_files(directory: Path, files: Mapping[str, bytes], durable: bool = False) -> None:
    """Each file appears whole, in the order given."""
    with explaining_errors(directory):
        for name, content in files.items():
            if PurePath(name).anchor or ".." in PurePath(name).parts:
                raise BadInput(f"the file name {name!r} would leave {directory}")
            _write_whole(directory / name, content, durable)
        for folder in {(directory / name).parent for name in files} if durable else ():
            sync_directory(folder)


def _write_whole(path: Path, content: bytes, durable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The same name each time, so that a later write clears away what a kill left.
    partial = path.with_name(f".clmin-partial-{zlib.crc32(os.fsencode(path.name)):08x}")
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
