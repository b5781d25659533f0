"""Checks a shrink's input, and opens its work directory and its machine."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from clmin.errors import BadInput, MachineLacks
from clmin.hosts.machine import Machine, open_machine
from clmin.hosts.other_drivers import OtherDrivers, list_other_drivers
from clmin.hosts.scratch import Scratch, executable_temporary_directory
from clmin.logs import events_written_to
from clmin.output.directory import check_destination
from clmin.output.work_directory import WorkDirectory
from clmin.replay.devices import runs_on_cpu
from clmin.rerun.application import Application, Command
from clmin.run.options import GoalOptions, ShrinkOptions
from clmin.trace.ending import crash_of
from clmin.trace.model import Trace
from clmin.trace.races import has_races
from clmin.trace.source import TraceSource
from clmin.trace.writer import trace_files


@dataclass(frozen=True)
class Session:
    trace: Trace  # of a long recording that ends in a crash, an excerpt
    whole: Callable[[], Trace]
    identities: Sequence[str]  # what a checkpoint of this trace and goal may be called; the first is written
    options: ShrinkOptions
    machine: Machine
    work: WorkDirectory
    others: OtherDrivers
    started: float
    command: Sequence[str] = ()  # never from a trace
    application: Application | None = None  # where it may be asked


@contextmanager
def open_session(
    source: Path | Trace, options: ShrinkOptions, command: Command | None = None
) -> Iterator[Session]:
    """Returns while the workers still load their drivers."""
    started = time.monotonic()
    trace, whole = (source, lambda: source) if isinstance(source, Trace) else _read(source, options.goal)
    if options.use_cvise and not shutil.which("cvise"):
        raise MachineLacks(
            "--kernel-reducer cvise: C-Vise is not installed; on Debian or Ubuntu: apt-get install cvise"
        )
    for icd in options.also:
        if not icd.is_file():
            raise BadInput(f"--also: {icd}: no such file")
    machine_options = options.machine
    # Threads that are to race need the processors to themselves.
    if machine_options.jobs is None and trace.threads and has_races(trace):
        machine_options = replace(machine_options, jobs=1)
    with WorkDirectory(options.output, options.sync or not runs_on_cpu(trace)) as work:
        check_destination(options.output, work.path, source if isinstance(source, Path) else None)
        events = events_written_to(work.path / "events.jsonl", append=options.resume)
        with events, open_machine(machine_options, trace, (options.goal.reference, *options.also)) as machine:
            others = list_other_drivers(machine, options.goal.reference, options.also, options.other_drivers)
            identities = _identities(source, whole, options.goal)
            with _application(command, trace, options) as application:
                words = command.words if command else ()
                yield Session(
                    trace, whole, identities, options, machine, work, others, started, words, application
                )


@contextmanager
def _application(
    command: Command | None, trace: Trace, options: ShrinkOptions
) -> Iterator[Application | None]:
    """It can judge only a failure that it shows itself, and only on this machine."""
    goal, site = options.goal, options.machine.site
    shows_failure = goal.match is not None or not (trace.ending is None or trace.ending.is_pass)
    is_here = not (site.targets or site.runner or site.library)
    if (
        not (command and command.may_rerun is not False and shows_failure and is_here)
        or goal.leak
        or goal.test
    ):
        yield None
        return
    with Scratch(executable_temporary_directory()) as scratch:
        yield Application(command, trace, scratch.path, goal.match)


def _read(path: Path, goal: GoalOptions) -> tuple[Trace, Callable[[], Trace]]:
    """A crash is at the end of a trace; any other failure may be anywhere."""
    file = TraceSource(path)
    part = file.excerpt() if replace(goal, timeout=None) == GoalOptions() else file.whole
    crash = crash_of(part)
    is_at_end = crash.stops_the_process if crash else any(call.in_flight for call in part.calls)
    return part if is_at_end else file.whole, lambda: file.whole


def _identities(source: Path | Trace, whole: Callable[[], Trace], goal: GoalOptions) -> list[str]:
    # Only what was given, so that a release with more options still knows the checkpoint.
    given = {
        name: str(Path(value) if name == "reference" else value)
        for name, value in vars(goal).items()
        if value is not None and value is not False and name != "timeout"
    }
    digest = hashlib.sha256(repr(sorted(given.items())).encode())
    if isinstance(source, Path) and source.is_file():
        with source.open("rb") as file:
            return [hashlib.file_digest(file, lambda: digest).hexdigest()[:12]]
    # Released checkpoints of a trace in memory go by its calls' outline, and those of a pipe by nothing.
    trace, outline = whole(), digest.copy()
    if source is trace:
        outline.update(repr([(call.function.name, call.uses) for call in trace.calls]).encode())
    digest.update(trace_files(trace)["trace.jsonl"])
    return [digest.hexdigest()[:12], outline.hexdigest()[:12]]
