"""Windows. posix.py says what each name means."""

import sys

assert sys.platform == "win32"

import _winapi
import ctypes
import math
import msvcrt
import os
import shlex
import shutil
import subprocess
import time
import winreg
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

# A console of its own, which nobody sees and its children share.
APART: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.015
_BOOTS = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"


def kill_apart(process: subprocess.Popen[bytes]) -> None:
    """It is the executor, and what that debugs ends with it."""
    process.kill()


def wait_for_process(process: subprocess.Popen[bytes], seconds: float) -> None:
    end = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < end:
        time.sleep(_LONGEST_PAUSE)
    process.wait(0)


def _can_be_read(descriptor: int) -> bool:
    try:
        return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0])
    except BrokenPipeError:
        return True


def wait_for_pipes(descriptors: Collection[int], seconds: float | None) -> Collection[int]:
    """Windows cannot wait for an anonymous pipe."""
    end, pause = math.inf if seconds is None else time.monotonic() + seconds, _FIRST_PAUSE
    while not (ready := list(filter(_can_be_read, descriptors))) and time.monotonic() < end:
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    return ready


def shell_command(line: str, argument: str) -> list[str]:
    """Without `call`, cmd would take the quotes off a first word."""
    return [
        "cmd",
        "/d",
        "/c",
        "call",
        *(word.strip('"') for word in shlex.split(line, posix=False)),
        argument,
    ]


def input_for_reruns() -> str:
    return os.devnull


def try_lock(file: IO[str]) -> bool:
    try:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    except PermissionError:
        return False
    return True


def sync_directory(directory: Path) -> None:
    """A directory cannot be opened here, and NTFS journals its entries."""


def is_disk_full(directory: Path) -> bool:
    return not shutil.disk_usage(directory).free


def temporary_directory() -> str:
    return os.environ.get("TMPDIR") or os.environ.get("TEMP") or os.path.expanduser("~")


def can_hold_programs(directory: str) -> bool:
    return os.path.isdir(directory)


def processors() -> int:
    return os.cpu_count() or 1


def memory_bytes() -> int:
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its size
    ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
    return int(status[1])


def boot_id() -> str:
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _BOOTS) as key:
        return str(winreg.QueryValueEx(key, "BootId")[0])
    return "unknown"
