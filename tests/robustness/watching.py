"""Starts clmin so that everything it leaves behind can be found."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

_PATIENCE_SECONDS = 120


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def processes_with(marker):
    """The command line of each live process that has the text there or in its environment, by id."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            command = (entry / "cmdline").read_bytes()
            if os.fsencode(marker) in command + (entry / "environ").read_bytes():
                found[int(entry.name)] = command.replace(b"\0", b" ").decode(errors="replace")
    return found


class Place:
    """A working directory with a TMPDIR of its own, whose name marks every process started here."""

    def __init__(self, directory):
        self.directory = directory
        self.temporary = directory / "temporary"
        self.temporary.mkdir()

    def start(self, *args, env=None):
        return subprocess.Popen(
            [sys.executable, "-m", "clmin", *map(str, args)],
            cwd=self.directory,
            env=os.environ | {"TMPDIR": str(self.temporary)} | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def processes(self):
        return processes_with(self.temporary)

    def wait_until_clean(self):
        wait_until(lambda: not self.processes() and not any(self.temporary.iterdir()))
