"""Runs a command under the recorder, here or on a target, until it fails or the attempts are used up."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from clmin.errors import BadInput
from clmin.hosts.options import SiteOptions
from clmin.record.options import Recording, RecordOptions
from clmin.record.places import check_place
from clmin.record.remote import target_supervisor
from clmin.record.staging import finish_recording, staging_for
from clmin.record.supervision import local_supervisor


def record(
    command: Sequence[str], output: Path, options: RecordOptions, site: SiteOptions, aside: Path | None = None
) -> Recording:
    """With `aside`, the trace goes there if the one at `output` ended worse. Its name must be no longer."""
    if not command or not (site.targets or shutil.which(command[0])):
        raise BadInput(f"{command[0] if command else 'no command'}: not found, or not executable")
    for place in filter(None, (output, aside)):
        check_place(place)
    with (target_supervisor if site.targets else local_supervisor)(command, options, site) as supervise:
        for attempt in range(1, options.attempts + 1):
            with staging_for(output) as staged:
                is_last = attempt == options.attempts
                if recording := finish_recording(staged, output, supervise(staged), is_last, aside):
                    return recording
    raise AssertionError("the last attempt is always kept")
