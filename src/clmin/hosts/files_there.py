"""Asks a machine's shell about its files, so that this machine and a target are examined in one way."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable


def run_here(script: str) -> bytes:
    return subprocess.run(["/bin/sh"], input=os.fsencode(script), capture_output=True, cwd="/").stdout


class FilesThere:
    """Patterns are shell text. Each question is one script, since a target is slow to start one."""

    def __init__(self, run: Callable[[str], bytes] = run_here) -> None:
        self._run = run

    def _ask(self, words: Iterable[str], script: str) -> list[str]:
        if not (listed := " ".join(dict.fromkeys(words))):
            return []
        start = f'export LC_ALL=C PATH="$PATH:{os.defpath}"; set -- {listed}'
        return os.fsdecode(self._run(f"({start}; {script}) 2>/dev/null </dev/null; :")).splitlines()

    def matching(self, patterns: Iterable[str], test: str = "-e") -> list[str]:
        found = self._ask(patterns, f'for it; do [ {test} "$it" ] && printf "%s\\n" "$it"; done')
        return [path for path in found if path.startswith("/")]

    def other_than(self, patterns: Iterable[str], paths: Iterable[object]) -> list[str]:
        """Returns what matches, less those paths, by whatever links they are reached."""
        unlike = "".join(f'! [ "$it" -ef {shlex.quote(str(path))} ] && ' for path in paths)
        return self._ask(patterns, f'for it; do [ -e "$it" ] && {unlike}printf "%s\\n" "$it"; done')

    def lines(self, patterns: Iterable[str], wanted: str = ".") -> list[str]:
        return self._ask(patterns, f'grep -hIE {shlex.quote(wanted)} "$@"')

    def mentioned(self, files: Iterable[str], words: Iterable[str]) -> set[str]:
        wanted = " ".join(f"-e {shlex.quote(word)}" for word in words)
        return set(self._ask(map(shlex.quote, files), f'grep -haoF {wanted} "$@"') if wanted else ())

    def programs(self, names: Iterable[str], search: str) -> list[str]:
        script = f'PATH={shlex.quote(search)}; for it; do command -v "$it"; done'
        return [path for path in self._ask(map(shlex.quote, names), script) if path.startswith("/")]

    def real_paths(self, paths: Iterable[str]) -> list[str]:
        return self._ask(map(shlex.quote, paths), 'realpath "$@"')

    def linked_to(self, files: Iterable[str]) -> list[str]:
        listing = "\n".join(self._ask(map(shlex.quote, files), 'ldd "$@"'))
        return re.findall(r"(?:=> |\t)(/.*) \(0x", listing)
