"""Runs a command under the recorder and the supervisor, on a Windows machine."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from clmin.errors import MachineLacks
from clmin.hosts.options import SiteOptions
from clmin.hosts.windows.machine import WindowsMachine
from clmin.native.systems import WINDOWS
from clmin.record.options import RecordOptions
from clmin.record.supervision import Supervise, recorder_variables, relay_errors, time_limit
from clmin.replay.outcome import Outcome, parse_report
from clmin.system import APART, IS_WINDOWS


def _program(word: str, machine: WindowsMachine) -> str:
    """A shell would also try each of PATHEXT; and Wine cannot start a program by its Linux name."""
    if IS_WINDOWS:
        return os.path.abspath(shutil.which(word) or word)
    return machine.name_of(Path(word)) if machine.is_near and os.path.isfile(word) else word


def windows_supervisor(
    machine: WindowsMachine, command: Sequence[str], options: RecordOptions, site: SiteOptions
) -> Supervise:
    recorder, words = machine.send(machine.parts.recorder), (_program(command[0], machine), *command[1:])
    chosen = machine.chosen_driver(replace(site, library=None))
    driver = [f"{name}={value}" for name, value in chosen.items() if value]
    limit = time_limit(options)

    def supervise(trace: Path) -> Outcome:
        report = f"{machine.directory}/report-{os.urandom(4).hex()}"
        with machine.mirroring(trace.parent) as there:
            place = str(PureWindowsPath(there, trace.name))
            variables = [
                f"{WINDOWS.preload_variable}={recorder}",
                *recorder_variables(place, options),
                *driver,
            ]
            supervisor = subprocess.Popen(
                machine.command("watch", report, limit, *variables, "--", *words),
                env=machine.environment,
                stdout=sys.stderr.fileno() if options.stdout_to_stderr else None,
                stderr=subprocess.PIPE,
                **({} if machine.is_near else APART),
            )
            # ssh cannot pass Ctrl-C on. Hanging up ends the application, and leaves its trace.
            output = relay_errors(supervisor, None if machine.is_near else lambda *_: supervisor.terminate())
        if not (said := machine.ask("print", report).stdout) and not any(trace.parent.iterdir()):
            raise MachineLacks(f"the supervisor died: {output[-300:]}")
        return replace(parse_report(said.decode(errors="replace")), output=output)

    return supervise
