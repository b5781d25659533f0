"""Writes DIR so that it is never half-written, and so that nothing of the user's is lost."""

import ctypes
import errno
import io
import json
import os
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from clmin.errors import BadInput, MachineLacks

RESULT = "result.json"
ALWAYS_WRITTEN = ("repro.c", "repro.py", "trace.jsonl", "report.md", RESULT)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def write_files(directory: Path, files: Mapping[str, bytes], durable: bool = False) -> None:
    """Each file appears whole, in the order given."""
    try:
        for name, content in files.items():
            path = directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.parent / ".clmin-partial"
            with partial.open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        if durable:
            _sync(directory)
    except OSError as error:
        problem = MachineLacks if error.errno in (errno.ENOSPC, errno.EDQUOT) else BadInput
        raise problem(f"cannot write {error.filename or directory}: {error.strerror}") from None


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _present(directory: Path) -> set[str]:
    """Top-level entries, and what lies in the two kinds of directory that clmin makes."""
    entries = list(directory.iterdir()) if directory.is_dir() else []
    ours = [
        path
        for path in entries
        if path.name in ("include", "trace.jsonl.blobs") and not path.is_symlink() and path.is_dir()
    ]
    inside = [path for folder in ours for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]
    return {str(path.relative_to(directory)) for path in (*entries, *inside) if path not in ours}


def _written_earlier(directory: Path, work: Path) -> set[str]:
    """By the result's own list, and by the list of a write that a kill interrupted."""
    names: set[str] = set()
    for manifest in (directory / RESULT, work / "writing.json"):
        try:
            listed = json.loads(manifest.read_bytes())["files"]
            names.update(name for name in listed if isinstance(name, str))
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return names & _present(directory)


def check_destination(
    directory: Path, work: Path, source: Path | None, names: tuple[str, ...] = ALWAYS_WRITTEN
) -> None:
    """Called before the work starts too, so that a refusal does not come after an hour."""
    if directory.exists() and not directory.is_dir():
        raise BadInput(f"{directory} is not a directory; choose another with -o")
    ours = _written_earlier(directory, work)
    if source and any((directory / name).resolve() == source.resolve() for name in {*names, *ours}):
        raise BadInput(f"the result would replace the input {source}; choose another directory with -o")
    for name in sorted(_present(directory).intersection(names) - ours):
        raise BadInput(
            f"{directory / name} was not written by clmin; move it, or choose another directory with -o"
        )


def _exchange(first: Path, second: Path) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return (
        rename is not None
        and rename(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0
    )


def publish(directory: Path, work: Path, files: Mapping[str, bytes]) -> None:
    """The earlier result moves to `work`/previous."""
    directory = directory.resolve()
    check_destination(directory, work, None, tuple(files))
    ours = _written_earlier(directory, work)
    staged, previous = work / "staged", work / "previous"
    for leftover in (staged, previous) if ours else (staged,):
        shutil.rmtree(leftover, ignore_errors=True)
    write_files(staged, files, durable=True)
    if not directory.exists():
        staged.rename(directory)
    elif ours == _present(directory) and directory != Path.cwd() and _exchange(staged, directory):
        staged.rename(previous) if ours else staged.rmdir()
    else:
        _replace_one_by_one(directory, work, files, ours)
        shutil.rmtree(staged)


def _replace_one_by_one(directory: Path, work: Path, files: Mapping[str, bytes], ours: set[str]) -> None:
    """DIR also holds the user's files. result.json is absent while the rest are out of step."""
    write_files(work / "previous", {name: (directory / name).read_bytes() for name in ours})
    write_files(work, {"writing.json": json.dumps({"files": sorted({*ours, *files})}).encode()}, durable=True)
    for name in sorted(ours - files.keys() | ours & {RESULT}):
        (directory / name).unlink()
    write_files(directory, dict(sorted(files.items(), key=lambda item: item[0] == RESULT)), durable=True)
    (work / "writing.json").unlink()


def bundle(directory: Path, files: Mapping[str, bytes]) -> Path:
    """Only clmin's files go in, under a fixed folder name and date."""
    directory = directory.resolve()
    path = directory.with_name(directory.name + ".zip")
    if path.exists() and not (zipfile.is_zipfile(path) and _comment_of(path) == b"clmin"):
        raise BadInput(f"{path} was not written by clmin, so it was left as it is; {directory} is complete")
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.comment = b"clmin"
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(f"repro/{name}"), content, zipfile.ZIP_DEFLATED)
    write_files(path.parent, {path.name: data.getvalue()})
    return path


def _comment_of(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        return archive.comment
