"""What a triage found. summary.json is this, field for field; docs/triage.md describes it."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from clmin.commands.triage.cases import Case, Finding, Overview, Repro, Setback, SetbackKind
from clmin.commands.triage.grouping import Group
from clmin.commands.triage.workspace import Workspace
from clmin.errors import INTERRUPTED, NOT_REPRODUCED, BadInput, DidNotFail, MachineLacks
from clmin.render.phrases import rate_in_words, title
from clmin.render.result import Result
from clmin.text import counted

SUMMARY_VERSION = 1
Status = Literal["unfinished", "interrupted", "done"]
Evidence = Literal["shrunk", "same_result", "same_signature"]


class Entry(msgspec.Struct, frozen=True):
    """One trace."""

    trace: str
    command: tuple[str, ...]
    calls: int | None
    state: Evidence | SetbackKind | Literal["waiting"]
    reason: str = ""
    checked: bool = False  # it needs the calls that a trace which was shrunk needs


class GroupSummary(msgspec.Struct, frozen=True):
    title: str
    detail: str
    traces: tuple[str, ...]
    members: tuple[Entry, ...]
    directory: str | None  # within DIR
    work: str | None  # the DIR.work of its shrink
    same_signature_as: tuple[int, ...]  # groups, counting from 1
    distinguished_by: tuple[str, ...]  # what its repro has, and not all of theirs
    result: Result | None

    @property
    def has_repro(self) -> bool:
        return self.result is not None and self.result.is_reproduced

    def outcome(self) -> str:
        if self.result is None:
            return "no repro"
        return (
            f"repro.c has {counted(self.result.calls_after, 'call')} and {rate_in_words(self.result.repro_c)}"
        )


class Summary(msgspec.Struct, frozen=True):
    clmin_triage: int
    status: Status
    groups: tuple[GroupSummary, ...]
    ungrouped: tuple[Entry, ...]

    def to_json(self) -> str:
        fields = msgspec.to_builtins(self)
        for own, each in zip(fields["groups"], self.groups, strict=True):
            own["result"] = each.result and json.loads(each.result.to_json())
        return json.dumps(fields, indent=2) + "\n"

    @property
    def exit_code(self) -> int:
        if self.status != "done":
            return INTERRUPTED
        if self.groups:
            return 0 if all(each.has_repro for each in self.groups) else NOT_REPRODUCED
        # That nothing failed can be said only if every trace was looked at.
        states = {entry.state for entry in self.ungrouped}
        if states & {"not_run", "died"}:
            return MachineLacks.exit_code
        return BadInput.exit_code if "bad" in states else DidNotFail.exit_code


def summarise(
    cases: Sequence[Case],
    groups: Sequence[Group],
    directories: Mapping[Group, str],
    workspace: Workspace,
    status: Status,
) -> Summary:
    grouped = {case for each in groups for case in each.members}
    ungrouped = (entry for case in cases if case not in grouped for entry in _ungrouped(case))
    summaries = (_group_summary(each, groups, directories.get(each), workspace) for each in groups)
    return Summary(SUMMARY_VERSION, status, tuple(summaries), tuple(ungrouped))


def _group_summary(
    group: Group, groups: Sequence[Group], directory: str | None, workspace: Workspace
) -> GroupSummary:
    members = tuple(entry for case in group.members for entry in _member(case, group))
    repro, signature = group.repro, group.signature
    lookalikes = {
        number: other
        for number, other in enumerate(groups, start=1)
        if other is not group and not signature.is_computed and other.signature.matches(signature)
    }
    theirs = (other.repro.ingredients for other in lookalikes.values() if other.repro)
    own = (name for each in theirs if repro for name in (repro.ingredients - each).names())
    return GroupSummary(
        title=title(repro.result) if repro else signature.failure.headline(),
        detail=str(repro.result.mismatch) if repro and signature.is_computed else signature.detail(),
        traces=tuple(entry.trace for entry in members),
        members=members,
        directory=directory,
        work=f"{os.path.relpath(workspace.output(group.shrunk))}.work" if group.shrunk else None,
        same_signature_as=tuple(lookalikes),
        distinguished_by=tuple(dict.fromkeys(own)),
        result=repro.result if repro else None,
    )


def _entries(case: Case, state: Evidence | SetbackKind | Literal["waiting"], reason: str) -> Iterator[Entry]:
    about = case.overview if isinstance(case.overview, Overview) else None
    for path in case.paths:
        yield Entry(str(path), about.command if about else (), about.calls if about else None, state, reason)


def _member(case: Case, group: Group) -> Iterator[Entry]:
    assert isinstance(case.finding, Finding)
    remarks, own = [case.finding.suspicion.remark], case.finding.signature
    if not own.matches(group.signature):
        remarks.append(
            f"Its own failure is {'; '.join(filter(None, (own.failure.headline(), own.detail())))}."
        )
    if isinstance(case.repro, Setback):
        remarks.append(f"Shrinking it gave nothing: {case.repro.reason}")
    elif isinstance(case.repro, Repro) and not case.repro.reproduces:
        remarks.append(f"Its repro.c {rate_in_words(case.repro.result.repro_c)}.")
    elif lacking := group.lacked_by(case):
        remarks.append(f"It does not use {', '.join(lacking)}, as the repro does.")
    state: Evidence = "shrunk" if case is group.shrunk else "same_signature"
    entries = _entries(
        case, "same_result" if case in group.merged else state, " ".join(filter(None, remarks))
    )
    return (replace(entry, checked=group.is_checked(case)) for entry in entries)


def _ungrouped(case: Case) -> Iterator[Entry]:
    setback = next((each for each in (case.overview, case.finding) if isinstance(each, Setback)), None)
    if setback is None:
        return _entries(case, "waiting", "The triage stopped before it was examined.")
    return _entries(case, setback.kind, setback.reason)
