"""Hands a source to C-Vise, whose test script asks this process about each candidate."""

import contextlib
import errno
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from select import select

from clmin.kernel.tokens import count_tokens

_SOURCE = "kernel.cl"
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1

# A shell and two FIFOs start faster than any client of a socket. The script opens its FIFO both ways, so
# that the answer neither blocks nor is lost whoever comes first, and C-Vise may kill it at any time.
_SCRIPT = """#!/bin/sh
mkfifo verdict && exec 3<>verdict || exit 1
pwd > {requests}
read -r verdict <&3
exit "$verdict"
"""


def reduce_with_cvise(
    text: str, is_interesting: Callable[[str], bool], jobs: int, seconds: float | None
) -> str:
    """The smallest interesting source that C-Vise finds in the time, or `text`.

    `is_interesting` is called from up to `jobs` threads at once, and not for `text` itself.
    """
    program = shutil.which("cvise")
    if program is None:
        raise FileNotFoundError(errno.ENOENT, "C-Vise is not installed", "cvise")
    judge = _Judge(text, is_interesting)
    with tempfile.TemporaryDirectory(prefix="clmin-cvise-", ignore_cleanup_errors=True) as name:
        directory = Path(name)
        (directory / _SOURCE).write_bytes(text.encode(errors="surrogateescape"))
        script = directory / "test.sh"
        script.write_text(_SCRIPT.format(requests=shlex.quote(str(directory / "requests"))))
        script.chmod(0o700)
        os.mkfifo(directory / "requests", 0o600)
        with open(directory / "requests", "r+b", buffering=0) as requests, ThreadPoolExecutor(jobs) as pool:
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
                _serve(process, requests.fileno(), lambda place: pool.submit(judge.answer, place), seconds)
            finally:
                _stop(process)
                pool.shutdown(cancel_futures=True)
    return judge.best


class _Judge:
    """Keeps the best source itself: C-Vise's own file may be half written when the time is up."""

    def __init__(self, text: str, is_interesting: Callable[[str], bool]) -> None:
        self.best = text
        self._is_interesting = is_interesting
        self._verdicts = {text: True}
        self._lock = threading.Lock()

    def answer(self, directory: Path) -> None:
        try:
            text = (directory / _SOURCE).read_bytes().decode(errors="surrogateescape")
        except OSError:  # C-Vise has lost interest in it
            return
        if text not in self._verdicts:
            self._verdicts[text] = self._is_interesting(text)
        if self._verdicts[text]:
            with self._lock:
                self.best = min(self.best, text, key=lambda source: (count_tokens(source), len(source)))
        with contextlib.suppress(OSError):
            fifo = os.open(directory / "verdict", os.O_WRONLY | os.O_NONBLOCK)
            with open(fifo, "wb", buffering=0) as verdict:
                verdict.write(b"0\n" if self._verdicts[text] else b"1\n")


def _serve(
    process: subprocess.Popen[bytes],
    requests: int,
    submit: Callable[[Path], Future[None]],
    seconds: float | None,
) -> None:
    deadline = None if seconds is None else time.monotonic() + seconds
    answers: list[Future[None]] = []
    unread = b""
    while process.poll() is None and (deadline is None or time.monotonic() < deadline):
        if select([requests], [], [], _POLL_SECONDS)[0]:
            *lines, unread = (unread + os.read(requests, 65536)).split(b"\n")
            answers += [submit(Path(os.fsdecode(line))) for line in lines]
        for answer in [answer for answer in answers if answer.done()]:
            answers.remove(answer)
            answer.result()  # raises what the predicate raised


def _stop(process: subprocess.Popen[bytes]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
