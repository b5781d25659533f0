"""Machines for the tests to shrink on: an sshd and a Dask cluster on loopback, and a stand-in for adb."""

import contextlib
import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import POCL

HERE = Path(__file__).parent
TOYBOX = "sh cat chmod cksum grep ln ls mkdir nproc realpath rm sleep sync tar true uname"


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def start_clmin(*args, cwd, env):
    pipe = subprocess.PIPE
    command = [sys.executable, "-m", "clmin", *map(str, args)]
    return subprocess.Popen(
        command, cwd=cwd, env=os.environ | env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
    )


def read_until(process, text, times=1):
    """Consumes the process's log up to that line."""
    for line in process.stderr:
        if not (times := times - (text in line)):
            return
    pytest.fail(f"clmin ended before it said {text!r}")


def local_cluster(workers):
    from distributed import LocalCluster

    # With no dashboard, the scheduler would still answer HTTP on its usual port.
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=quiet,
    )


def _privilege_separation():
    """Root's sshd insists on /run/sshd. Where that is missing, it gets one that nobody else sees."""
    if os.getuid() or os.path.isdir("/run/sshd"):
        return []
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("as root, sshd needs the directory /run/sshd")
    return [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none /run && mkdir /run/sshd && exec "$@"',
        "sh",
    ]


class SshServer:
    """With keys, a home and a configuration of its own. `env` makes clmin's ssh use them."""

    def __init__(self, directory, has_pyopencl=False, settings=""):
        require("ssh", "ssh-keygen", "/usr/sbin/sshd")
        self.directory, self.temporary, self.log = directory, directory / "tmp", directory / "log"
        self.temporary.mkdir()
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / key], check=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}"
        self._configure(f"{Path(sys.executable).parent}:" * has_pyopencl + os.defpath, settings)
        self.env = {"PATH": f"{directory}/bin:{os.environ['PATH']}"}
        self.start()

    def _configure(self, path, settings):
        here = self.directory
        (here / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {here}/host\nAuthorizedKeysFile {here}/user.pub\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\n"
            f"SetEnv HOME={here} TMPDIR={self.temporary} OCL_ICD_VENDORS={POCL} PATH={path}\n{settings}"
        )
        (here / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {(here / 'host.pub').read_text()}")
        (here / "ssh_config").write_text(
            f"IdentityFile {here}/user\nIdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n"
            f"UserKnownHostsFile {here}/known_hosts\nGlobalKnownHostsFile /dev/null\n"
        )
        client = shlex.join([shutil.which("ssh"), "-F", f"{here}/ssh_config"])
        write_script(here / "bin" / "ssh", f'exec {client} "$@"')

    def start(self):
        before = self._logged("Server listening")
        server = ["/usr/sbin/sshd", "-D", "-f", self.directory / "sshd_config", "-E", self.log]
        self._process = subprocess.Popen([*_privilege_separation(), *server], stdin=subprocess.DEVNULL)
        wait_for(lambda: self._logged("Server listening") > before or self._process.poll() is not None)
        assert self._process.poll() is None, self.log.read_text()

    def _logged(self, text):
        return self.log.read_text().count(text) if self.log.exists() else 0

    @property
    def logins(self):
        return self._logged("Accepted publickey")

    def stop(self):
        """Cuts its connections too. Each is served by a child, and for a plain user by that child's."""
        servers = [self._process.pid] if self._process.poll() is None else []
        for server in servers:
            for status in Path("/proc").glob("[0-9]*/stat"):
                with contextlib.suppress(OSError):
                    name, _, fields = status.read_text().rpartition(")")
                    if "(sshd" in name and int(fields.split()[1]) == server:
                        servers.append(int(status.parent.name))
        for server in servers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(server, signal.SIGKILL)
        self._process.wait()


class Phones:
    """Devices of the stand-in adb. Each is a directory, as fake_adb.py describes."""

    def __init__(self, directory):
        self.directory = directory
        command = shlex.join([sys.executable, "-IS", str(HERE / "fake_adb.py"), str(directory / "devices")])
        write_script(directory / "bin" / "adb", f'exec {command} "$@"')
        self.env = {"PATH": f"{directory}/bin:{os.environ['PATH']}"}

    def plug_in(self, serial, **environment):
        device = self.directory / "devices" / serial
        (device / "tmp").mkdir(parents=True)
        (device / "boot_id").write_text("first\n")
        (device / "environment").write_text(
            "".join(f"{name}={value}\n" for name, value in environment.items())
        )
        # Only what a phone has, so neither a compiler nor Python.
        (device / "bin").mkdir()
        for tool in TOYBOX.split():
            (device / "bin" / tool).symlink_to(shutil.which(tool))
        write_script(device / "bin" / "getprop", "echo 14")
        return device

    def unplug(self, device):
        (device / "offline").touch()
        for shell in (device / "shells").read_text().split():
            # One that has ended may have left its id to another process.
            with contextlib.suppress(OSError):
                if Path("/proc", shell, "cwd").readlink().is_relative_to(device):
                    os.kill(int(shell), signal.SIGKILL)
