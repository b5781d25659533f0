"""DIR.work of a triage: the recordings, and a folder for each trace. None of it is for sending."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from clmin.commands.triage.cases import Case, Finding, Needs, Overview, Repro, Setback
from clmin.files import explaining_errors, write_files
from clmin.output.work_directory import work_path
from clmin.output.workaround import FILE as WORKAROUND_FILE
from clmin.run.options import ShrinkOptions

_LEDGER, _FINDING, _REPRO, _RECORDED = "written.json", "finding.json", "shrunk.json", "recorded.json"
_NEEDS = "needs.json"


class _Recorded(msgspec.Struct, frozen=True):
    command: tuple[str, ...]
    traces: tuple[str, ...]


def load(path: Path, kind: Any) -> Any:
    """Returns None for a file that is missing or damaged, so that its work is done again."""
    with suppress(OSError, ValueError, RecursionError):
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    return None


def store(path: Path, value: object) -> None:
    # msgspec's own encoder refuses the stray bytes that a file's name or a driver's message can hold.
    write_files(path.parent, {path.name: json.dumps(msgspec.to_builtins(value)).encode()}, durable=True)


def _files_in(folder: Path) -> set[str]:
    found = (Path(place, name) for place, _, names in os.walk(folder) for name in names)
    return {str(path.relative_to(folder)) for path in found}


class Ledger:
    """Lists the files that appear in a folder while clmin works there, so that only they are ever removed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._foreign = _files_in(folder) - self._listed()

    def _listed(self) -> set[str]:
        names = load(self._folder / _LEDGER, list[str]) or ()
        return {*names, _LEDGER, _FINDING, _REPRO, _NEEDS, _RECORDED}

    def update(self) -> None:
        store(self._folder / _LEDGER, sorted(_files_in(self._folder) - self._foreign))

    def clear(self) -> None:
        # A shrink knows its work directory by the lock, so that stays wherever another file does.
        locks = {str(folder / "lock") for name in self._foreign for folder in Path(name).parents}
        unwanted = _files_in(self._folder) - self._foreign - locks
        with explaining_errors(self._folder):
            for name in sorted(unwanted, key=lambda name: name == _LEDGER):
                (self._folder / name).unlink()
        for place, _, _ in os.walk(self._folder, topdown=False):
            with suppress(OSError):
                os.rmdir(place)


class Workspace:
    def __init__(self, path: Path, options: ShrinkOptions) -> None:
        self.path, self.traces, self.recordings = path, path / "traces", path / "recordings"
        self._options = options

    def key(self, overview: Overview) -> str:
        """Returns a name for the trace with the options that decide its result."""
        usual, options = ShrinkOptions(), self._options
        machine = replace(options.machine, jobs=None, cluster=None)
        deciding = replace(options, output=usual.output, machine=machine, budget=None)
        deciding = replace(deciding, resume=False, sync=False, zip=False)
        return hashlib.sha256(f"{overview.digest} {deciding!r}".encode()).hexdigest()[:12]

    def folder(self, case: Case) -> Path:
        return self.traces / case.key

    def output(self, case: Case) -> Path:
        """Returns the DIR of the trace's own shrink. Its DIR.work lies beside it, and so stays private."""
        return self.folder(case) / "repro"

    def workaround(self, case: Case) -> bytes | None:
        """Returns the file that its shrink wrote, if the whole recording passed with any."""
        path = work_path(self.output(case)) / WORKAROUND_FILE
        found = case.repro.result.workarounds if isinstance(case.repro, Repro) else ()
        return path.read_bytes() if any(each.on_recording for each in found) and path.is_file() else None

    def save(self, case: Case) -> None:
        """Keeps what need not be done again."""
        for name, value in ((_FINDING, case.finding), (_REPRO, case.repro), (_NEEDS, case.needs)):
            if isinstance(value, Finding) or (value and value.is_final):
                store(self.folder(case) / name, value)

    def restore(self, case: Case) -> None:
        case.finding = load(self.folder(case) / _FINDING, Finding | Setback)
        case.repro = case.finding and load(self.folder(case) / _REPRO, Repro | Setback)
        case.needs = case.finding and load(self.folder(case) / _NEEDS, Needs | Setback)
        if isinstance(case.repro, Repro):
            is_whole = all((self.output(case) / name).is_file() for name in case.repro.result.files)
            case.repro = case.repro if is_whole else None

    def forget_traces(self) -> None:
        for folder in self.traces.glob("[0-9a-f]" * 12):
            Ledger(folder).clear()

    def recorded(self, command: Sequence[str]) -> list[Path] | None:
        """Returns the traces of the command, if it was recorded to its end."""
        saved: _Recorded | None = load(self.recordings / _RECORDED, _Recorded)
        if saved is None or saved.command != tuple(command):
            return None
        return [self.recordings / name for name in saved.traces]

    @contextmanager
    def recording(self, command: Sequence[str]) -> Iterator[list[Path]]:
        """Makes room for the command's traces, whose paths go into the list."""
        Ledger(self.recordings).clear()
        ledger, traces = Ledger(self.recordings), list[Path]()
        with explaining_errors(self.recordings):
            self.recordings.mkdir(exist_ok=True)
        try:
            yield traces
            names = tuple(path.name for path in traces)
            store(self.recordings / _RECORDED, _Recorded(tuple(command), names))
        finally:
            ledger.update()
