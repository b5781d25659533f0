"""Writes DIR so that it is never half-written, and so that nothing of the user's is lost."""

import ctypes
import io
import json
import os
import re
import shutil
import stat
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from clmin.errors import BadInput
from clmin.files import explaining_errors, write_files
from clmin.output.edits import keep_edits, note_written
from clmin.render.result import KERNEL_FILE

RESULT = "result.json"
ALWAYS_WRITTEN = ("repro.c", "repro.py", "trace.jsonl", "report.md", RESULT)
WITHHELD, WHOLE = "withheld", "whole"  # in DIR.work: what DIR lacks, and its trace with nothing taken out
_FOLDERS = ("include", "trace.jsonl.blobs")
_PARTIAL = re.compile(r"(.*/)?\.clmin-partial-[0-9a-f]{8}", re.DOTALL)
_MARK = b"clmin"  # the comment of a zip file
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def _present(directory: Path) -> set[str]:
    """Top-level entries, and what lies in the two kinds of directory that clmin makes."""

    def entries(path: Path) -> list[Path]:
        inside = [] if path.is_symlink() or not path.is_dir() else list(path.iterdir())
        return [entry for each in inside for entry in entries(each)] or [path]

    top = directory.iterdir() if directory.is_dir() else ()
    paths = (found for path in top for found in (entries(path) if path.name in _FOLDERS else [path]))
    return {path.relative_to(directory).as_posix() for path in paths}


def _listed(manifest: Path, mark: str) -> set[str]:
    """Other programs write a result.json too; one without clmin's own key lists nothing."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        fields = json.loads(manifest.read_bytes()) if manifest.is_file() else {}
        # The user may have copied the withheld files in, to run the repro.
        names = (*fields["files"], *fields.get("withheld", ()))
        return {name for name in names if isinstance(name, str) and mark in fields}
    return set()


def _written_earlier(directory: Path, journal: Path | None = None) -> set[str]:
    """By the result's own list, and by the list of a write that a kill interrupted."""
    names = _listed(directory / RESULT, "calls_before") | (_listed(journal, "files") if journal else set())
    folders = tuple(name for name in names if name.endswith("/"))
    present = _present(directory)
    listed = (
        name for name in present if name in names or name.startswith(folders) or _PARTIAL.fullmatch(name)
    )
    return {name for name in listed if stat.S_ISREG((directory / name).lstat().st_mode)}


def _in_the_way(directory: Path, names: Collection[str], ours: set[str]) -> set[str]:
    """The user's entries that stand where a file, or a folder above one, would go."""
    foreign = _present(directory) - ours
    folders = {parent.as_posix() for name in names for parent in Path(name).parents}
    occupied = {
        path.as_posix() for name in map(Path, foreign) for path in (name, *name.parents)
    }.intersection(names)
    return occupied | {n for n in folders & foreign if not stat.S_ISDIR((directory / n).lstat().st_mode)}


def check_writable(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise BadInput(f"{directory} is not a directory; choose another with -o")
    if directory.exists() and not os.access(directory, os.W_OK | os.X_OK):
        raise BadInput(f"cannot write in {directory}; choose another directory with -o")


def not_ours(path: Path) -> BadInput:
    return BadInput(f"{path} was not written by clmin; move it, or choose another directory with -o")


def check_destination(
    directory: Path, work: Path, source: Path | None, names: tuple[str, ...] = (*ALWAYS_WRITTEN, KERNEL_FILE)
) -> None:
    """Called before the work starts too, so that a refusal does not come after an hour."""
    with explaining_errors(directory):
        check_writable(directory)
        ours = _written_earlier(directory, work / "writing.json")
        replaced = {(directory / name).resolve() for name in {*names, *ours}}
        if source and (source.resolve() in replaced or source.resolve().parent == work / "previous"):
            raise BadInput(f"the result would replace the input {source}; choose another directory with -o")
        for name in sorted(_in_the_way(directory, names, ours)):
            raise not_ours(directory / name)


def _exchange(first: Path, second: Path) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    return bool(rename and rename(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0)


def publish(
    directory: Path,
    work: Path,
    files: Mapping[str, bytes],
    private: Mapping[str, bytes] | None = None,
    zipped: bool = False,
    is_revision: bool = False,
) -> None:
    """The earlier result is kept in `work`/previous, unless this is its revision.

    `private` has the files of WITHHELD and WHOLE.
    A zip file of an earlier result is replaced too, since it may hold what this one has lost.
    """
    directory, staged, journal = directory.resolve(), work / "staged", work / "writing.json"
    with explaining_errors(directory):
        check_destination(directory, work, None, tuple(files))
        ours = _written_earlier(directory, journal)
        shutil.rmtree(staged, ignore_errors=True)
        try:
            write_files(staged / "sent", files, durable=True)
            write_files(staged, private or {}, durable=True)
            note_written(work, (*files.values(), *(private or {}).values()))
            zipped |= _put_aside(directory, work, ours, is_revision)
            if not directory.exists():
                (staged / "sent").rename(directory)
            elif not _swap(staged / "sent", directory, ours):
                _replace_one_by_one(directory, journal, files, ours)
            for folder in filter(Path.exists, (staged / WITHHELD, staged / WHOLE)):
                folder.rename(work / folder.name)
            journal.unlink(missing_ok=True)
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        if zipped:
            _bundle(directory, work, files)


def withdraw(directory: Path, work: Path) -> None:
    """Takes a result away, with its zip file, and leaves the user's files. It is kept in `work`/previous."""
    with explaining_errors(directory):
        ours = _written_earlier(directory, work / "writing.json")
        _put_aside(directory, work, ours)
        _remove(directory, ours - {RESULT})
        _remove(directory, ours & {RESULT})
    with suppress(OSError):
        directory.rmdir()


def _put_aside(directory: Path, work: Path, ours: set[str], is_revised: bool = False) -> bool:
    """Keeps what must outlast the result, and removes what goes with it. Says whether it had a zip file."""
    keep_edits(work, directory, (name for name in ours if not _PARTIAL.fullmatch(name)))
    if RESULT in ours and not is_revised:
        _keep_previous(directory, work, ours)
    for folder in filter(Path.exists, (work / WITHHELD, work / WHOLE)):
        keep_edits(
            work, folder, (str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
        )
        shutil.rmtree(folder)
    archive = _archive_of(directory)
    if had_archive := _is_our_archive(archive):
        keep_edits(work, archive.parent, [archive.name])
        archive.unlink()
    return had_archive


def _swap(staged: Path, directory: Path, ours: set[str]) -> bool:
    """All files change in one step. A shell that stands in DIR would be left in a deleted directory."""
    if ours != _present(directory) or Path.cwd().is_relative_to(directory):
        return False
    shutil.copymode(directory, staged)
    if not _exchange(staged, directory):
        return False
    for name in _present(staged) - ours:
        # The user made it just now.
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).rename(directory / name)
    return True


def _remove(directory: Path, names: set[str]) -> None:
    for name in names:
        (directory / name).unlink()
        for folder in Path(name).parents[:-1]:
            with suppress(OSError):
                (directory / folder).rmdir()


def _keep_previous(directory: Path, work: Path, ours: set[str]) -> None:
    """result.json goes last and comes first, so that it lists whatever a kill leaves."""
    older = _written_earlier(previous := work / "previous")
    keep_edits(work, previous, (name for name in older if not _PARTIAL.fullmatch(name)))
    _remove(previous, older - {RESULT})
    if not _in_the_way(previous, ours, older):
        names = sorted(ours, key=lambda name: name != RESULT)
        write_files(previous, {name: (directory / name).read_bytes() for name in names})


def _replace_one_by_one(directory: Path, journal: Path, files: Mapping[str, bytes], ours: set[str]) -> None:
    """DIR also holds the user's files. result.json is absent while the rest are out of step."""
    listing = json.dumps({"files": sorted({*ours, *files})}).encode()
    write_files(journal.parent, {journal.name: listing}, durable=True)
    _remove(directory, ours & {RESULT})
    _remove(directory, ours - files.keys() - {RESULT})
    write_files(directory, dict(sorted(files.items(), key=lambda item: item[0] == RESULT)), durable=True)


def _archive_of(directory: Path) -> Path:
    return directory.with_name(directory.name + ".zip")


def _bundle(directory: Path, work: Path, files: Mapping[str, bytes]) -> None:
    """Only clmin's files go in, under a fixed folder name and date."""
    path = _archive_of(directory)
    if os.path.lexists(path):
        raise BadInput(f"{path} was not written by clmin, so it was left as it is; {directory} is complete")
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.comment = _MARK
        for name, content in files.items():
            # A zip file's names are Unicode; an include file's name may be any bytes.
            entry = zipfile.ZipInfo("repro/" + os.fsencode(name).decode(errors="replace"))
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    note_written(work, [data.getvalue()])
    write_files(path.parent, {path.name: data.getvalue()})


def _is_our_archive(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment == _MARK
    return False
