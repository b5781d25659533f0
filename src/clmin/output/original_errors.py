"""Keeps what Oclgrind said of the kernels as they were recorded. A resumed run has only scrubbed ones."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from posixpath import basename, normpath

import msgspec

from clmin.api import host
from clmin.api.model import Effect
from clmin.check.evidence import Position
from clmin.files import write_files
from clmin.oclgrind.kernel_check import KernelCheck
from clmin.render.notes import Quote
from clmin.trace.model import Trace, source_text
from clmin.trace.values import Memory, as_text

_RENUMBERING = re.compile(r"#[ \t]*(line\b|\d)")


@dataclass(frozen=True)
class OriginalError:
    kind: str
    kernel: str
    quote: Quote


def recorded_files(recording: Trace) -> dict[str, str]:
    """Returns those that its builds include, by their own paths."""
    stored = (
        (normpath("/" + call.text("path").lstrip("/")), call["data"])
        for call in recording.calls_to(host.FILE)
    )
    return {path: as_text(data.content()) for path, data in stored if isinstance(data, Memory)}


class OriginalErrors:
    """The search has Oclgrind run its best trace before the first change to a kernel or its data."""

    def __init__(self, recording: Trace, start: Trace, check: KernelCheck, work: Path, identity: str) -> None:
        self._recording, self._check, self._path = recording, check, work / f"kernel-errors-{identity}.json"
        self._best: Trace | None = None if self._path.exists() else start

    def follow(self, best: Trace | None) -> None:
        """Is told of each new best trace, and looks at the one before it."""
        if self._best is None:
            return
        errors = self._check.known_errors(self._best)
        self._best = None if errors else best
        quoted = ((error, self._quote(error.position)) for error in errors)
        if found := [asdict(OriginalError(e.kind, e.position.kernel, quote)) for e, quote in quoted if quote]:
            write_files(self._path.parent, {self._path.name: json.dumps(found).encode()})

    def all(self) -> list[OriginalError]:
        self.follow(None)
        with suppress(OSError, ValueError):
            return msgspec.convert(json.loads(self._path.read_bytes()), list[OriginalError])
        return []

    def _quote(self, position: Position) -> Quote | None:
        """Only if the recording has that kernel, and one file of that name or that very text on that line."""
        files = recorded_files(self._recording)
        sources = [("", source_text(call)) for call in self._recording.calls_that(Effect.TAKES_SOURCE)]
        if not position.kernel or not any(position.kernel in text for _, text in (*sources, *files.items())):
            return None
        headers = [
            (path, text) for path, text in files.items() if basename(path) == basename(position.header)
        ]
        quotes = {
            Quote(file, position.line, line.strip())
            for file, text in (headers if position.header else sources)
            for line in text.split("\n")[position.line - 1 : position.line]
            if (position.header or line.strip() == position.text) and not _RENUMBERING.search(text)
        }
        return quotes.pop() if len(quotes) == 1 else None
