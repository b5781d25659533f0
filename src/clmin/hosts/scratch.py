"""A temporary directory that goes away even when clmin is killed."""

import os
import subprocess
from pathlib import Path
from subprocess import PIPE
from typing import Self

from clmin.errors import MachineLacks

# The second try is for files that dying replays were still writing.
_REMOVAL = """remove() { rm -rf -- "$1" || { chmod -R u+rwx -- "$1"; rm -rf -- "$1"; }; }
remove "$1"; [ "$line" ] || { sleep 0.5; remove "$1"; }"""


def start_janitor(script: str, *arguments: str) -> "subprocess.Popen[bytes]":
    """Runs the script once its input closes, which the kernel sees to however clmin ends."""
    waiting = f'trap "" INT TERM HUP; PATH="$PATH:{os.defpath}"; read line; {script}'
    command, quiet = ["/bin/sh", "-c", waiting, "clmin-janitor", *arguments], subprocess.DEVNULL
    return subprocess.Popen(command, stdin=PIPE, stdout=quiet, stderr=quiet, start_new_session=True)


def _temporary_directory() -> str:
    # tempfile would test it with a file, which a kill at that moment leaves behind.
    return os.environ.get("TMPDIR") or "/tmp"


def executable_temporary_directory() -> str:
    """Returns TMPDIR, or another place if that is mounted noexec: drivers load the kernels they build."""
    places = (_temporary_directory(), "/var/tmp", os.path.expanduser("~/.cache"))
    for place in places:
        if os.access(place, os.W_OK | os.X_OK) and not os.statvfs(place).f_flag & os.ST_NOEXEC:
            return place
    raise MachineLacks(f"{places[0]} is on a noexec mount, where no repro can run; set TMPDIR to another")


class Scratch:
    def __init__(self, parent: str | None = None) -> None:
        try:
            self.path = Path(parent or _temporary_directory(), f"clmin-{os.urandom(8).hex()}").resolve()
            self._janitor = start_janitor(_REMOVAL, str(self.path))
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
