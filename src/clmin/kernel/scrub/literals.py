"""Literals that say nothing, to stand in for those that an author wrote."""

import re

from clmin.kernel.parse.vocabulary import CONVERSION

_ESCAPE = r"\\x[0-9a-fA-F]+|\\[0-7]{1,3}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\."
_IN_STRING = re.compile(rf"(?P<kept>{CONVERSION.pattern}|\\[nt]| )|{_ESCAPE}|.", re.DOTALL)
_IN_CHARACTER = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_NAMED = dict(zip("abefnrtv", b"\a\b\x1b\f\n\r\t\v", strict=True))
_LAST_CODE_POINT = 0x10FFFF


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


def blank_string(literal: str) -> str:
    """Returns a string of the same length and printf conversions, so that a kernel reads no other memory."""
    return '"' + _IN_STRING.sub(lambda part: part["kept"] or "x" * len(_bytes(part[0])), literal[1:-1]) + '"'


def character_as_number(literal: str) -> str:
    """Returns the value that Clang gives it: `char` is signed, and of several bytes the last four count."""
    encoding, _, body = literal[:-1].partition("'")
    units = _IN_CHARACTER.findall(body)
    if encoding and units:
        return str(_value(units[-1])) + "u" * (encoding == "U")
    data = b"".join(map(_bytes, units))
    value = int.from_bytes(data if len(data) == 1 else data[-4:].rjust(4, b"\0"), signed=True)
    return str(value) if value >= 0 else f"({value + 1} - 1)" if value == -(1 << 31) else f"({value})"
