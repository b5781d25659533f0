"""The first half of `clmin run`: a recording in DIR.work, for the shrink that follows."""

import importlib
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from clmin.commands.record import record
from clmin.output.directory import check_destination
from clmin.output.work_directory import WorkDirectory
from clmin.record.options import Recording, RecordOptions
from clmin.run.options import ShrinkOptions


def trace_to_shrink(
    command: Sequence[str],
    shrinking: ShrinkOptions,
    recording: RecordOptions,
    announce: Callable[[Recording], None],
) -> tuple[Path, float]:
    """Records the command, unless its shrink is resumed. Returns the trace, and the time it took or 0."""
    with WorkDirectory(shrinking.output) as work:
        check_destination(shrinking.output, work.path, None)
    if shrinking.resume and (path := work.recording_to_resume()):
        return path, 0
    # The stages load while the application runs. Ctrl-C cannot break another thread's import.
    threading.Thread(target=importlib.import_module, args=("clmin.commands.shrink",), daemon=True).start()
    first, aside = work.recordings
    announce(made := record(command, first, recording, shrinking.machine.site, aside))
    return made.path, made.seconds
