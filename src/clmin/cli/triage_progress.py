"""Shows a triage as it goes: a line for each step that ends, and on a terminal those that are running."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from clmin.cli.output import say
from clmin.commands.triage.cases import Case, Overview
from clmin.commands.triage.run import Activity, Observer
from clmin.logs import verbosity
from clmin.text import counted, one_line, printable

_LONGEST_COMMAND = 60


def _label(case: Case) -> str:
    """The names of a runner's traces say little, so the command is added."""
    command = case.overview.command if isinstance(case.overview, Overview) else ()
    words = shlex.join(Path(word).name or word for word in command)[:_LONGEST_COMMAND]
    return one_line(case.path.name + (f" ({words})" if words else ""))


def _count(activity: Activity) -> str:
    return f"{activity.phase} {activity.done:,}/{activity.total:,}"


class _Lines(Observer):
    def __init__(self) -> None:
        self._said: set[str] = set()

    def _print(self, line: str) -> None:
        say(line, to_errors=True)

    def ended(self, activity: Activity, case: Case, outcome: str) -> None:
        if outcome:
            self._print(f"{_count(activity)} | {_label(case)}: {one_line(outcome)}")

    def say(self, line: str) -> None:
        # Every step would repeat a warning about the machine.
        if verbosity.get() or line not in self._said:
            self._said.add(line)
            self._print(line)


class _Live(_Lines):
    def __init__(self) -> None:
        super().__init__()
        # Refreshing by itself takes a thread.
        self.live = Live(
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def _print(self, line: str) -> None:
        self.live.console.print(Text(printable(line)), soft_wrap=True)

    def show(self, activity: Activity) -> None:
        lines = [_count(activity)]
        for case, now in activity.running:
            state = (
                f"{counted(now.calls, 'call')}, {now.seconds:.0f} s, {now.step.replace('_', ' ')}"
                if now
                else ""
            )
            lines.append(f"  {_label(case)}{state and ': '}{state}")
        # Not before now, since the runner writes to the terminal too.
        self.live.start()
        self.live.update(Text("\n".join(lines), no_wrap=True, overflow="ellipsis"), refresh=True)


@contextmanager
def triage_display() -> Iterator[Observer]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    display = _Live()
    try:
        yield display
    finally:
        display.live.stop()
