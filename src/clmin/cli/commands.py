"""The commands. Each imports what it needs when it runs, so that all of them start quickly."""

import functools
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand, TyperGroup

from clmin.cli import output
from clmin.cli.main import STARTED
from clmin.cli.options import Json, Verbose, with_option_groups
from clmin.cli.triage import triage
from clmin.errors import FAILED, INTERRUPTED, NOT_REPRODUCED, DidNotFail, MachineLacks
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.record.options import RecordOptions
from clmin.run.options import INCLUDE_PRIVATE, GoalOptions, RerunOptions, ShrinkOptions
from clmin.trace.reader import read_trace

if TYPE_CHECKING:
    from clmin.render.notes import Notes
    from clmin.rerun.application import Command as Recorded


class _PlainHelp:
    """typer shows a flag as if it took a `<bool>`."""

    def get_params(self, context: Any) -> Any:
        params = super().get_params(context)  # type: ignore[misc]
        for flag in (param for param in params if getattr(param, "is_flag", False)):
            flag.metavar = ""
        return params


class _Group(_PlainHelp, TyperGroup): ...


class _Command(_PlainHelp, TyperCommand): ...


app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
TracePath = Annotated[
    Path, Argument(metavar="TRACE", help="A trace from `clmin record`.", show_default=False)
]
Command = Annotated[list[str], Argument(metavar="-- CMD...", help="The application.", show_default=False)]
_COMMANDS: dict[str, Callable[..., int]] = {}


def _say_more(levels: int) -> None:
    if levels:
        from clmin.logs import verbosity

        verbosity.set(verbosity.get() + levels)


def _command(function: Callable[..., int]) -> None:
    """Lists a function that returns its exit code."""
    _COMMANDS[function.__name__] = function


def _register(function: Callable[..., int]) -> None:
    @functools.wraps(function)
    def exiting(**values: Any) -> None:
        _say_more(values["verbose"])
        raise typer.Exit(function(**values))

    # Everything after the application's name is the application's.
    takes_command = "command" in function.__annotations__
    app.command(cls=_Command, context_settings={"allow_interspersed_args": not takes_command})(
        with_option_groups(exiting)
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.say(f"clmin {version('clmin')}")
        raise typer.Exit


@app.callback()
def _before_command(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    verbose: Verbose = 0,
) -> None:
    """Shrinks a crash, a hang or a wrong result in OpenCL to a small program that a vendor can run.

    To see how, try `clmin demo`. For your own program: clmin run -- ./app
    """
    _say_more(verbose)


def _shrink(trace: Path, options: ShrinkOptions, as_json: bool, application: "Recorded | None" = None) -> int:
    from clmin.cli.progress import progress_display
    from clmin.session import open_session

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    session, notes = None, list["Notes"]()
    try:
        with progress_display() as watch, open_session(trace, options, application) as session:
            from clmin.commands.shrink import shrink

            result = shrink(session, watch, notes.append, session.started - STARTED)
    except DidNotFail as error:
        if as_json:
            output.print_json({"failure": None, "message": str(error)})
        raise
    if not as_json:
        output.print_work_directory(Path(os.path.relpath(session.work.path)), session.work.size())
    output.print_result(result, options.output, as_json, next(iter(notes), None))
    if result.stopped_early == "interrupted":
        return INTERRUPTED
    return 0 if result.is_reproduced else NOT_REPRODUCED


@_command
def demo(
    directory: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Where to write the result.")
    ] = Path("demo"),
    verbose: Verbose = 0,
) -> int:
    """See clmin at work on a real bug of PoCL's. No GPU is needed.

    Example: clmin demo
    """
    from clmin.commands.demo import demo

    return demo(directory, output.say)


@_command
def run(
    command: Command,
    shrinking: ShrinkOptions,
    recording: RecordOptions,
    rerunning: RerunOptions,
    json: Json = False,
    verbose: Verbose = 0,
) -> int:
    """Start here: record an application, shrink its failure, and look for a workaround.

    Example: clmin run -- java -jar app.jar
    """
    from clmin.commands.run import trace_to_shrink

    recording = replace(recording, stdout_to_stderr=json)
    trace, seconds = trace_to_shrink(command, shrinking, recording, output.print_recording)
    from clmin.rerun.application import Command as Recorded

    application = Recorded(
        tuple(command), recording, shrinking.machine.site.icd, seconds, rerunning.may_rerun
    )
    return _shrink(trace, shrinking, json, application)


@_command
def record(
    command: Command,
    recording: RecordOptions,
    site: SiteOptions,
    trace: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write the trace.")] = Path(
        "trace.jsonl"
    ),
    verbose: Verbose = 0,
) -> int:
    """Run an application, and record its OpenCL calls.

    Example: clmin record -o trace.jsonl -- ./app input.png
    """
    from clmin.commands.record import record

    output.print_recording(record(command, trace, recording, site))
    return 0


@_command
def shrink(trace: TracePath, shrinking: ShrinkOptions, json: Json = False, verbose: Verbose = 0) -> int:
    """Shrink a recorded trace to a C and a Python repro, with a report for the vendor.

    Example: clmin shrink trace.jsonl -o repro
    """
    return _shrink(trace, shrinking, json)


_command(triage)


@_command
def apply(
    file: Annotated[
        Path,
        Argument(metavar="FILE", help="A workaround, such as DIR.work/workaround.toml.", show_default=False),
    ],
    command: Command,
    verbose: Verbose = 0,
) -> int:
    """Run an application with a workaround that clmin found. The exit status is its own.

    Example: clmin apply repro.work/workaround.toml -- ./app
    """
    from clmin.commands.apply import apply

    # After FILE, the parser leaves every word as it is.
    apply(file, command[command[0] == "--" :], bool(verbose))


@_command
def replay(
    trace: TracePath,
    machine: MachineOptions,
    goal: GoalOptions,
    times: Annotated[int, Option(metavar="N", min=1, help="How many runs.")] = 1,
    verify: Annotated[
        bool, Option("--verify", help="Compare return codes and data with the recording.")
    ] = False,
    json: Json = False,
    verbose: Verbose = 0,
) -> int:
    """Replay a trace, and report how it ends and how often.

    Example: clmin replay trace.jsonl --times 20
    """
    from clmin.commands.replay import replay_trace

    result = replay_trace(read_trace(trace), times, verify, machine, goal)
    output.print_json(result) if json else output.print_replay(result, verify)
    return FAILED if result.failures or result.differences or result.stopped_early else 0


@_command
def show(
    trace: TracePath,
    object: Annotated[
        str | None, Option(metavar="NAME", help="Only calls that make or use it, e.g. mem3.")
    ] = None,
    function: Annotated[
        str | None, Option(metavar="NAME", help="Only this function; * matches anything.")
    ] = None,
    thread: Annotated[int | None, Option(metavar="N", help="Only this thread; 0 is the main one.")] = None,
    range: Annotated[
        str | None, Option(metavar="FIRST:LAST", help="Only these calls, counting from 1.")
    ] = None,
    all: Annotated[bool, Option("--all", help="List a long trace whole, not just its end.")] = False,
    json: Json = False,
    verbose: Verbose = 0,
) -> int:
    """List a trace's calls, with a summary.

    Example: clmin show trace.jsonl --object mem3
    """
    from clmin.commands.show import Selection, select_calls, summary

    loaded = read_trace(trace)
    shown, left_out = select_calls(loaded, Selection(object, function, thread, range, all))
    output.print_listing(shown, left_out, summary(loaded), json)
    return 0


@_command
def emit(
    trace: TracePath,
    machine: MachineOptions,
    directory: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Where to write the result.")
    ] = Path("repro"),
    no_run: Annotated[bool, Option("--no-run", help="Only write the repros.")] = False,
    zip: Annotated[bool, Option("--zip", help="Also write DIR.zip.")] = False,
    include_private: Annotated[bool, Option(*INCLUDE_PRIVATE.flags, help=INCLUDE_PRIVATE.help)] = False,
    json: Json = False,
    verbose: Verbose = 0,
) -> int:
    """Write the repros of a whole trace, without shrinking it. Your own code and data are withheld.

    Example: clmin emit trace.jsonl -o whole
    """
    from clmin.commands.emit import emit_trace

    options = ShrinkOptions(directory, machine, other_drivers=False, zip=zip, include_private=include_private)
    result = emit_trace(trace, options, run=not no_run)
    output.print_result(result, directory, json, is_shrunk=False)
    return 0


@_command
def check(trace: TracePath, json: Json = False, verbose: Verbose = 0) -> int:
    """Say which of OpenCL's rules a trace breaks. No driver is needed.

    Example: clmin check trace.jsonl
    """
    from clmin.commands.check import check_file

    checked = check_file(trace)
    if json:
        output.print_json({"violations": checked.violations, "never_released": checked.never_released})
    else:
        output.print_checked(checked, trace)
    return FAILED if checked.violations else 0


@_command
def doctor(
    machine: MachineOptions,
    export: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write the recorder's C sources and a Makefile to DIR instead."),
    ] = None,
    verbose: Verbose = 0,
) -> int:
    """Show the drivers and tools that clmin finds here, and what is missing.

    Example: clmin doctor
    """
    from clmin.commands.doctor import examine, export_sources

    if export:
        export_sources(export)
        output.say(f"Wrote the recorder's and the executor's sources to {export}; `make` builds them.")
        return 0
    items = examine(machine)
    output.print_table([(item.name, ("" if item.is_fine else "! ") + item.state) for item in items])
    return MachineLacks.exit_code if any(item.is_needed and not item.is_fine for item in items) else 0


def application() -> Callable[[], object]:
    # typer builds a validator for every option of every command, which takes longer than a short replay.
    for name in _COMMANDS.keys() & sys.argv[1:2] or _COMMANDS:
        _register(_COMMANDS[name])
    # On Windows it would expand patterns and variables, also among the application's own words.
    return functools.partial(app, windows_expand_args=False)
