"""Data that clmin makes up, and how much of a block is the user's own.

It goes by content alone, so it holds for a checkpoint, and for a result that is shrunk again.
"""

import functools
import math
import re
import struct
from dataclasses import dataclass

from clmin.trace.readable import has_text
from clmin.trace.values import Memory

FEW_BYTES = 64  # a double8, or a 4 x 4 matrix
_PLAIN_BYTES = 2  # as in 640 or 0.5f, which say no more than the sizes in a call do
# Thirteen values, so that neighbours differ whatever the stride. Sevenths, so that arithmetic has to round.
INTEGERS = struct.pack("<13i", *range(1, 14))
FLOATS = struct.pack("<13f", *(number / 7 for number in range(1, 14)))
EXTREMES = (b"\x01\0\0\0", b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff")
_BLANKS = re.compile(rb"(?:x\0{0,3}+){3,}+")
_HEAD = 4096
_GAP = 2 * FEW_BYTES  # of zeros: longer than any period that is looked for


@dataclass(frozen=True)
class OwnData:
    """What a block says, once zeros, repetition and what is made up are left out."""

    nonzero: bytes = b""  # the first of them, if they are many
    is_text: bool = False  # looked for only if they are few

    @property
    def is_few(self) -> bool:
        return len(self.nonzero) <= FEW_BYTES

    @property
    def is_plain(self) -> bool:
        return len(self.nonzero) <= _PLAIN_BYTES and not self.is_text


def packed(memory: Memory, most: float = math.inf) -> bytes:
    """Returns the data with its long gaps cut short, as a sparse block may span gigabytes."""
    data, end = bytearray(), 0
    for offset, piece in sorted(memory.pieces, key=lambda item: item[0]):
        data += bytes(min(max(offset - end, 0), _GAP)) + bytes(piece)
        end = offset + len(piece)
        if len(data) > most:
            del data[int(most) :]
            break
    return bytes(data.strip(b"\0"))


def _period(data: bytes) -> int:
    head = data[: 2 * _GAP]
    likely = (size for size in range(1, FEW_BYTES + 1) if head.startswith(head[size:]))
    return next((size for size in likely if data.startswith(memoryview(data)[size:])), len(data))


@functools.lru_cache(maxsize=256)
def own_data(memory: Memory) -> OwnData:
    """Most large blocks show in their first bytes that they say much, and are read no further."""
    head = _own(packed(memory, _HEAD))
    return _own(packed(memory)) if head.is_few and memory.content_size > _HEAD else head


def _own(data: bytes) -> OwnData:
    period = _period(data)
    data = data[: 2 * period] if period < len(data) else data
    if any(data in made_up * 3 for made_up in (INTEGERS, FLOATS, *EXTREMES, b"x")):
        return OwnData()
    # The count comes first, as a search through megabytes is slow.
    if len(others := data[:period].translate(None, b"\0x")) > FEW_BYTES:
        return OwnData(others[: FEW_BYTES + 1])
    nonzero = _BLANKS.sub(b"", data[:period]).replace(b"\0", b"")[: FEW_BYTES + 1]
    return OwnData(nonzero, has_text(_BLANKS.sub(b"\0", data)))
