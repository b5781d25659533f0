"""Lets the application see all of the user's files, and change none: its writes go to overlays in memory."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from clmin.api.drivers import DEVICE_NODES
from clmin.hosts.bubblewrap import ISOLATION, KERNELS_OWN
from clmin.system import IS_WINDOWS

_MOST_OVERLAYS = 200
_SERVICES = "/run"  # where a socket may also have been put from outside a container
_KEPT = ("/run/opengl-driver", "/run/current-system", "/run/nvidia", "/run/udev", "/run/media")
_SYSTEM = ("/proc", "/sys", "/dev")


@dataclass(frozen=True)
class Confinement:
    command: tuple[str, ...]  # goes before the application's; empty where there is none
    lack: str = ""


def _mount_points() -> list[Path]:
    rows = Path("/proc/self/mountinfo").read_bytes().splitlines()
    unescaped = (
        re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), row.split()[4]) for row in rows
    )
    return [Path(os.fsdecode(point)) for point in unescaped]


def _highest_writable(path: Path) -> Iterator[Path]:
    """Without privilege, nothing can be written below a directory of an overlay that is another user's."""
    directories = [each for each in (path, *path.parents)[:-1] if each.is_dir()]
    writable = [each for each in directories if os.access(each, os.W_OK)]
    return (each for each in writable[-1:] if not any(map(each.is_relative_to, _SYSTEM)))


def _without_mounts(directory: Path, mounts: Sequence[Path]) -> Iterator[Path]:
    """An overlay cannot have a mount below it, so it is laid over what is beside that."""
    if not any(directory in mount.parents for mount in mounts):
        yield directory
    elif os.access(directory, os.R_OK):
        for child in sorted(directory.iterdir()):
            if child.is_dir() and not child.is_symlink():
                yield from _without_mounts(child, mounts)


def _overlaid(command: Sequence[str]) -> list[Path]:
    """Returns where an application is likely to write. Elsewhere it cannot."""
    named = (part for word in command for part in word.split("=") if "/" in part and len(part) < 4096)
    usual = (".", "~", os.environ.get("TMPDIR") or "/tmp", "/tmp", "/var/tmp")
    paths = (Path(os.path.realpath(os.path.expanduser(each))) for each in (*usual, *named))
    tops = dict.fromkeys(
        top for path in paths if max(map(len, path.parts)) < 256 for top in _highest_writable(path)
    )
    mounts = _mount_points()
    return [each for top in tops for each in _without_mounts(top, mounts)][:_MOST_OVERLAYS]


def _sockets(overlaid: Iterable[Path]) -> list[str]:
    """Returns those of services. A read-only mount does not close them, though an overlay does."""
    rows = (row.split(maxsplit=7) for row in Path("/proc/net/unix").read_bytes().splitlines())
    paths = {os.path.realpath(os.fsdecode(row[7])) for row in rows if row[7:] and row[7].startswith(b"/")}
    hidden = [*map(Path, (*_SYSTEM, _SERVICES)), *overlaid]
    reachable = (path for path in sorted(paths) if os.access(path, os.W_OK))
    return [path for path in reachable if not any(map(Path(path).is_relative_to, hidden))]


def _arguments(bwrap: str, overlaid: Sequence[Path], kept: Path) -> tuple[str, ...]:
    devices = sorted(str(path) for pattern in DEVICE_NODES for path in Path("/dev").glob(pattern))
    return (
        *(bwrap, *ISOLATION, "--ro-bind", "/", "/", *KERNELS_OWN),
        *(word for device in devices for word in ("--dev-bind", device, device)),
        *("--tmpfs", _SERVICES),
        *(word for each in _KEPT for word in ("--ro-bind-try", each, each)),
        *(word for each in map(str, overlaid) for word in ("--overlay-src", each, "--tmp-overlay", each)),
        *(word for socket in _sockets(overlaid) for word in ("--ro-bind", os.devnull, socket)),
        *("--bind", str(kept), str(kept), "--chdir", os.getcwd(), "--"),
    )


def confinement(command: Sequence[str], kept: Path) -> Confinement:
    """Only what is written below `kept` stays. In an old bubblewrap, with no overlays, the rest fails."""
    if IS_WINDOWS:
        return Confinement((), "Windows cannot throw its writes away")
    if not (bwrap := shutil.which("bwrap")):
        return Confinement((), "bubblewrap is not installed")
    for overlaid in (_overlaid(command), []):
        words = _arguments(bwrap, overlaid, kept)
        trial = subprocess.run(
            [*words, "/bin/sh", "-c", ":"], capture_output=True, text=True, errors="replace"
        )
        if not trial.returncode:
            return Confinement(words)
    return Confinement((), "bubblewrap does not work here")
