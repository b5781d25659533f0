"""Bulk data, kept beside the trace in pieces that are named by their content."""

import os
import re
from functools import cached_property
from pathlib import Path

import msgspec
import xxhash

from clmin.errors import BadInput

BLOB_BYTES = 64 << 10
_BLOB_NAME = re.compile(r"[0-9a-f]{16}")


def content_hash(data: bytes) -> str:
    return xxhash.xxh64_hexdigest(data)


class Blob(msgspec.Struct, frozen=True, gc=False):
    name: str
    size: int
    directory: str

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        try:
            return Path(self.directory, self.name).read_bytes()
        except OSError as error:
            raise BadInput(f"{error.filename}: {error.strerror}; the trace needs this blob") from None


class BlobDirectory:
    """Finds a trace's blobs, checking each once. Raises ValueError with the cause."""

    def __init__(self, trace: Path, name: str) -> None:
        if not name or name in (".", "..") or "/" in name or "\0" in name:
            raise ValueError(f"the blob directory {name[:60]!r} must be a plain name beside the trace")
        self._root = trace.resolve().parent
        self._path = self._root / name
        # The trace and its blobs may have been renamed together, and the trace then compressed.
        renamed = self._root / (re.sub(r"\.(gz|zst)$", "", trace.name) + ".blobs")
        if not os.path.isdir(self._path) and os.path.isdir(renamed):
            self._path = renamed
        self._checked: dict[str, Blob] = {}

    def find(self, name: str) -> Blob:
        if name not in self._checked:
            self._checked[name] = self._check(name)
        return self._checked[name]

    def _is_inside(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._root)

    @cached_property
    def _directory_is_inside(self) -> bool:
        return self._is_inside(self._path)

    def _check(self, name: str) -> Blob:
        if not _BLOB_NAME.fullmatch(name):
            raise ValueError(f"{name[:40]!r} is not a blob name (16 hex digits)")
        path, shown = f"{self._path}/{name}", f"{self._path.name}/{name}"
        try:
            # Resolving a path takes longer than reading a small blob, so only links are resolved.
            if not (self._is_inside(Path(path)) if os.path.islink(path) else self._directory_is_inside):
                raise ValueError(f"blob {shown} is a link that leaves the trace's directory")
            if not os.path.isfile(path):
                raise ValueError(f"blob {shown} is missing; keep that directory beside the trace")
            with open(path, "rb") as file:
                data = file.read(BLOB_BYTES + 1)
        except (OSError, RuntimeError) as error:
            raise ValueError(f"blob {shown} cannot be read: {error}") from None
        if len(data) > BLOB_BYTES or content_hash(data) != name:
            raise ValueError(f"blob {shown} is corrupt: its content does not match its name")
        return Blob(name, len(data), str(self._path))
