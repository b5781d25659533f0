"""Confines a worker, and with it every run that the worker makes, using bubblewrap."""

import functools
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from clmin.api.drivers import DEVICE_NODES

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR = (
    "AppArmor denies it user namespaces, as on Ubuntu since 23.10. To allow them, write `profile bwrap "
    "{bwrap} flags=(unconfined) {{ userns, }}` to /etc/apparmor.d/bwrap, and reload AppArmor"
)
# Sockets of the desktop, of systemd and of container engines live here, and read-only does not close them.
_HIDDEN = "/run"
_KEPT_IN_HIDDEN = ("/run/opengl-driver", "/run/current-system", "/run/nvidia", "/run/udev", "/run/media")


@dataclass(frozen=True)
class Sandbox:
    command: tuple[str, ...]  # empty when only limits and process groups are in force
    reason: str = ""  # why not

    @property
    def summary(self) -> str:
        if self.command:
            return "bubblewrap: no network, read-only files, its own processes"
        return f"limits and process groups only ({self.reason})"

    def wrap(self, scratch: Path) -> list[str]:
        # In this order, because TMPDIR may itself lie below the hidden directory.
        mounts = ("--bind", str(scratch), str(scratch), "--remount-ro", _HIDDEN)
        return [*self.command, *mounts, "--"] if self.command else []


def _arguments(bwrap: str) -> tuple[str, ...]:
    devices = sorted(str(path) for pattern in DEVICE_NODES for path in Path("/dev").glob(pattern))
    return (
        *(bwrap, "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--unshare-user-try"),
        *("--unshare-net", "--unshare-pid", "--unshare-ipc"),
        *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
        *(word for device in devices for word in ("--dev-bind", device, device)),
        *("--tmpfs", _HIDDEN),
        *(word for kept in _KEPT_IN_HIDDEN for word in ("--ro-bind-try", kept, kept)),
    )


@functools.cache
def find_sandbox(wanted: bool = True) -> Sandbox:
    bwrap = shutil.which("bwrap")
    if not wanted or not bwrap:
        return Sandbox((), "bubblewrap is not installed" if wanted else "--no-sandbox")
    command = _arguments(bwrap)
    trial = subprocess.run(
        [*command, "--", "/bin/sh", "-c", ":"], capture_output=True, text=True, errors="replace"
    )
    if trial.returncode:
        is_denied = APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().strip() == "1"
        cause = f". {_APPARMOR.format(bwrap=bwrap)}" * is_denied
        return Sandbox((), f"bubblewrap does not work here: {trial.stderr.strip()[:200]}{cause}")
    return Sandbox(command)
