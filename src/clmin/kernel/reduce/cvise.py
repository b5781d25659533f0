"""Hands a source to C-Vise, whose test script asks this process about each candidate."""

import contextlib
import errno
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from select import select

_SOURCE = "kernel.cl"
_POLL_SECONDS = 0.03
_GRACE_SECONDS = 1

# A shell and two FIFOs start faster than any client of a socket. The script opens its FIFO both ways, so
# that the answer neither blocks nor is lost whoever comes first, and C-Vise may kill it at any time.
_SCRIPT = """#!/bin/sh
mkfifo verdict && exec 3<>verdict || exit 1
pwd > {requests}
read -r verdict <&3
exit "$verdict"
"""


def reduce_with_cvise(text: str, which_fail: Callable[[Sequence[str]], Sequence[bool]], jobs: int) -> None:
    """Runs C-Vise to its end, or until `which_fail` raises.

    `which_fail` gets up to `jobs` new sources at once, and keeps what it likes of them: C-Vise's own file
    may be half written when it is stopped.
    """
    program = shutil.which("cvise")
    if program is None:
        raise FileNotFoundError(errno.ENOENT, "C-Vise is not installed", "cvise")
    with tempfile.TemporaryDirectory(prefix="clmin-cvise-", ignore_cleanup_errors=True) as name:
        directory = Path(name)
        (directory / _SOURCE).write_bytes(text.encode(errors="surrogateescape"))
        script = directory / "test.sh"
        script.write_text(_SCRIPT.format(requests=shlex.quote(str(directory / "requests"))))
        script.chmod(0o700)
        os.mkfifo(directory / "requests", 0o600)
        with open(directory / "requests", "r+b", buffering=0) as requests:
            process = subprocess.Popen(
                [program, "--n", str(jobs), "--tidy", "--skip-key-off", str(script), _SOURCE],
                cwd=directory,
                env=os.environ | {"TMPDIR": name},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            try:
                verdicts = {text: True}
                for asked in _requests(process, requests.fileno(), jobs):
                    new = list(dict.fromkeys(source for source in asked.values() if source not in verdicts))
                    verdicts.update(zip(new, which_fail(new), strict=True))
                    for place, source in asked.items():
                        _answer(place, verdicts[source])
            finally:
                stop_group(process, signal.SIGTERM, _GRACE_SECONDS)


def _requests(process: subprocess.Popen[bytes], fifo: int, jobs: int) -> Iterator[dict[Path, str]]:
    """The tests that are waiting, by directory. It waits a moment for `jobs` of them, and no longer."""
    unread = b""
    while process.poll() is None:
        while unread.count(b"\n") < jobs and select([fifo], [], [], _POLL_SECONDS)[0]:
            unread += os.read(fifo, 65536)
        *lines, unread = unread.split(b"\n")
        asked = {}
        for place in (Path(os.fsdecode(line)) for line in lines):
            with contextlib.suppress(OSError):  # C-Vise has lost interest in it
                asked[place] = (place / _SOURCE).read_bytes().decode(errors="surrogateescape")
        yield asked


def _answer(place: Path, fails: bool) -> None:
    with contextlib.suppress(OSError):
        fifo = os.open(place / "verdict", os.O_WRONLY | os.O_NONBLOCK)
        with open(fifo, "wb", buffering=0) as verdict:
            verdict.write(b"0\n" if fails else b"1\n")


def stop_group(process: subprocess.Popen[bytes], first_signal: int, grace_seconds: float) -> None:
    for number in (first_signal, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(grace_seconds)
