"""What numbers, strings and characters hold."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clmin.kernel.parse.vocabulary import CONVERSION

_NUMBER = re.compile(
    r"(0[xX][\da-fA-F.]++(?:[pP][+-]?\d+)?|0[bB][01]+|[\d.]++(?:[eE][+-]?\d+)?)([uUlLfFhH]{0,3})", re.ASCII
)
_ESCAPE = r"\\x[0-9a-fA-F]+|\\[0-7]{1,3}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\."
_IN_STRING = re.compile(rf"(?P<kept>{CONVERSION.pattern}|\\[nt]| )|{_ESCAPE}|.", re.DOTALL)
_IN_CHARACTER = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_NAMED = dict(zip("abefnrtv", b"\a\b\x1b\f\n\r\t\v", strict=True))
_LAST_CODE_POINT = 0x10FFFF


class Number(NamedTuple):
    value: int | None  # of an integer
    suffix: str


def read_number(text: str) -> Number | None:
    """Returns None for what only starts like a number, such as `3rd`."""
    if not (found := _NUMBER.fullmatch(text)):
        return None
    try:
        return Number(int(found[1], 8 if found[1].isdigit() and text[0] == "0" else 0), found[2])
    except ValueError:
        return Number(None, found[2])


def _value(unit: str) -> int:
    if len(unit) == 1:
        return ord(unit)
    if unit[1] in "01234567":
        return int(unit[1:], 8)
    return int(unit[2:][-8:], 16) if len(unit) > 2 else _NAMED.get(unit[1], ord(unit[1]))


def _bytes(unit: str) -> bytes:
    if len(unit) == 1:
        return unit.encode(errors="surrogateescape")
    if unit[1] in "uU":
        return chr(min(_value(unit), _LAST_CODE_POINT)).encode(errors="replace")
    return bytes([_value(unit) & 0xFF])


def string_parts(literal: str) -> Iterator[str | bytes]:
    """Yields printf's conversions and white space as they are written, and the bytes of all else."""
    return (part["kept"] or _bytes(part[0]) for part in _IN_STRING.finditer(literal[1:-1]))


def character_value(literal: str) -> int:
    """Returns the value that Clang gives it: `char` is signed, and of several bytes the last four count."""
    encoding, _, body = literal[:-1].partition("'")
    units = _IN_CHARACTER.findall(body)
    if encoding and units:
        return _value(units[-1])
    data = b"".join(map(_bytes, units))
    return int.from_bytes(data if len(data) == 1 else data[-4:].rjust(4, b"\0"), signed=True)
