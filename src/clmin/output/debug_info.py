"""Looks up an address in a program's symbols and debug information, with LLVM's tools.

Not addr2line: that of binutils 2.40 gives some lines of a header to the file that includes it.
"""

import functools
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

INSTALL_SYMBOLIZER = "apt-get install llvm"
_DEBUG_FILES = Path("/usr/lib/debug/.build-id")
_BRACKETS = re.compile(r"<[^<>]*>|(?<!operator)\([^()]*\)|\[abi:\w+\]")


@dataclass(frozen=True)
class SourceLine:
    """Whatever is not known is empty."""

    function: str = ""
    file: str = ""
    line: int = 0


def has_symbolizer() -> bool:
    return all(map(shutil.which, ("llvm-symbolizer", "llvm-readelf")))


def places_of_debug_info(path: Path, build_id: str) -> Iterator[Path]:
    """Yields the file itself, and where its debug information may have been moved."""
    if not path.is_absolute():
        return
    yield path
    if re.fullmatch(r"[0-9a-f]{4,128}", build_id):
        yield from (Path(f"{path}.debug"), path.parent / ".debug" / f"{path.name}.debug")
        yield _DEBUG_FILES / build_id[:2] / f"{build_id[2:]}.debug"


def _start(*command: str | Path) -> "subprocess.Popen[bytes]":
    # With DEBUGINFOD_URLS, LLVM would tell a server which programs the user runs.
    environment = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)


def _plain_name(symbol: str) -> str:
    """Returns a function's name without types, or the suffix of a compiler's copy of it."""
    name, count = symbol.replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = _BRACKETS.subn("", name)
    name = re.sub(r"[.@].*|( const| volatile| &&?)+(?=::|\s*$)", "", name).strip()
    scope, operator, rest = name.partition("operator")
    return scope.split(" ")[-1] + operator + rest


def _source_line(function: str, frame: dict[str, Any]) -> SourceLine:
    if not (frame["FileName"] and frame["Line"]):
        return SourceLine(function)
    return SourceLine(function, os.path.normpath(frame["FileName"]), frame["Line"])


class ElfFile:
    """Addresses are those in the file. One that is not ELF has no build id and knows no address."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._running = ExitStack()
        self._symbolizers: dict[str, subprocess.Popen[bytes]] = {}
        headers = _start("llvm-readelf", "--notes", "--sections", path).communicate()[0]
        found = re.search(rb"Build ID: (\w+)", headers)
        self.build_id = found[1].decode() if found else ""
        self.has_lines = bool(re.search(rb"\.z?debug_line +PROGBITS", headers))

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._running.close()

    def lines(self, address: int) -> list[SourceLine]:
        """Returns its line, then the call of each function that was inlined around it. Never empty."""
        # Where no symbol holds the address, the answer is the nearest one of size 0.
        symbol = self._ask("DATA", address).get("Data")
        function = _plain_name(symbol["Name"]) if symbol and int(symbol["Size"], 16) else ""
        frames = self._frames(address)
        if not (frames and self._is_described(address, function, frames[-1])):
            return [SourceLine(function)]
        *inlined, outermost = frames
        inner = (_source_line(_plain_name(frame["FunctionName"]), frame) for frame in inlined)
        return [*inner, _source_line(function, outermost)]

    def _is_described(self, address: int, function: str, frame: dict[str, Any]) -> bool:
        """Whether the debug information at the address is about the function that is really there."""
        if not self._has_discarded_code:
            return True
        # Only with short names does the answer come from the debug information alone.
        return any(
            described["StartAddress"] == frame["StartAddress"] not in ("", "0x0")
            or _plain_name(described["FunctionName"]) == function.rpartition("::")[2]
            for described in self._frames(address, "short")[-1:]
        )

    @functools.cached_property
    def _has_discarded_code(self) -> bool:
        """A linker describes the code that it left out as starting at 0, from where it covers real code."""
        return any(frame["Line"] for frame in self._frames(1))

    def _frames(self, address: int, names: str = "linkage") -> list[dict[str, Any]]:
        return list(self._ask("CODE", address, names).get("Symbol", ()))

    def _ask(self, about: str, address: int, names: str = "linkage") -> dict[str, Any]:
        """Returns nothing if the symbolizer has died, as a damaged file can make it do."""
        if names not in self._symbolizers:
            options = ("--output-style=JSON", f"--functions={names}", f"--obj={self._path}")
            self._symbolizers[names] = self._running.enter_context(_start("llvm-symbolizer", *options))
        process = self._symbolizers[names]
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError, ValueError):
            process.stdin.write(f"{about} {address:#x}\n".encode())
            process.stdin.flush()
            return dict(json.loads(process.stdout.readline()))
        return {}
