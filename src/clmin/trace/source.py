"""A trace file that is decoded only as far as it is used."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import zstandard

from clmin.errors import BadInput
from clmin.trace.collector import collector_paused
from clmin.trace.excerpt import Picker
from clmin.trace.lines import Block, Line, lines_in, read_blocks
from clmin.trace.model import Trace
from clmin.trace.reader import decode_trace

LONG_BYTES = 4 << 20  # a shorter file is decoded in less time than a driver takes to load
NEWEST_CALLS = 2000


class TraceSource:
    """Reads the file once, as it may be a pipe, and keeps its text compressed."""

    def __init__(self, path: Path, long_bytes: int = LONG_BYTES, newest: int = NEWEST_CALLS) -> None:
        self._path, self._newest = path, newest
        blocks, head, size = read_blocks(path), list[Block](), 0
        while size <= long_bytes and (block := next(blocks, None)):
            head.append(block)
            size += len(block.text)
        self._is_long = size > long_bytes
        if self._is_long:
            # What is no trace is refused before gigabytes of it are read.
            decode_trace(path, (line for line, _ in zip(lines_in(head), range(newest), strict=False)))
        pack = zstandard.ZstdCompressor(level=1).compress
        self._packed = [Block(first, pack(text)) for first, text in chain(head, blocks)]

    def _unpacked(self, packed: Iterable[Block]) -> Iterator[Block]:
        return (Block(first, zstandard.decompress(text)) for first, text in packed)

    def _backwards(self) -> Iterator[Line]:
        for block in self._unpacked(reversed(self._packed)):
            yield from reversed(list(lines_in([block])))

    @cached_property
    def whole(self) -> Trace:
        return decode_trace(self._path, lines_in(self._unpacked(self._packed)))

    @collector_paused()
    def excerpt(self) -> Trace:
        """Returns the newest calls and what they need, or the whole trace if it is short or unusual."""
        if self._is_long:
            picker = Picker(self._newest)
            with suppress(ValueError, RecursionError, BadInput):
                part = decode_trace(self._path, picker.pick(self._backwards()))
                return replace(part, unread=picker.calls - part.call_count)
        return self.whole
