"""The main job: checks its input, opens the work directory and the machine, and runs the shrink."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from clmin.commands.options import ShrinkOptions
from clmin.commands.progress import Progress
from clmin.commands.work_directory import WorkDirectory
from clmin.emit.directory import check_destination
from clmin.emit.result import Result
from clmin.errors import BadInput, MachineLacks
from clmin.replay.installed import list_other_drivers
from clmin.replay.machine import open_machine, runs_on_cpu
from clmin.trace.model import Trace
from clmin.trace.races import has_races
from clmin.trace.reader import read_trace


def shrink_trace(
    source: Path | Trace, options: ShrinkOptions, watch: Callable[[Progress], None] = lambda progress: None
) -> Result:
    started = time.monotonic()
    trace = source if isinstance(source, Trace) else read_trace(source)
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
        with open_machine(machine_options, trace) as machine:
            machine.start()
            others = list_other_drivers(machine, options.other_drivers, options.also)
            # Imported only now, so that the workers load their drivers meanwhile.
            from clmin.commands.shrink_run import ShrinkRun

            shrink = ShrinkRun(trace, _identity(source, options), options, machine, work, watch, started)
            return shrink.run(others)


def recording_path(options: ShrinkOptions) -> Path:
    """Where `clmin run` keeps its recording: beside DIR, since it is not for sending."""
    with WorkDirectory(options.output) as work:
        check_destination(options.output, work.path, None)
        return Path(os.path.relpath(work.path / "trace.jsonl"))


def _identity(source: Path | Trace, options: ShrinkOptions) -> str:
    """Tells a checkpoint of this trace and goal from any other."""
    # Only what was given, so that a release with more options still knows the checkpoint.
    given = {name: str(value) for name, value in vars(options.goal).items() if value is not None}
    given.pop("timeout", None)
    digest = hashlib.sha256(repr(sorted(given.items())).encode())
    if isinstance(source, Trace):
        digest.update(repr([(call.function.name, call.uses) for call in source.calls]).encode())
    elif source.is_file():
        with source.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()[:12]
