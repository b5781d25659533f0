"""Runs a command under the recorder, here or on a target, until it fails or the attempts are used up."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from clmin.errors import BadInput
from clmin.hosts.options import SiteOptions
from clmin.record.options import Recording, RecordOptions
from clmin.record.remote import target_supervisor
from clmin.record.staging import finish_recording, staging_for
from clmin.record.supervision import local_supervisor


def record(command: Sequence[str], output: Path, options: RecordOptions, site: SiteOptions) -> Recording:
    if not command or not (site.targets or shutil.which(command[0])):
        raise BadInput(f"{command[0] if command else 'no command'}: not found, or not executable")
    if output.is_dir() or not os.access(output.absolute().parent, os.W_OK):
        raise BadInput(f"{output}: cannot write a trace there")
    with (target_supervisor if site.targets else local_supervisor)(command, options, site) as supervise:
        for attempt in range(1, options.attempts + 1):
            with staging_for(output) as staged:
                is_last = attempt == options.attempts
                if recording := finish_recording(staged, output, supervise(staged), keep_passing=is_last):
                    return recording
    raise AssertionError("the last attempt is always kept")
