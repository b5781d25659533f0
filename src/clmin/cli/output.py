"""What the commands print."""

import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from clmin.record.launcher import Recording
from clmin.text import one_line, printable

if TYPE_CHECKING:
    from clmin.commands.replaying import ReplayResult
    from clmin.emit.result import Result

_SHOWN_REPRO_LINES = 150
_SHOWN_DIFFERENCES = 5
_NEXT_STEPS = {
    "driver": "Next: paste {report} into the vendor's tracker, and attach the rest of {directory}.",
    "application": "Next: mend the application as above; {report} has the details.",
    "unknown": "Next: read {report}. If you can rule out what it lists, send {directory} to the vendor.",
}


def say(text: str, to_errors: bool = False) -> None:
    print(printable(text), file=sys.stderr if to_errors else sys.stdout, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def print_recording(recording: Recording) -> None:
    ending = recording.ending
    if ending is None:
        how = "how its process ended is not known"
    elif ending.kind == "pass" or (ending.kind == "exit" and not ending.call):
        how = f"the application exited with status {ending.status or 0}"
    else:
        is_outside = not ending.call and ending.thread != "driver"
        how = f"the application ended with: {ending.headline()}{', outside any OpenCL call' * is_outside}"
    say(f"Recorded {recording.calls:,} calls in {recording.path}; {how}.", to_errors=True)
    if recording.cut_short:
        say("The trace was cut short: there was no room for the rest.", to_errors=True)
    if recording.others:
        say(f"Other processes used OpenCL too: {shlex.join(map(str, recording.others))}", to_errors=True)


def _print_code(code: str) -> None:
    if not sys.stdout.isatty():
        say(code)
        return
    from rich.console import Console
    from rich.syntax import Syntax

    Console().print(Syntax(printable(code), "c", theme="ansi_dark", word_wrap=True))


def print_result(result: "Result", directory: Path, is_shrunk: bool = True) -> None:
    from clmin.emit.report import rate_in_words, title, warnings

    code = (directory / "repro.c").read_text()
    if is_shrunk and code.count("\n") <= _SHOWN_REPRO_LINES:
        _print_code(code)
    calls = f"{result.calls_before:,} calls" + (f" shrunk to {result.calls_after:,}" if is_shrunk else "")
    lines = [
        title(result),
        f"{calls}, with {result.replays:,} replays in {result.seconds:.1f} s",
        f"  {directory / 'repro.c'}: {rate_in_words(result.repro_c)}",
        f"  {directory / 'repro.py'}: {rate_in_words(result.repro_py)}",
        *(f"  on {other.platform} {other.version}: {other.outcome}" for other in result.other_drivers),
        *result.conditions,
        *(
            f"Warning: {warning}"
            for warning in warnings(result)
            if result.failure.kind != "pass" or "repro." not in warning
        ),
    ]
    if result.failure.kind != "pass":
        lines += [f"Fault: {result.fault}", *(f"  {reason}" for reason in result.reasons)]
        lines.append(
            _NEXT_STEPS[result.fault].format(report=directory / "report.md", directory=f"{directory}/")
        )
    say(
        "\n".join(
            line[:2] + one_line(line[2:]) if line.startswith("  ") else one_line(line) for line in lines
        )
    )


def print_replay(result: "ReplayResult", verify: bool) -> None:
    if result.output.strip():
        say(result.output.rstrip(), to_errors=True)
    for outcome, count in result.outcomes.items():
        say(f"{one_line(outcome)}: {count} of {result.runs} runs")
    if 0 < result.failures < result.runs:
        say(
            f"Fails in {result.rate:.0%} of runs (95% interval: {result.interval[0]:.0%} to "
            f"{result.interval[1]:.0%})."
        )
    for difference in result.differences[:_SHOWN_DIFFERENCES]:
        say(
            f"line {difference.line}: {difference.call} gave {difference.replayed}; the recording "
            f"has {difference.recorded}"
        )
    if verify:
        say(
            f"{len(result.differences):,} of {result.compared:,} return codes and reads differ "
            "from the recording."
        )


def print_summary(summary: dict[str, Any], ending: str | None) -> None:
    commonest = ", ".join(f"{name} {count:,}" for name, count in list(summary["functions"].items())[:5])
    lines = {
        "calls": f"{summary['calls']:,}, of which {summary['errors']:,} returned an error",
        "threads": str(summary["threads"]),
        "commonest": commonest,
        "command": shlex.join(summary["command"]),
        "driver": "; ".join(about["name"] for about in summary["devices"].values() if "name" in about),
        "in flight": ", ".join(summary["in_flight"]),
        "lossy": "; ".join(summary["lossy"]),
        "ending": ending,
    }
    print_table([(name, one_line(value)) for name, value in lines.items() if value])


def print_table(rows: Sequence[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in rows) + 2
    for name, value in rows:
        say(name.ljust(width) + value.replace("\n", "\n" + " " * width))
