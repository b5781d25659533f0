"""What the commands print."""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from clmin.record.options import Recording
from clmin.text import counted, one_line, printable
from clmin.trace.failure import FailureKind

if TYPE_CHECKING:
    from clmin.check.leaks import Unreleased
    from clmin.commands.check import Checked
    from clmin.commands.replay import ReplayResult
    from clmin.render.notes import Notes
    from clmin.render.result import Result
    from clmin.trace.model import Call

_SHOWN_REPRO_LINES = 150
_SHOWN_DIFFERENCES = 5
_LARGE_WORK_DIRECTORY = 100 << 20


def say(text: str, to_errors: bool = False) -> None:
    print(printable(text), file=sys.stderr if to_errors else sys.stdout, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def print_recording(recording: Recording) -> None:
    ending = recording.ending
    if ending is None:
        how = "how its process ended is not known"
    elif ending.kind is FailureKind.PASS or (ending.kind is FailureKind.EXIT and not ending.call):
        how = f"the application exited with status {ending.status or 0}"
    else:
        is_outside = ending.call == ""
        how = f"the application ended with: {ending.headline()}{', outside any OpenCL call' * is_outside}"
    say(f"Recorded {counted(recording.calls, 'call')} in {recording.path}; {how}.", to_errors=True)
    if recording.kept:
        say(f"The recording of an earlier failure stays in {recording.kept}.", to_errors=True)
    for dropped in recording.dropped:
        say(f"The recorder {dropped}.", to_errors=True)
    if recording.cut_short:
        cure = (
            "Record with more room (a larger --max-size, or another disk) or, if the application changes to "
            "another user, as that user."
        )
        say(f"The trace was cut short: {recording.cut_short}. {cure}", to_errors=True)
    if recording.others:
        say(f"Other processes used OpenCL too: {shlex.join(map(str, recording.others))}", to_errors=True)


def _print_code(code: str) -> None:
    if not sys.stdout.isatty():
        say(code)
        return
    from rich.console import Console
    from rich.syntax import Syntax

    Console().print(Syntax(printable(code), "c", theme="ansi_dark", word_wrap=True))


def _print_screen(lines: Sequence[str]) -> None:
    if not sys.stdout.isatty():
        say("\n".join(lines))
        return
    from rich.console import Console
    from rich.text import Text

    text = Text("\n".join(lines))
    text.highlight_regex(r"(?m)^\S[^:\n]*:(?= |$)|  <- .*", "bold")
    Console(soft_wrap=True).print(text)


def _withheld(directory: Path) -> str:
    from clmin.output.directory import WITHHELD
    from clmin.output.work_directory import work_path

    return os.path.relpath(work_path(directory) / WITHHELD)


def print_result(
    result: "Result", directory: Path, as_json: bool, notes: "Notes | None" = None, is_shrunk: bool = True
) -> None:
    """With -v, all that the last screen has no room for comes before it."""
    from clmin.logs import verbosity
    from clmin.render.notes import Notes
    from clmin.render.screen import details, last_screen, privacy_lines

    if as_json:
        sys.stdout.write(result.to_json())
        say("\n".join(privacy_lines(result, directory, _withheld(directory))), to_errors=True)
        return
    if verbosity.get():
        code = (directory / "repro.c").read_text(encoding="utf-8") if "repro.c" in result.files else ""
        if code.count("\n") <= _SHOWN_REPRO_LINES:
            _print_code(code)
        _print_screen([*details(result, notes or Notes()), ""])
    _print_screen(last_screen(result, notes or Notes(), directory, _withheld(directory), is_shrunk))


def print_work_directory(path: Path, size: int) -> None:
    """It is worth a line only if it takes room, or holds what the user wrote."""
    from clmin.logs import verbosity
    from clmin.output.edits import EDITED

    amount = f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{max(size / (1 << 20), 0.1):.1f} MiB"
    edits = f" or your edited files in {path / EDITED}/" * (path / EDITED).exists()
    if edits or size >= _LARGE_WORK_DIRECTORY or verbosity.get():
        advice = f"It is not for sending; delete it when you no longer need --resume{edits}."
        say(f"{path} holds {amount}. {advice}")


def print_replay(result: "ReplayResult", verify: bool) -> None:
    if result.output.strip():
        say(result.output.rstrip(), to_errors=True)
    for outcome, count in result.outcomes.items():
        say(f"{one_line(outcome)}: {count} of {counted(result.runs, 'run')}")
    if 0 < result.failures < result.runs:
        low, high = result.interval
        say(f"Fails in {result.rate:.0%} of runs (95% interval: {low:.0%} to {high:.0%}).")
    for difference in result.differences[:_SHOWN_DIFFERENCES]:
        say(
            f"call {difference.number}, {difference.call}, gave {difference.replayed}; the recording "
            f"has {difference.recorded}"
        )
    if verify:
        differing = len(result.differences)
        say(f"{differing:,} of {result.compared:,} return codes and reads differ from the recording.")


def _unreleased(groups: Sequence["Unreleased"]) -> str:
    return ", ".join(f"{counted(group.count, group.kind)} from {group.call}" for group in groups)


def print_checked(checked: "Checked", trace: Path) -> None:
    from clmin.render.notes import mistake_places

    for found, mistake in zip(checked.violations, checked.mistakes, strict=True):
        expected = f" The specification asks for {found.expected}." if found.expected else ""
        where = f"{trace}:{found.line}: call {found.number}, {found.call}"
        say(f"{where}: {found.message}{expected} {found.remedy} [{found.rule}]")
        for line in mistake_places(mistake):
            say(line)
    if not checked.violations:
        say("The trace breaks no rule that clmin knows.")
    if checked.never_released:
        say(f"Never released, which breaks no rule: {_unreleased(checked.never_released)}.")


def print_listing(
    calls: Sequence[tuple[int, "Call"]], left_out: int, summary: dict[str, Any], as_json: bool
) -> None:
    from clmin.render.listing import call_as_json, call_in_words

    if as_json:
        print_json(summary | {"listing": [call_as_json(number, call) for number, call in calls]})
        return
    if left_out:
        say(f"({left_out:,} earlier lines are left out; see --all and --range)")
    for number, call in calls:
        say(f"{number if call.is_opencl else '':>7}  {call_in_words(call)}")
    say("")
    commonest = ", ".join(f"{name} {count:,}" for name, count in list(summary["functions"].items())[:5])
    lines = {
        "calls": f"{summary['calls']:,}, of which {summary['errors']:,} returned an error",
        "threads": str(summary["threads"]),
        "commonest": commonest,
        "command": shlex.join(summary["command"]),
        "driver": "; ".join(about.name for about in summary["devices"].values() if about.name is not None),
        "in flight": ", ".join(summary["in_flight"]),
        "unreleased": _unreleased(summary["never_released"]),
        "lossy": "; ".join(summary["lossy"]),
        "ending": summary["ending"] and summary["ending"].headline(),
    }
    print_table([(name, one_line(value)) for name, value in lines.items() if value])


def print_table(rows: Sequence[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in rows) + 2
    for name, value in rows:
        say(name.ljust(width) + value.replace("\n", "\n" + " " * width))
