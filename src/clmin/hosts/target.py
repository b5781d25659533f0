"""A directory of clmin's on another machine: what that machine has, and waiting for it to come back."""

import os
import shlex
from dataclasses import dataclass, fields

from clmin import timeouts
from clmin.errors import MachineLacks
from clmin.hosts.presence import Presence
from clmin.hosts.scratch import dismiss_janitor, start_janitor
from clmin.hosts.transport import Transport, last_words
from clmin.logs import log
from clmin.plan.steps import MALLOC_DEBUG

_BOOT = "cat /proc/sys/kernel/random/boot_id"
_FACTS = {
    "boot": _BOOT,
    "system": "uname -s",
    "processors": "nproc || grep -c ^processor /proc/cpuinfo",
    "memory_kib": "read name size rest < /proc/meminfo; echo $size",
    "compiler": "command -v cc || command -v gcc || command -v clang",
    "has_malloc_debug": f"LD_PRELOAD={MALLOC_DEBUG} sh -c 'echo yes'",
    "python": "python3 -c 'import sys; print(sys.executable)'",
    "preload": 'echo "$LD_PRELOAD"',
    # Binaries built on one target serve any other for which this is the same.
    "toolchain": "uname -m; cc -dumpmachine; cc --version; getconf GNU_LIBC_VERSION; cksum /etc/os-release",
}


@dataclass(frozen=True)
class Facts:
    boot: str
    system: str
    processors: str
    memory_kib: str
    compiler: str
    has_malloc_debug: str
    python: str
    preload: str
    toolchain: str
    directory: str


class RemoteMachine:
    def __init__(self, transport: Transport, reconnect_seconds: float, lasting: bool = False) -> None:
        """With `lasting`, the directory is one that a reboot does not empty."""
        self.name, self.transport = transport.name, transport
        self.presence = Presence(self.name, reconnect_seconds, self._ask_boot)
        self.facts = self._probe(lasting)
        self.boot = self.facts.boot
        self.directory = f"{self.facts.directory.rstrip('/')}/clmin-{os.urandom(8).hex()}"
        # The second try is for files that dying replays were still writing.
        remove = f"rm -rf -- {shlex.quote(self.directory)}"
        removal = self.transport.command(f"{remove} || {{ sleep 1; {remove}; }}")
        self._janitor = start_janitor('exec "$@"', *removal)

    def _probe(self, lasting: bool) -> Facts:
        place = self.transport.lasting_directory if lasting else self.transport.temporary_directory
        questions = _FACTS | {"directory": f'cd "{place}" && pwd'}
        script = "; ".join(f"({questions[fact.name]}) 2>/dev/null; printf '\\0'" for fact in fields(Facts))
        done = self.transport.run(script, connects=True, seconds=timeouts.SETUP)
        answers = [answer.strip() for answer in done.stdout.decode(errors="replace").split("\0")[:-1]]
        if len(answers) != len(questions):
            raise MachineLacks(f"the shell of {self.name} did not answer: {last_words(done.stderr)}")
        facts = Facts(*answers)
        if facts.system != "Linux":
            raise MachineLacks(
                f"{self.name} runs {facts.system}; only Linux, Android and Windows are supported"
            )
        if not facts.directory:
            raise MachineLacks(f"{self.name} has no directory {place}")
        return facts

    def run(self, script: str, data: bytes = b"", failure: str = "a command failed") -> bytes:
        """Runs the script in clmin's directory, and returns what it printed."""
        place = shlex.quote(self.directory)
        done = self.transport.run(f"mkdir -p -m 700 {place} && cd {place} && {{ {script}; }}", data)
        if done.returncode:
            raise MachineLacks(f"{self.name}: {failure}: {last_words(done.stderr)}")
        return done.stdout

    def _ask_boot(self) -> str:
        return self.transport.run(_BOOT, connects=True, seconds=timeouts.REPLY).stdout.decode(
            errors="replace"
        )

    def wait_until_back(self) -> bool:
        """Whether it has rebooted since it was last seen."""
        before, self.boot = self.boot, self.presence.wait_until_back().strip() or self.boot
        return before != self.boot

    def close(self) -> None:
        self.presence.closing.set()
        if not dismiss_janitor(self._janitor):
            log.warning(f"could not remove {self.directory} from {self.name}")
        self.transport.close()
