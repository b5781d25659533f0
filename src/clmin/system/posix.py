"""Linux and FreeBSD."""

import sys

assert sys.platform != "win32"

import fcntl
import os
import select
import shlex
import signal
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from subprocess import Popen
from typing import IO, Any

APART: dict[str, Any] = {"start_new_session": True}  # for Popen: the terminal's Ctrl-C does not reach it


def kill_apart(process: Popen[bytes]) -> None:
    """Ends a process that was started APART, with all that it has started."""
    os.killpg(process.pid, signal.SIGKILL)


def wait_for_process(process: Popen[bytes], seconds: float) -> None:
    """Like `process.wait`, and Ctrl-C ends the wait."""
    process.wait(seconds)


def wait_for_pipes(descriptors: Collection[int], seconds: float | None) -> Collection[int]:
    """Returns those from which a read would not block; none if the time is up."""
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return dict(poll.poll(seconds and seconds * 1000))


def shell_command(line: str, argument: str) -> list[str]:
    return ["sh", "-c", f"{line} {shlex.quote(argument)}"]


def input_for_reruns() -> str:
    """A file can be read again, unlike a pipe or a terminal."""
    return "/dev/stdin" if os.path.isfile("/dev/stdin") else os.devnull


def try_lock(file: IO[str]) -> bool:
    """The lock lasts until the file is closed."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    # Some network file systems cannot sync a directory.
    with suppress(OSError):
        os.fsync(descriptor)
    os.close(descriptor)


def is_disk_full(directory: Path) -> bool:
    disk = os.statvfs(directory)
    return bool((disk.f_blocks and not disk.f_bavail) or (disk.f_files and not disk.f_favail))


def temporary_directory() -> str:
    # tempfile would test it with a file, which a kill at that moment leaves behind.
    return os.environ.get("TMPDIR") or "/tmp"


def can_hold_programs(directory: str) -> bool:
    return os.access(directory, os.W_OK | os.X_OK) and not os.statvfs(directory).f_flag & os.ST_NOEXEC


def processors() -> int:
    return len(os.sched_getaffinity(0))


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def boot_id() -> str:
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if path.exists() else "unknown"
