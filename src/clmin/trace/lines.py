"""The lines of a trace file, however it was compressed or re-encoded on its way."""

import codecs
import enum
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import zstandard

from clmin.errors import BadInput
from clmin.trace import limits
from clmin.trace.values import as_bytes

_BLOCK = 1 << 20
_ZSTD_INPUT = 512  # which can stand for 16 MiB
_ZSTD_MAGIC = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # pzstd starts with the second


class Damage(enum.Enum):
    NONE = enum.auto()
    NO_END = enum.auto()  # the file ends in this line
    ZEROS = enum.auto()  # it touches zero bytes that a kill left, so any part of it may be missing


Line = tuple[int, bytes, Damage]  # with its number


class Block(NamedTuple):
    first_line: int
    text: bytes


def _zstd_blocks(file: io.BufferedReader) -> Iterator[bytes]:
    """The library's own reader takes a file that was cut short for a whole one."""
    decompressor = zstandard.ZstdDecompressor()
    frame = None
    rest = b""
    try:
        while data := rest or file.read(_ZSTD_INPUT):
            frame, rest = frame or decompressor.decompressobj(), b""
            if block := frame.decompress(data):
                yield block
            if frame.eof:
                rest, frame = frame.unused_data, None
    except zstandard.ZstdError as error:
        raise EOFError(error) from None
    if frame:
        raise EOFError("it ends too soon")


def _blocks(file: io.BufferedReader) -> Iterator[bytes]:
    magic = file.peek(4)[:4]
    stream = gzip.GzipFile(fileobj=file) if magic.startswith(b"\x1f\x8b") else file
    try:
        yield from _zstd_blocks(file) if _ZSTD_MAGIC.match(magic) else iter(lambda: stream.read(_BLOCK), b"")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise OSError(0, f"the compressed data is damaged ({error})") from None


def _as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Decodes as `json.loads` does, but block by block. Stray bytes stay, as a kernel may hold any."""
    first = next(blocks, b"")
    return map(
        as_bytes, codecs.iterdecode(chain([first], blocks), json.detect_encoding(first), "surrogateescape")
    )


def read_blocks(path: Path) -> Iterator[Block]:
    """Yields the file in pieces that end with a line, unless the file itself does not."""
    number, total = 1, 0
    pending: list[bytes] = []
    try:
        with path.open("rb") as file:
            for data in _as_utf8(_blocks(file)):
                total += len(data)
                if total > limits.FILE_BYTES:
                    raise BadInput(f"{path}: larger than the limit of {limits.FILE_BYTES >> 30} GiB")
                lines, newline, rest = data.rpartition(b"\n")
                if newline:
                    block = Block(number, b"".join((*pending, lines, newline)))
                    number += data.count(newline)
                    if number - 1 > limits.LINES:
                        raise BadInput(f"{path}: more than the limit of {limits.LINES:,} lines")
                    yield block
                    pending.clear()
                pending.append(b"\0" if rest and not rest.strip(b"\0") else rest)
                if sum(map(len, pending)) > limits.LINE_BYTES:
                    limit = limits.LINE_BYTES >> 20
                    raise BadInput(f"{path}:{number}: the line is longer than the limit of {limit} MiB")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from None
    except UnicodeError as error:
        raise BadInput(f"{path}: the text is damaged ({error})") from None
    yield Block(number, b"".join(pending))


def lines_in(blocks: Iterable[Block]) -> Iterator[Line]:
    """Yields each line that is not blank."""
    for first, text in blocks:
        damage = Damage.NONE if text.endswith(b"\n") else Damage.NO_END
        has_zeros = 0 in text
        for number, line in enumerate(text.split(b"\n"), first):
            if has_zeros and 0 in line:
                yield from ((number, part, Damage.ZEROS) for part in _between_zeros(line))
            elif line and not line.isspace():
                yield number, line, damage


def _between_zeros(line: bytes) -> list[bytes]:
    return [part for part in re.split(rb"\0+", line) if part.strip()]
