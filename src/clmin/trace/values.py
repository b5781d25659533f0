"""The values that a call's arguments can have."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from clmin.trace.blobs import Blob


class Ref(msgspec.Struct, frozen=True, gc=False):
    """An object, or an address inside named memory (a map, an SVM allocation, a host block)."""

    name: str
    offset: int = 0

    def __str__(self) -> str:
        return f"{self.name}+{self.offset}" if self.offset else self.name


class Wild(msgspec.Struct, frozen=True, gc=False):
    """A handle that no recorded call returned, or a pointer to nothing readable."""

    address: int

    @property
    def is_made_up(self) -> bool:
        """Whether a replay passes another address: this one was valid, if at all, in the recorded process."""
        return self.address >= 1 << 32


class Memory(msgspec.Struct, frozen=True, gc=False):
    """A block of host memory: zero, except for its pieces and the pointers stored in it."""

    size: int
    pieces: tuple[tuple[int, bytes | Blob], ...] = ()
    pointers: tuple[tuple[int, Ref], ...] = ()
    name: str = ""  # set when later calls point into the block
    page_offset: int | None = None  # address modulo 4096, where the driver keeps the pointer
    readable: int | None = None  # set when the block ended at an unreadable page before `size`

    @property
    def length(self) -> int:
        """Bytes that exist."""
        return self.size if self.readable is None else self.readable

    @property
    def stored_bytes(self) -> int:
        return sum(len(piece) for _, piece in self.pieces)

    @property
    def content_size(self) -> int:
        """How long `content()` would be. One byte far into a sparse block can make that gigabytes."""
        return max((offset + len(piece) for offset, piece in self.pieces), default=0)

    @property
    def is_zero(self) -> bool:
        return not any(bytes(piece).strip(b"\0") for _, piece in self.pieces)

    def content(self) -> bytes:
        """The data, without the zeros after the last piece."""
        data = bytearray(self.content_size)
        for offset, piece in self.pieces:
            data[offset : offset + len(piece)] = bytes(piece)
        return bytes(data)

    def chunks(self, size: int) -> dict[int, bytes | Blob]:
        """The data in aligned chunks, by index. Gaps take no memory, and a blob that fits is not read."""
        end = self.content_size
        parts: dict[int, list[tuple[int, bytes | Blob]]] = {}
        for offset, piece in self.pieces:
            for index in range(offset // size, -(-(offset + len(piece)) // size)):
                parts.setdefault(index, []).append((offset - index * size, piece))
        return {index: _chunk(parts[index], min(size, end - index * size)) for index in sorted(parts)}

    def with_content(self, data: bytes) -> "Memory":
        """The same block with other data; long runs of zeros take no room."""
        runs = _NONZERO_RUN.finditer(data[: self.length])
        return replace(self, pieces=tuple((run.start(), run.group()) for run in runs))

    def without_addresses(self, pointer_bytes: int) -> "Memory":
        """Zeroes the bytes under the pointers: they hold addresses of the recorded process."""
        offsets = sorted(at for at, _ in self.pointers)
        pieces = []
        for start, piece in self.pieces:
            first = bisect_left(offsets, start - pointer_bytes + 1)
            inside = offsets[first : bisect_left(offsets, start + len(piece))]
            if inside:
                data = bytearray(bytes(piece))
                for at in inside:
                    begin, end = max(0, at - start), at - start + pointer_bytes
                    data[begin:end] = bytes(end - begin)
                piece = bytes(data[: len(piece)])
            pieces.append((start, piece))
        return replace(self, pieces=tuple(pieces))

    def resized(self, size: int) -> "Memory":
        pieces = tuple(
            (offset, piece if offset + len(piece) <= size else bytes(piece)[: size - offset])
            for offset, piece in self.pieces
            if offset < size
        )
        pointers = tuple((offset, ref) for offset, ref in self.pointers if offset + 8 <= size)
        readable = self.readable if self.readable is not None and self.readable < size else None
        return replace(self, size=size, pieces=pieces, pointers=pointers, readable=readable)


def _chunk(parts: list[tuple[int, bytes | Blob]], size: int) -> bytes | Blob:
    if len(parts) == 1 and parts[0][0] == 0 and len(parts[0][1]) == size:
        return parts[0][1]
    data = bytearray(size)
    for offset, piece in parts:
        inside = bytes(piece)[max(0, -offset) : size - offset]
        data[max(0, offset) : max(0, offset) + len(inside)] = inside
    return bytes(data)


_NONZERO_RUN = re.compile(rb"[^\0]++(?:\0{1,31}+[^\0]++)*+")

# Strings are bytes, as they are to the driver. Arrays and structs are tuples.
# A pointer through which the driver answers is 1 when given and None when null.
Value: TypeAlias = "int | bytes | Ref | Wild | Memory | tuple[Value, ...] | None"


def memory_of(data: bytes) -> Memory:
    return Memory(len(data)).with_content(data)


def memories(value: Value) -> list[Memory]:
    if isinstance(value, tuple):
        return [item for item in value if isinstance(item, Memory)]
    return [value] if isinstance(value, Memory) else []


def as_text(value: Value) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else ""


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def refs_in(value: Value) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from refs_in(item)
    elif isinstance(value, Memory):
        yield from (ref for _, ref in value.pointers)


def rename_in(value: Value, new_name: Callable[[str], str]) -> Value:
    if isinstance(value, Ref):
        return Ref(new_name(value.name), value.offset)
    if isinstance(value, tuple):
        return tuple(rename_in(item, new_name) for item in value)
    if isinstance(value, Memory) and (value.name or value.pointers):
        pointers = tuple((at, Ref(new_name(ref.name), ref.offset)) for at, ref in value.pointers)
        return replace(value, name=value.name and new_name(value.name), pointers=pointers)
    return value
