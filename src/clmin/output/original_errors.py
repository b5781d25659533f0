"""Keeps what was found in the kernels as they were recorded. A resumed run has only scrubbed ones."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from posixpath import basename, normpath

import msgspec

from clmin.api import host
from clmin.api.model import Effect
from clmin.files import write_files
from clmin.kernel.facts.findings import KernelFinding, Position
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
    def __init__(self, recording: Trace, work: Path, identity: str) -> None:
        self._recording, self._path = recording, work / f"kernel-errors-{identity}.json"

    def note(self, findings: Sequence[KernelFinding]) -> None:
        """Keeps the first place of each kind."""
        known = {error.kind: error for error in self.all()}
        quoted = ((each, self._quote(each.position)) for each in findings if each.what not in known)
        if new := [OriginalError(each.what, each.position.kernel, quote) for each, quote in quoted if quote]:
            errors = [asdict(error) for error in (*known.values(), *new)]
            write_files(self._path.parent, {self._path.name: json.dumps(errors).encode()})

    def all(self) -> list[OriginalError]:
        with suppress(OSError, ValueError):
            return msgspec.convert(json.loads(self._path.read_bytes()), list[OriginalError])
        return []

    def _quote(self, position: Position) -> Quote | None:
        """Only if the recording has that kernel, and one file of that name or that very text on that line."""
        files = recorded_files(self._recording)
        sources = [("", source_text(call)) for call in self._recording.calls_that(Effect.TAKES_SOURCE)]
        if not position.line or not any(position.kernel in text for _, text in (*sources, *files.items())):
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
