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
_SHOWN_DIFFERENCES = _SHOWN_LOG_LINES = 5
_NEXT_STEPS = {
    "driver": "Next: paste {report} into the vendor's tracker, and attach the rest of {directory}.",
    "application": "Next: mend the application as above; {report} has the details.",
    "unknown": "Next: read {report}. If you can rule out what it lists, send {directory} to the vendor.",
}
_NEXT_WHEN_FIXED = "Next: upgrade. If you cannot, {report} is for whoever maintains your version."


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


def _about_answer(result: "Result") -> list[str]:
    if result.mismatch:
        source = f", according to {result.mismatch.reference}" * (not result.mismatch.both_ways)
        return [f"{result.mismatch}{source}", *_log_lines(result)]
    failure = result.failure
    is_quoted = failure.message and (failure.pattern or failure.kind is FailureKind.LEAK)
    return [failure.message or ""] if is_quoted else _log_lines(result)


def _log_lines(result: "Result") -> list[str]:
    return (result.build_log or "").splitlines()[:_SHOWN_LOG_LINES]


def _things_to_do(result: "Result", notes: "Notes | None") -> list[str]:
    lines = [f"Upgrade the driver: repro.c passes on {result.fixed_in}."] if result.fixed_in else []
    lines += notes.things_to_do if notes else ()
    return ["What you can do today:", *(f"  {line}" for line in lines)] if lines else []


def print_result(
    result: "Result", directory: Path, is_shrunk: bool = True, notes: "Notes | None" = None
) -> None:
    from clmin.render.notes import for_terminal
    from clmin.render.report import control_in_words, rate_in_words, title, warnings

    code = (directory / "repro.c").read_text(encoding="utf-8") if "repro.c" in result.files else ""
    if is_shrunk and code.count("\n") <= _SHOWN_REPRO_LINES and not (notes and notes.is_the_answer):
        _print_code(code)
    if notes and (places := for_terminal(notes)):
        say(places)
    calls = counted(result.calls_before, "call")
    if is_shrunk:
        is_fewer = result.calls_after < result.calls_before
        calls += f"{' shrunk to' if is_fewer else '; the repro has'} {result.calls_after:,}"
    lines = [
        title(result),
        *(f"  {line}" for line in _about_answer(result)),
        f"{calls}, with {counted(result.replays, 'replay')} in {result.seconds:.1f} s",
        f"  {directory / 'repro.c'}: {rate_in_words(result.repro_c)}",
        f"  {directory / 'repro.py'}: {rate_in_words(result.repro_py)}",
        *(f"  on {other.platform} {other.version}: {other.outcome}" for other in result.other_drivers),
        *result.conditions,
        *(
            f"Warning: {warning}"
            for warning in warnings(result, for_vendor=False)
            if result.failure.kind is not FailureKind.PASS or "repro." not in warning
        ),
    ]
    if result.failure.kind is not FailureKind.PASS:
        lines += [control_in_words(result)] if is_shrunk else []
        lines += [f"Fault: {result.fault}", *(f"  {reason}" for reason in result.reasons)]
        lines += _things_to_do(result, notes)
        step = _NEXT_WHEN_FIXED if result.fixed_in else _NEXT_STEPS[result.fault]
        lines.append(step.format(report=directory / "report.md", directory=f"{directory}/"))
    say("\n".join(" " * min(4, len(line) - len(line.lstrip(" "))) + one_line(line) for line in lines))


def privacy_lines(result: "Result", directory: Path, withheld: Path) -> list[str]:
    from clmin.render.report import some_of

    left = [counted(result.calls_after, "OpenCL call"), *result.remaining]
    if result.audit and result.audit.found:
        left.append(f"the words {some_of(result.audit.names, result.audit.found)}")
    lines = [f"Left of yours in {directory}/: {'; '.join(left)}."]
    if result.withheld:
        lines.append(
            f"Withheld, in {os.path.relpath(withheld)}/: {some_of(result.withheld, len(result.withheld))}. "
            "That is your own code or data, not scrubbed. The repro needs it; --include-private adds it."
        )
    return list(map(one_line, lines))


def print_privacy(result: "Result", directory: Path, beside_json: bool) -> None:
    from clmin.output.directory import WITHHELD
    from clmin.output.work_directory import work_path

    say("\n".join(privacy_lines(result, directory, work_path(directory) / WITHHELD)), to_errors=beside_json)


def print_work_directory(path: Path, size: int) -> None:
    from clmin.output.edits import EDITED

    amount = f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{max(size / (1 << 20), 0.1):.1f} MiB"
    edits = f" or your edited files in {path / EDITED}/" * (path / EDITED).exists()
    say(f"{path} holds {amount}. It is not for sending; delete it when you no longer need --resume{edits}.")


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
            f"line {difference.line}: {difference.call} gave {difference.replayed}; the recording "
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
        say(f"{trace}:{found.line}: {found.call}: {found.message}{expected} {found.remedy} [{found.rule}]")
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
