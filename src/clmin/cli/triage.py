"""`clmin triage`: its options, and its output."""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from clmin.cli import output as terminal
from clmin.cli.options import Json, Verbose
from clmin.errors import BadInput
from clmin.record.options import RecordOptions
from clmin.run.options import ShrinkOptions
from clmin.text import counted, one_line

if TYPE_CHECKING:
    from clmin.commands.triage.summary import GroupSummary, Summary

_SHOWN_UNGROUPED = 10


def triage(
    inputs: Annotated[
        list[str],
        Argument(metavar="TRACE... | -- CMD...", help="Traces, or a test runner.", show_default=False),
    ],
    shrinking: ShrinkOptions,
    recording: RecordOptions,
    # It takes the place of the shrink's own option, for the sake of another default.
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Where to write the summary and the repros.")
    ] = Path("triage"),
    json: Json = False,
    verbose: Verbose = 0,
) -> int:
    """Group many failures, and shrink one of each. --budget is for each shrink, and -j for all together.

    Example: clmin triage -o bugs -- ctest
    """
    if sys.platform == "win32":
        raise BadInput("`clmin triage` does not run on Windows; run it on Linux, with --target")
    from clmin.cli.triage_progress import triage_display
    from clmin.commands.triage.run import triage_command, triage_traces

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The parser drops the `--`.
    command = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    if command and command != inputs:
        raise BadInput("give either traces, or a command after --")
    with triage_display() as observer:
        if command:
            summary = triage_command(command, shrinking, replace(recording, stdout_to_stderr=json), observer)
        else:
            summary = triage_traces([Path(name) for name in inputs], shrinking, observer)
    if json:
        sys.stdout.write(summary.to_json())
        for line in (line for group in summary.groups for line in _before_sending(group, output)):
            terminal.say(line, to_errors=True)
    else:
        _print_summary(summary, output)
    return summary.exit_code


def _before_sending(group: "GroupSummary", directory: Path) -> list[str]:
    from clmin.output.directory import WITHHELD
    from clmin.render.screen import privacy_lines

    if not (group.result and group.directory and group.work):
        return []
    lines = privacy_lines(
        group.result, directory / group.directory, os.path.relpath(Path(group.work, WITHHELD))
    )
    stop = group.result.stopped_early
    return [f"Shrinking stopped early ({stop}), so a smaller repro may exist."] * bool(stop) + lines


def _print_summary(summary: "Summary", directory: Path) -> None:
    from clmin.commands.triage.destination import PAGE
    from clmin.commands.triage.page import STATES, caveats, totals

    for number, group in enumerate(summary.groups, start=1):
        lines = [group.detail, *caveats(group), group.outcome()]
        if group.result and group.directory:
            lines[-1] = f"{directory / group.directory}/: {group.outcome()}; fault: {group.result.fault}"
        terminal.say(one_line(f"{number}. {group.title} ({counted(len(group.traces), 'trace')})"))
        for line in filter(None, [*lines, *_before_sending(group, directory)]):
            terminal.say(f"  {one_line(line)}")
    left_out = [entry for entry in summary.ungrouped if entry.state not in ("passed", "waiting")]
    for entry in left_out[:_SHOWN_UNGROUPED]:
        terminal.say(one_line(f"{entry.trace} {STATES[entry.state]}: {entry.reason.splitlines()[0]}"))
    terminal.say(totals(summary))
    resume = "Add --resume to go on. " * (summary.status != "done")
    terminal.say(f"{resume}{directory / PAGE} lists every trace; unlike the repros, it is not for sending.")
