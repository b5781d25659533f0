"""Runs a command under the recorder, here or on a target, until it fails or the attempts are used up."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from clmin.errors import BadInput
from clmin.hosts.addresses import open_target
from clmin.hosts.options import SiteOptions
from clmin.hosts.windows.machine import ThisWindows, WindowsMachine
from clmin.record.options import Recording, RecordOptions
from clmin.record.places import check_place
from clmin.record.remote import target_supervisor
from clmin.record.staging import finish_recording, staging_for
from clmin.record.supervision import Supervise, local_supervisor
from clmin.record.windows import windows_supervisor
from clmin.system import IS_WINDOWS


@contextmanager
def _supervisor(command: Sequence[str], options: RecordOptions, site: SiteOptions) -> Iterator[Supervise]:
    """Of several targets, the first records."""
    if not (site.targets or IS_WINDOWS):
        with local_supervisor(command, options, site) as supervise:
            yield supervise
        return
    options = replace(options, sync=options.sync or site.reboot_is_failure)
    machine = open_target(site.targets[0], site, options.sync) if site.targets else ThisWindows()
    with closing(machine):
        if isinstance(machine, WindowsMachine):
            yield windows_supervisor(machine, command, options, site)
        else:
            with target_supervisor(machine, command, options, site) as supervise:
                yield supervise


def record(
    command: Sequence[str], output: Path, options: RecordOptions, site: SiteOptions, aside: Path | None = None
) -> Recording:
    """With `aside`, the trace goes there if the one at `output` ended worse. Its name must be no longer."""
    if not command or not (site.targets or shutil.which(command[0])):
        raise BadInput(f"{command[0] if command else 'no command'}: not found, or not executable")
    for place in filter(None, (output, aside)):
        check_place(place)
    with _supervisor(command, options, site) as supervise:
        for attempt in range(1, options.attempts + 1):
            with staging_for(output) as staged:
                is_last = attempt == options.attempts
                if recording := finish_recording(staged, output, supervise(staged), is_last, aside):
                    return recording
    raise AssertionError("the last attempt is always kept")
