"""A temporary directory that goes away even when clmin is killed."""

import os
import subprocess
from pathlib import Path
from subprocess import PIPE
from typing import Self

from clmin import timeouts
from clmin.errors import MachineLacks
from clmin.native.build import binaries
from clmin.system import APART, IS_WINDOWS, can_hold_programs, temporary_directory

# The second try is for files that dying replays were still writing.
_REMOVAL = """remove() { rm -rf -- "$1" || { chmod -R u+rwx -- "$1"; rm -rf -- "$1"; }; }
remove "$1"; [ "$line" ] || { sleep 0.5; remove "$1"; }"""


def _start(janitor: list[str]) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        janitor, stdin=PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **APART
    )


def start_janitor(script: str, *arguments: str) -> "subprocess.Popen[bytes]":
    """Runs the script once its input closes, which the kernel sees to however clmin ends."""
    waiting = f'trap "" INT TERM HUP; PATH="$PATH:{os.defpath}"; read line; {script}'
    return _start(["/bin/sh", "-c", waiting, "clmin-janitor", *arguments])


def dismiss_janitor(janitor: "subprocess.Popen[bytes]") -> bool:
    """Has it do its work on another machine now. Returns whether it did, or had done before."""
    if janitor.returncode is not None:
        return True
    try:
        janitor.communicate(timeout=timeouts.REPLY)
    except subprocess.TimeoutExpired:
        janitor.kill()
    return not janitor.wait()


def _start_removal(directory: Path) -> "subprocess.Popen[bytes]":
    if IS_WINDOWS:
        return _start([str(binaries().executor), "remove", str(directory)])
    return start_janitor(_REMOVAL, str(directory))


def executable_temporary_directory() -> str:
    """Returns TMPDIR, or another place if that is mounted noexec: drivers load the kernels they build."""
    places = (temporary_directory(), "/var/tmp", os.path.expanduser("~/.cache"))
    for place in places:
        if can_hold_programs(place):
            return place
    raise MachineLacks(f"{places[0]} is on a noexec mount, where no repro can run; set TMPDIR to another")


class Scratch:
    def __init__(self, parent: str | None = None) -> None:
        try:
            self.path = Path(parent or temporary_directory(), f"clmin-{os.urandom(8).hex()}").resolve()
            self._janitor = _start_removal(self.path)
            self.path.mkdir(mode=0o700)
        except OSError as error:
            raise MachineLacks(f"cannot make a temporary directory: {error.strerror}; set TMPDIR") from None

    def close(self) -> None:
        if self._janitor.returncode is None:
            self._janitor.communicate(b"done\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
