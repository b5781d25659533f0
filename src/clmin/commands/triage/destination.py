"""DIR of a triage: the two summaries, and a copy of each group's result."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from clmin.commands.triage.cases import Repro
from clmin.commands.triage.grouping import Group
from clmin.commands.triage.page import MARK, render_page
from clmin.commands.triage.summary import Summary
from clmin.commands.triage.workspace import Workspace, load, store
from clmin.errors import BadInput
from clmin.files import explaining_errors, write_files
from clmin.output.directory import check_writable, not_ours, publish, withdraw
from clmin.output.edits import keep_edits, note_written

PAGE, DATA = "summary.md", "summary.json"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")


class _EarlierGroup(msgspec.Struct):
    directory: str | None = None


class _EarlierSummary(msgspec.Struct):
    clmin_triage: int
    groups: list[_EarlierGroup]


class Destination:
    def __init__(self, directory: Path, workspace: Workspace) -> None:
        """Refuses a directory in which a file of the user's would be replaced."""
        self._directory, self._workspace = directory, workspace
        self._journal, self._replaced = workspace.path / "published.json", workspace.path / "replaced"
        self._copied: dict[str, Repro] = {}
        earlier: _EarlierSummary | None = load(directory / DATA, _EarlierSummary)
        with explaining_errors(directory):
            check_writable(directory)
            is_ours = {DATA: earlier is not None, PAGE: _starts_with(directory / PAGE, MARK)}
        for name in (name for name in is_ours if os.path.lexists(directory / name) and not is_ours[name]):
            raise not_ours(directory / name)
        # The journal has those that a kill kept out of the summary.
        names = load(self._journal, list[str]) or []
        names += [group.directory for group in earlier.groups] if earlier else []
        self._ours = {name for name in names if name and _NAME.fullmatch(name)}

    def check_inputs(self, traces: Sequence[Path]) -> None:
        rewritten = (self._workspace.traces, self._replaced, *(self._directory / name for name in self._ours))
        folders = {folder.resolve() for folder in rewritten}
        for trace in traces:
            if not folders.isdisjoint(Path(os.path.realpath(trace)).parents):
                raise BadInput(
                    f"the result would replace the input {trace}; choose another directory with -o"
                )

    def copy_results(self, groups: Sequence[Group], zipped: bool) -> dict[Group, str]:
        """Returns the name of each group's directory."""
        names: dict[Group, str] = {}
        for group in groups:
            if not (group.shrunk and (repro := group.repro)):
                continue
            name = names[group] = self._free_name(repro, set(names.values()))
            if self._copied.get(name) is not repro:
                self._ours.add(name)
                store(self._journal, sorted(self._ours))
                source = self._workspace.output(group.shrunk)
                files = {file: (source / file).read_bytes() for file in repro.result.files}
                publish(self._directory / name, self._replaced / name, files, zipped=zipped)
                self._copied[name] = repro
        return names

    def write_summary(self, summary: Summary) -> None:
        """Then takes away the results that it does not list: merged ones, and an earlier triage's."""
        store(self._journal, sorted(self._ours))
        files = {PAGE: render_page(summary).encode(), DATA: summary.to_json().encode()}
        with explaining_errors(self._directory):
            work, present = (
                self._workspace.path,
                (name for name in files if (self._directory / name).is_file()),
            )
            keep_edits(work, self._directory, present)
            note_written(work, files.values())
        write_files(self._directory, files, durable=True)
        for name in self._ours - {group.directory for group in summary.groups}:
            withdraw(self._directory / name, self._replaced / name)
            self._ours.discard(name)
            self._copied.pop(name, None)
        store(self._journal, sorted(self._ours))

    def _free_name(self, repro: Repro, taken: set[str]) -> str:
        """Returns a name that the same repro gets again in a later triage, and that names no test."""
        words = re.sub(r"[^A-Za-z0-9_]+", "-", repro.result.failure.headline().replace("'", ""))[:60].strip(
            "-"
        )
        stem = f"{words}-{repro.program[:6]}"
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        free = (name for name in names if name in self._ours or not os.path.lexists(self._directory / name))
        return next(name for name in free if name not in taken)


def _starts_with(path: Path, text: str) -> bool:
    with suppress(OSError):
        return path.is_file() and path.read_bytes().startswith(text.encode())
    return False
