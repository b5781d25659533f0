"""A Windows machine behind OpenSSH's server. Files travel by sftp, and the shell only starts the executor."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from clmin import timeouts
from clmin.errors import MachineLacks
from clmin.hosts.presence import Presence
from clmin.hosts.scratch import dismiss_janitor, start_janitor
from clmin.hosts.transport import Ssh, Unreachable, last_words
from clmin.hosts.windows.machine import WindowsMachine, windows_binaries
from clmin.logs import log


def _version(ssh: Ssh) -> str:
    """Both cmd and PowerShell take this line."""
    try:
        done = subprocess.run(
            ssh.bare_command("cmd /c ver", connects=True),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeouts.SETUP,
        )
    except subprocess.TimeoutExpired:
        raise Unreachable("it does not answer") from None
    if done.returncode == Ssh.FAILED:
        raise Unreachable(last_words(done.stderr))
    return done.stdout.decode(errors="replace")


def is_windows(ssh: Ssh) -> bool:
    return "Microsoft Windows" in _version(ssh)


def _quoted(path: object) -> str:
    """For sftp, which also expands patterns."""
    return re.sub(r"[^\w/.-]", r"\\\g<0>", str(path), flags=re.ASCII)


class WindowsBehindSsh(WindowsMachine):
    """Its directory is in the user's home, so that a command can name it with no quotes."""

    is_near = False

    def __init__(self, ssh: Ssh, reconnect_seconds: float, cc: str) -> None:
        self.name, self._ssh, self._folder = ssh.name, ssh, f"clmin-{os.urandom(8).hex()}"
        self._presence = Presence(ssh.name, reconnect_seconds, lambda: _version(ssh))
        # The second try is for files that dying replays were still holding.
        removal = ssh.bare_command(f"cmd /c rmdir /s /q {self._folder}")
        self._janitor = start_janitor('"$@" || { sleep 1; "$@"; }', *removal)
        try:
            self.parts = windows_binaries(cc)
            self._sftp(f"mkdir {self._folder}", self._putting(self.parts.executor))
            self.directory = (PureWindowsPath(self.facts.directory) / self._folder).as_posix()
            self.executor = f"{self.directory}/{self.parts.executor.name}"
        except BaseException:
            self.close()
            raise

    def _sftp(self, *commands: str) -> None:
        script = os.fsencode("\n".join(commands))
        done = subprocess.run(self._ssh.sftp_command(), input=script, capture_output=True)
        if done.returncode:
            raise MachineLacks(f"{self.name}: sftp failed: {last_words(done.stderr)}")

    def _putting(self, file: Path) -> str:
        return f"put {_quoted(file.absolute())} {self._folder}/{file.name}"

    def command(self, *words: str) -> list[str]:
        """No quoting suits both cmd and PowerShell, so the words go in hexadecimal."""
        encoded = b"".join(os.fsencode(word) + b"\0" for word in words).hex()
        return self._ssh.bare_command(rf".\{self._folder}\{self.parts.executor.name} encoded {encoded}")

    def name_of(self, path: Path) -> str:
        return PureWindowsPath(self.facts.directory, path).as_posix()

    def send(self, file: Path) -> str:
        self._sftp(self._putting(file))
        return f"{self.directory}/{file.name}"

    @contextmanager
    def mirroring(self, directory: Path) -> Iterator[str]:
        name = os.urandom(4).hex()
        self._sftp(f"mkdir {self._folder}/{name}")
        yield f"{self.directory}/{name}"
        self._sftp(f"get -R {self._folder}/{name}/. {_quoted(directory.absolute())}")

    def recover(self) -> None:
        self._presence.wait_until_back()

    def stop_waiting(self) -> None:
        self._presence.closing.set()

    def close(self) -> None:
        self.stop_waiting()
        if not dismiss_janitor(self._janitor):
            log.warning(f"could not remove {self._folder} from the home directory on {self.name}")
        self._ssh.close()
