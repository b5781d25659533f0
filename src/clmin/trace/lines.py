"""The lines of a trace file, however it was compressed or re-encoded on its way."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from clmin.errors import BadInput
from clmin.trace import limits

_BLOCK = 1 << 20


def _blocks(file: io.BufferedReader) -> Iterator[bytes]:
    magic = file.peek(4)[:4]
    stream: IO[bytes] = file
    damage: tuple[type[Exception], ...] = (EOFError, zlib.error)
    if magic.startswith(b"\x1f\x8b"):
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=file))
    elif magic == b"\x28\xb5\x2f\xfd":
        import zstandard

        stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        damage = (zstandard.ZstdError,)
    try:
        yield from iter(lambda: stream.read(_BLOCK), b"")
    except damage as error:
        raise OSError(0, f"the compressed data is damaged ({error})") from None


def _as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(blocks, b"")
    marks = {
        codecs.BOM_UTF16_LE: "utf-16",
        codecs.BOM_UTF16_BE: "utf-16",
        b"{\0": "utf-16-le",
        b"\0{": "utf-16-be",
    }
    if encoding := marks.get(first[:2]):
        decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
        yield decoder.decode(first).encode()
        yield from (decoder.decode(block).encode() for block in blocks)
    else:
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from blocks


def read_lines(path: Path) -> Iterator[tuple[int, bytes, bool]]:
    """Yields (number, text, whole) for each line that is not blank.

    A line is not whole when the file, or a run of zero bytes that a kill left, cuts it off.
    """
    number, total = 0, 0
    pending: list[bytes] = []
    try:
        with path.open("rb") as file:
            for block in _as_utf8(_blocks(file)):
                total += len(block)
                if total > limits.FILE_BYTES:
                    raise BadInput(f"{path}: larger than the limit of {limits.FILE_BYTES >> 30} GiB")
                *lines, rest = block.split(b"\n")
                if lines:
                    lines[0] = b"".join((*pending, lines[0]))
                    pending.clear()
                for line in lines:
                    number += 1
                    if b"\0" in line:
                        *cut, line = _between_zeros(line)
                        yield from ((number, part, False) for part in cut if part.strip())
                    if line and not line.isspace():
                        yield number, line, True
                pending.append(b"\0" if rest and not rest.strip(b"\0") else rest)
                if sum(map(len, pending)) > limits.LINE_BYTES:
                    limit = limits.LINE_BYTES >> 20
                    raise BadInput(f"{path}:{number + 1}: the line is longer than the limit of {limit} MiB")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from None
    yield from ((number + 1, part, False) for part in _between_zeros(b"".join(pending)) if part.strip())


def _between_zeros(line: bytes) -> list[bytes]:
    return re.split(rb"\0+", line)
