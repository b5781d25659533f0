"""summary.md, and the words that the terminal shares with it."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from clmin.commands.triage.summary import Entry, GroupSummary, Summary
from clmin.render.markdown import bullets, plain, table
from clmin.render.report import notices
from clmin.text import counted

MARK = "<!-- Written by clmin triage, which replaces it. -->"
STATES = {
    "shrunk": "shrunk to this repro",
    "same_result": "shrunk, with the same result",
    "same_signature": "grouped by how its replay fails",
    "not_reproduced": "did not reproduce",
    "bad": "cannot be used",
    "not_run": "cannot be run here",
    "died": "could not be examined",
    "waiting": "not examined",
    "passed": "passed",
}
_PRIVATE = (
    "Each linked directory is for sending. This page and summary.json are not: they name your files and "
    "command lines."
)
_UNFINISHED = (
    "> **This triage is not finished, so groups may yet split or merge. `--resume` goes on with it.**"
)


def totals(summary: Summary) -> str:
    failing = sum(len(group.traces) for group in summary.groups)
    counts = Counter(entry.state for entry in summary.ungrouped)
    parts = [f"{failing:,} failed in a replay, in {counted(len(summary.groups), 'group')}"] * bool(failing)
    parts += [f"{counts[state]:,} {STATES[state]}" for state in sorted(counts, key=list(STATES).index)]
    return f"{counted(failing + len(summary.ungrouped), 'trace')}: {'; '.join(parts)}."


def caveats(group: GroupSummary) -> Iterator[str]:
    """Yields what the grouping leaves open."""
    if group.same_signature_as:
        others = ", ".join(map(str, group.same_signature_as))
        has = f" Its repro has {', '.join(group.distinguished_by)}." if group.distinguished_by else ""
        yield f"Its signature is also that of group {others}, so they may be one bug.{has}"
    unchecked = sum(entry.state == "same_signature" and not entry.checked for entry in group.members)
    if unchecked and group.has_repro:
        yield f"Grouped by signature alone: {unchecked:,} of its {len(group.members):,} traces."


def _traces(entries: Sequence[Entry]) -> str:
    def row(entry: Entry) -> tuple[str, ...]:
        calls = "" if entry.calls is None else f"{entry.calls:,}"
        is_checked = entry.checked and entry.state == "same_signature"
        what = STATES[entry.state] + ", and by the calls that it needs" * is_checked
        what += f": {entry.reason}" if entry.reason else ""
        return entry.trace, shlex.join(entry.command), calls, what

    return table(("trace", "command", "calls", "what is known"), map(row, entries))


def _group(number: int, group: GroupSummary) -> Iterator[str]:
    yield f"## {number}. {plain(group.title)}"
    yield plain(group.detail)
    if group.result and group.directory:
        # The directory's name is clmin's own, and has no markup.
        yield f"[{plain(group.directory)}/]({group.directory}/report.md): {plain(group.outcome())}."
        yield from (f"> **{plain(warning)}**" for warning in notices(group.result))
    facts = [f"Fault: {group.result.fault}."] if group.result else ["It has no repro."]
    facts += (
        [f"Left of yours in it: {'; '.join(left)}."]
        if group.result and (left := group.result.remaining)
        else []
    )
    facts += [
        *caveats(group),
        *([f"The private files of its shrink are in {group.work}."] * bool(group.work)),
    ]
    yield bullets(facts)
    yield _traces(group.members)


def _sections(summary: Summary) -> Iterator[str]:
    yield from (MARK, "# Triage", _UNFINISHED * (summary.status != "done"), totals(summary), _PRIVATE)
    numbered = list(enumerate(summary.groups, start=1))
    if numbered:
        rows = (
            (
                str(n),
                g.title,
                g.detail,
                f"{len(g.traces):,}",
                g.result.fault if g.result else "",
                g.directory or "",
            )
            for n, g in numbered
        )
        yield table(("group", "failure", "detail", "traces", "fault", "directory"), rows)
    for number, group in numbered:
        yield from _group(number, group)
    if summary.ungrouped:
        yield "## In no group"
        yield _traces(sorted(summary.ungrouped, key=lambda entry: list(STATES).index(entry.state)))


def render_page(summary: Summary) -> str:
    return "\n\n".join(filter(None, _sections(summary))) + "\n"
