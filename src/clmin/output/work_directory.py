"""DIR.work: the lock on DIR, the checkpoint, and other failures met on the way. None of it is for sending."""

import hashlib
import os
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Self

import msgspec

from clmin.errors import BadInput
from clmin.files import explaining_errors, write_files
from clmin.logs import log
from clmin.output.origins import Origins, origins_of, with_origins
from clmin.system import boot_id, try_lock
from clmin.trace.failure import Failure
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace
from clmin.trace.writer import trace_files

CHECKPOINT_VERSION = 1
_MOST_OTHERS = 10
# Writing a long trace takes longer than finding the next improvement.
_SHORT_TRACE, _SECONDS_BETWEEN_LONG_SAVES = 2000, 10.0


class _Versioned(msgspec.Struct, frozen=True):
    clmin_checkpoint: int


class Checkpoint(_Versioned, frozen=True):
    input: str  # a hash of the trace and the goal that it belongs to
    replays: int = 0
    seconds: float = 0.0
    origins: Origins = Origins()


def work_path(output: Path) -> Path:
    return (resolved := output.resolve()).with_name(resolved.name + ".work")


class WorkDirectory:
    """`journal` writes each candidate to disk before it runs, for failures that take the machine down."""

    def __init__(self, output: Path, journal: bool = False) -> None:
        output = output.resolve()
        if not output.name:
            raise BadInput("the output directory cannot be /")
        self.path = work_path(output)
        self._journal = journal
        # The second is for a run that must not replace the first, which ended worse.
        self.recordings = [Path(os.path.relpath(self.path / name)) for name in ("trace.jsonl", "last.jsonl")]
        self._fatal: set[str] = set()
        self._others: set[Failure] = set()
        self._last_save = 0.0
        with explaining_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            # The lock is the first thing that clmin puts there.
            if any(self.path.iterdir()) and not (self.path / "lock").exists():
                raise BadInput(f"{self.path} was not made by clmin; move it, or choose another -o")
            self._lock = (self.path / "lock").open("a")
        if not try_lock(self._lock):
            self._lock.close()
            raise BadInput(f"another clmin is writing to {output}; wait for it, or choose another -o")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.close()

    def recording_to_resume(self) -> Path | None:
        """Returns the one whose shrink wrote the checkpoint: the newest from before that."""
        first, last = self.recordings
        checkpoint = self.path / "checkpoint.json"
        if all(path.exists() for path in (first, last, checkpoint)):
            times = [path.stat().st_mtime_ns for path in (first, last, checkpoint)]
            return last if times == sorted(times) else first
        return first if first.exists() else None

    def size(self) -> int:
        return sum(path.lstat().st_size for path in self.path.rglob("*") if not path.is_dir())

    def save(self, best: Trace, checkpoint: Checkpoint, force: bool = False) -> None:
        is_due = time.monotonic() > self._last_save + _SECONDS_BETWEEN_LONG_SAVES
        if force or is_due or len(best.calls) <= _SHORT_TRACE:
            # Each input has its own file, so a kill between the two writes cannot mismatch them.
            *blobs, (name, text) = trace_files(best, f"best-{checkpoint.input}.jsonl").items()
            files = {path: data for path, data in blobs if not (self.path / path).exists()}
            checkpoint = msgspec.structs.replace(checkpoint, origins=origins_of(best, text))
            files |= {name: text, "checkpoint.json": msgspec.json.encode(checkpoint)}
            write_files(self.path, files, durable=True)
            self._last_save = time.monotonic()

    def load(self, *identities: str) -> tuple[Trace, Checkpoint] | None:
        self._find_fatal_candidates()
        path = self.path / "checkpoint.json"
        if not path.exists():
            return None
        try:
            text = path.read_bytes()
            if msgspec.json.decode(text, type=_Versioned).clmin_checkpoint > CHECKPOINT_VERSION:
                raise BadInput(f"{path}: written by a newer clmin; upgrade, or leave out --resume")
            checkpoint = msgspec.json.decode(text, type=Checkpoint)
        except (OSError, ValueError) as error:
            raise BadInput(f"{path}: {error}; leave out --resume to start again") from None
        if checkpoint.input not in identities:
            raise BadInput(f"{path} belongs to another trace or goal; leave out --resume to start again")
        best = self.path / f"best-{checkpoint.input}.jsonl"
        return with_origins(read_trace(best), best.read_bytes(), checkpoint.origins), checkpoint

    def _find_fatal_candidates(self) -> None:
        for path in sorted(self.path.glob(f"running/{'[0-9a-f]' * 16}.*.jsonl")):
            digest, _, boot = path.stem.partition(".")
            if boot == boot_id():
                path.unlink()
            else:
                log.warning(f"the machine went down while this candidate ran; it will not run again: {path}")
                self._fatal.add(digest)

    def note_running(self, trace: Trace) -> str | None:
        """A ticket for `note_finished`, or None for a candidate under which the machine once went down."""
        if not self._journal and not self._fatal:
            return ""
        *blobs, (_, text) = trace_files(replace(trace, ending=None)).items()
        digest = hashlib.sha256(text).hexdigest()[:16]
        if digest in self._fatal:
            return None
        name = f"{digest}.{boot_id()}.jsonl"
        missing = {path: data for path, data in blobs if not (self.path / "running" / path).exists()}
        write_files(self.path / "running", missing | {name: text}, durable=True)
        return name

    def note_finished(self, ticket: str) -> None:
        if ticket:
            (self.path / "running" / ticket).unlink(missing_ok=True)

    def save_other(self, trace: Trace, failure: Failure) -> None:
        if failure in self._others or len(self._others) >= _MOST_OTHERS:
            return
        self._others.add(failure)
        words = re.sub(r"\W+", "-", failure.headline()).strip("-")[:60]
        name = f"{words}-{hashlib.sha256(msgspec.json.encode(failure)).hexdigest()[:6]}.jsonl"
        write_files(self.path / "other-failures", trace_files(replace(trace, ending=failure), name))
        log.info("another failure was saved, and is not followed", path=f"{self.path}/other-failures/{name}")
