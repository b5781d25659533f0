"""Gives a recording a place to grow in, and then puts its traces where they belong."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from clmin.errors import BadInput, ClminError, DidNotFail, MachineLacks
from clmin.files import explaining_errors
from clmin.logs import log
from clmin.native.generate import CANNOT_RECORD, COPY_SUFFIX
from clmin.record.ending import RecordedFile
from clmin.record.options import Recording
from clmin.record.places import blobs_of, ended_worse, free_place
from clmin.replay.outcome import EXECUTOR_GAVE_UP, Outcome
from clmin.replay.signals import Signal
from clmin.system import is_disk_full
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.provenance import note_recorded
from clmin.trace.reader import is_trace

_NO_CALL = """the command made no OpenCL call that the recorder saw, so no trace was written.
If it does use OpenCL, one of these may hide that:"""
_HIDDEN = """
- sudo, a setuid program or a script drops LD_PRELOAD: put clmin inside it.
- It hands the work to a daemon that was already running: record the daemon.
- It is linked statically.
- It starts a debugger, which cannot trace what clmin traces: set CLMIN_NO_PTRACE=1."""
_HIDDEN_ON_WINDOWS = """
- It is a 32-bit program, or one starts it.
- It hands the work to a service, to an elevated process or to a copy that was already running.
- It lacks a DLL, and so never starts."""
_ANOTHER_USER = (
    "\nIf it changes to another user, run clmin as that user, in a directory that it may write to."
)


@contextlib.contextmanager
def staging_for(output: Path) -> Iterator[Path]:
    """Where to record, so that an earlier trace survives a run that records nothing.

    It is beside the output and in plain sight, because after a power cut it holds the only copy.
    """
    # In a container every run may have one process id.
    names = (f"{output.name}.recording-{number}" for number in itertools.count(os.getpid()))
    directory = next(path for path in map(output.absolute().with_name, names) if not os.path.lexists(path))
    with explaining_errors(directory):
        directory.mkdir()
    try:
        yield directory / output.name
    except ClminError:
        if any(map(is_trace, directory.glob("*"))):
            log.warning(f"what was recorded stays in {directory}")
        else:
            shutil.rmtree(directory, ignore_errors=True)
        raise
    shutil.rmtree(directory, ignore_errors=True)


def _why_no_trace(outcome: Outcome, directory: Path) -> ClminError:
    if outcome.end.exit_status == EXECUTOR_GAVE_UP and outcome.complaint:
        return BadInput(outcome.complaint)
    # The second is the dynamic linker's complaint.
    said = [
        line
        for line in outcome.output.splitlines()
        if line.startswith(CANNOT_RECORD) or "clmin-recorder." in line
    ]
    causes = [line.removeprefix("clmin: ") for line in said]
    # The application's standard error may go elsewhere.
    if is_disk_full(directory):
        causes.append(f"the disk of {directory.parent} is full")
    elif any(directory.iterdir()):
        causes.append("the trace could not be written; its disk may be full")
    if not causes:
        return DidNotFail(_NO_CALL + (_HIDDEN_ON_WINDOWS if outcome.end.main_thread else _HIDDEN))
    advice = _ANOTHER_USER * bool(re.search("Permission denied|cannot open", causes[0]))
    return MachineLacks(f"the command could not be recorded: {causes[0]}{advice}")


def _rank(file: RecordedFile, ending: Failure | None) -> tuple[bool, bool, bool, int]:
    kind = ending.kind if ending else FailureKind.PASS
    return kind is FailureKind.SIGNAL, bool(file.in_flight), kind is not FailureKind.PASS, file.calls


def finish_recording(
    staged: Path, output: Path, outcome: Outcome, keep_passing: bool = True, aside: Path | None = None
) -> Recording | None:
    """Gives the name `output` to the process that failed. The others get their process ids added."""
    files = []
    for path in sorted(staged.parent.iterdir()):
        # A kill can leave half of a shorter copy.
        if path != staged and path.name.endswith(COPY_SUFFIX) and path.with_suffix("").is_file():
            continue
        with contextlib.suppress(ValueError):
            files += [RecordedFile(path)] if path.is_file() else []
    if not files:
        raise _why_no_trace(outcome, staged.parent)
    # The processes share standard error, so where several died there is no telling whose last words it has.
    killed = {pid for pid, end in outcome.processes.items() if end.signal}
    if len({file.header["pid"] for file in files if file.in_flight or file.header["pid"] in killed}) > 1:
        outcome = replace(outcome, output="")
    endings = {}
    for file in files:
        pid = file.header["pid"]
        # After exec, one process has several traces, and only the last saw it end.
        is_last = file is max(
            (f for f in files if f.header["pid"] == pid), key=lambda f: (f.path != staged, f.path)
        )
        end = outcome.processes.get(pid) if is_last else None
        was_stopped = is_last and (end is None or end.signal == Signal.SIGKILL)
        own = replace(outcome, pid=pid, stopped=outcome.stopped if was_stopped else None)
        endings[file] = file.ending(own) if end or own.stopped else None
    chosen = max(files, key=lambda file: _rank(file, endings[file]))
    ending = endings[chosen]
    if not keep_passing and (ending is None or ending.kind is FailureKind.PASS):
        return None
    kept, output = (output, aside) if aside and ended_worse(output, ending) else (None, output)
    blobs, output = blobs_of(output), free_place(output)
    others = []
    for number, file in enumerate(files, start=1):
        _move_blobs(blobs_of(file.path), blobs)
        file.close(endings[file], blobs.name)
        if file is not chosen:
            others.append(free_place(output.with_stem(f"{output.stem}.{file.header['pid']}-{number}")))
        file.path.replace(output if file is chosen else others[-1])
    for path in (output, *others):
        note_recorded(path)
    return Recording(
        output,
        chosen.calls,
        ending,
        chosen.cut_short,
        tuple(others),
        tuple(chosen.dropped),
        kept,
        outcome.seconds,
    )


def _move_blobs(source: Path, destination: Path) -> None:
    """Blobs that are already there stay: a renamed copy of an earlier trace may need them."""
    if source.is_dir() and not destination.exists():
        source.rename(destination)
    for blob in source.glob("*"):
        blob.replace(destination / blob.name)
