"""The stronger sandbox, where user namespaces are allowed: what is outside the view does not exist."""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from clmin.hosts.sandbox import Sandbox
from clmin.hosts.view import View

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR = (
    "AppArmor denies it user namespaces, as on Ubuntu since 23.10. To allow them, write `profile bwrap "
    "{bwrap} flags=(unconfined) {{ userns, }}` to /etc/apparmor.d/bwrap, and reload AppArmor"
)
ISOLATION = (
    *("--die-with-parent", "--new-session", "--cap-drop", "ALL", "--unshare-user-try"),
    *("--unshare-net", "--unshare-pid", "--unshare-ipc"),
)
KERNELS_OWN = ("--dev", "/dev", "--proc", "/proc")


def _links_to(path: Path) -> Iterator[Path]:
    """Yields each link that is followed on the way to it."""
    for step in (path, *path.parents):
        if step.is_symlink():
            link = step.parent.resolve() / step.name
            yield link
            yield from _links_to(link.parent / link.readlink())


def _wrap(bwrap: str, view: View) -> list[str]:
    paths = [Path(path) for path in view.readable]
    real = {path.resolve() for path in paths}
    links = {link for path in paths for link in _links_to(path)}
    mounts = [
        *(("--ro-bind-try", path, path) for path in sorted(real) if real.isdisjoint(path.parents)),
        *(("--symlink", os.readlink(link), link) for link in sorted(links) if real.isdisjoint(link.parents)),
        *(("--dev-bind-try", device, device) for device in view.devices),
        ("--bind", view.scratch, view.scratch, "--remount-ro", "/"),
    ]
    return [bwrap, *ISOLATION, *KERNELS_OWN, *(str(word) for mount in mounts for word in mount), "--"]


@functools.cache
def find_bubblewrap() -> Sandbox:
    bwrap = shutil.which("bwrap")
    if not bwrap:
        return Sandbox("bubblewrap is not installed")
    command = [bwrap, *ISOLATION, "--ro-bind", "/", "/", *KERNELS_OWN, "--", "/bin/sh", "-c", ":"]
    trial = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if trial.returncode:
        is_denied = APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().strip() == "1"
        cause = f". {_APPARMOR.format(bwrap=bwrap)}" * is_denied
        return Sandbox(f"bubblewrap does not work here: {trial.stderr.strip()[:200]}{cause}")
    summary = "bubblewrap: no network, none of your files, its own processes"
    return Sandbox(summary, functools.partial(_wrap, bwrap), has_own_processes=True)
