"""A temporary directory that goes away even when clmin is killed."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from clmin.errors import MachineLacks

# Waits for its input to close, which the kernel does for us however clmin ends. The second try is for
# files that dying replays were still writing.
_JANITOR = """trap "" INT TERM HUP
remove() { rm -rf -- "$1" || { chmod -R u+rwx -- "$1"; rm -rf -- "$1"; }; }
read line; remove "$1"; [ "$line" ] || { sleep 0.5; remove "$1"; }"""


def executable_temporary_directory() -> str:
    """Returns TMPDIR, or another place if that is mounted noexec: drivers load the kernels they build."""
    places = (tempfile.gettempdir(), "/var/tmp", os.path.expanduser("~/.cache"))
    for place in places:
        if os.access(place, os.W_OK | os.X_OK) and not os.statvfs(place).f_flag & os.ST_NOEXEC:
            return place
    raise MachineLacks(f"{places[0]} is on a noexec mount, where no repro can run; set TMPDIR to another")


class Scratch:
    def __init__(self, parent: str | None = None) -> None:
        try:
            self.path = Path(parent or tempfile.gettempdir(), f"clmin-{os.urandom(8).hex()}").resolve()
            self._janitor = subprocess.Popen(
                ["/bin/sh", "-c", _JANITOR, "clmin-janitor", self.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}".rstrip(":")},
                start_new_session=True,
            )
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
