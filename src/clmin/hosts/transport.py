"""Runs shell scripts on a target, through the system's ssh or adb."""

import contextlib
import re
import shlex
import shutil
import subprocess
from abc import ABC, abstractmethod

from clmin import timeouts
from clmin.errors import BadInput, MachineLacks
from clmin.hosts.scratch import Scratch
from clmin.replay.worker import start_piped

# A login script may print a greeting, so what counts is what follows this line.
READY = "clmin-ready"
MOST_CHANNELS = 9  # for workers: sshd allows ten on a connection, and one is for scripts
_SSH = re.compile(
    r"ssh://(?:(?P<user>\w[\w.@-]*)@)?(?:(?P<host>\w[\w.-]*)|\[(?P<address>[\w:.%]+)\])(?::(?P<port>\d{1,5}))?/?"
)
_ADB = re.compile(r"adb://(?P<serial>[\w\[][\w.:\[\]-]*)?")
# A machine that has crashed closes no connection; only silence shows that it is gone.
_SSH_SETTINGS = ("ServerAliveInterval=5", "ServerAliveCountMax=4", "ConnectTimeout=10", "RemoteCommand=none")


class Unreachable(ConnectionError):
    """The script did not start, or the connection broke under it."""


class NoShell(Unreachable):
    """The machine answered, but did not start sh."""


class Transport(ABC):
    FAILED = 255  # the exit status of the client itself
    temporary_directory: str  # these two are shell text, for the target to expand
    lasting_directory: str  # one that survives a reboot

    def __init__(self, name: str, program: str, package: str) -> None:
        if not shutil.which(program):
            raise MachineLacks(f"{name} needs {program}; on Debian or Ubuntu: apt-get install {package}")
        self.name = name

    @abstractmethod
    def _client(self, connects: bool) -> list[str]:
        """The command up to the line that the target's shell gets."""

    @abstractmethod
    def close(self) -> None: ...

    def command(self, script: str, connects: bool = False) -> list[str]:
        """The login shell may be any shell, so all it does is start sh."""
        return self.bare_command(f"exec sh -c {shlex.quote(script)}", connects)

    def bare_command(self, line: str, connects: bool = False) -> list[str]:
        return [*self._client(connects), line]

    def run(
        self, script: str, data: bytes = b"", *, connects: bool = False, seconds: float | None = None
    ) -> "subprocess.CompletedProcess[bytes]":
        """With `connects` it opens the connection that later scripts share, and may ask for a password."""
        command = self.command(f"echo {READY}; {script}", connects)
        try:
            done = subprocess.run(command, input=data, capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            raise Unreachable("it does not answer") from None
        _, ready, done.stdout = done.stdout.partition(f"{READY}\n".encode())
        if not ready or done.returncode == self.FAILED:
            raise (Unreachable if done.returncode == self.FAILED else NoShell)(last_words(done.stderr))
        return done

    def start(self, script: str) -> "subprocess.Popen[bytes]":
        """Returns once the script has printed READY. Its three streams are unbuffered pipes."""
        process = start_piped(self.command(script))
        if not any(line.endswith(f"{READY}\n".encode()) for line in process.stdout or ()):
            raise Unreachable(last_words(process.communicate()[1]))
        return process


def last_words(errors: bytes) -> str:
    return errors.decode(errors="replace").strip()[-2000:] or "the connection closed"


class Ssh(Transport):
    """Every script is a channel of one connection."""

    temporary_directory = "${TMPDIR:-/tmp}"
    lasting_directory = "${TMPDIR:-/var/tmp}"

    def __init__(self, name: str, host: str, user: str | None, port: str | None) -> None:
        super().__init__(name, "ssh", "openssh-client")
        self._sockets = Scratch()
        socket = str(self._sockets.path / "ssh")
        # A socket's path is short, and ssh adds to it. Without one, each script connects for itself.
        self._shares = len(socket) < 88
        self._options = [
            *(word for setting in _SSH_SETTINGS for word in ("-o", setting)),
            *("-S", socket.replace("%", "%%") if self._shares else "none"),
            *(("-l", user) if user else ()),
            *(("-p", port) if port else ()),
            *("--", host),
        ]

    def sftp_command(self) -> list[str]:
        """It reads its commands from standard input, and has its server on a channel of the connection."""
        server = shlex.join(["ssh", "-s", *self._client(connects=False)[1:], "sftp"])
        return ["sftp", "-q", "-b", "-", "-D", server]

    def _client(self, connects: bool) -> list[str]:
        sharing = ["ControlMaster=auto", "-o", "ControlPersist=30"] if connects else ["ControlMaster=no"]
        return ["ssh", "-T", "-o", *sharing, *self._options]

    def close(self) -> None:
        if self._shares and self._sockets.path.exists():
            with contextlib.suppress(subprocess.TimeoutExpired):
                subprocess.run(
                    ["ssh", "-O", "exit", *self._options], capture_output=True, timeout=timeouts.CONNECT
                )
        self._sockets.close()


class Adb(Transport):
    """The adb server holds the connection. Binary streams and exit codes take Android 7."""

    temporary_directory = lasting_directory = "/data/local/tmp"

    def __init__(self, name: str, serial: str | None) -> None:
        super().__init__(name, "adb", "adb")
        self._device = ["-s", serial] if serial else []

    def _client(self, connects: bool) -> list[str]:
        return ["adb", *self._device, "shell", "-T", "-e", "none"]

    def close(self) -> None:
        """The server is the user's, and stays."""


def open_transport(target: str) -> Transport:
    if found := _SSH.fullmatch(target):
        return Ssh(target, found["host"] or found["address"], found["user"], found["port"])
    if found := _ADB.fullmatch(target):
        return Adb(target, found["serial"])
    raise BadInput(f"--target: expected ssh://[user@]host[:port], adb://[serial] or wine:, got {target!r}")
