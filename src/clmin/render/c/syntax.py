"""C's literals, comments and declarations."""

import re
from collections.abc import Sequence

from clmin.api.model import EXTENSION_TYPES, HANDLE_TYPES
from clmin.plan.steps import Number
from clmin.render import layout
from clmin.text import printable

ELEMENT_TYPES = {"uint8": "cl_uchar", "uint16": "cl_ushort", "uint32": "cl_uint", "uint64": "cl_ulong"}
ELEMENT_TYPES |= {"int8": "cl_char", "int16": "cl_short"}
ELEMENT_TYPES |= {"int32": "cl_int", "int64": "cl_long", "float32": "cl_float", "float64": "cl_double"}

_NAMED_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
# Octal, because a hexadecimal escape swallows the digits that follow it.
_ESCAPES = [
    _NAMED_ESCAPES.get(chr(byte)) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}")
    for byte in range(256)
]
_PIECE_WIDTH = layout.WIDTH - 8
_PATTERN_PART = re.compile(
    r"\\[dDwWsSnt]|\\[][.*+?(){}|^$\\]|\[\^?[^]\\[]+\]|\(\?:|\((?!\?)|[*+?]\??(?!\+)|\{\d+,?\d*\}|[^][\\({*+?]"
)
_POSIX_PARTS = {r"\d": "[0-9]", r"\w": "[[:alnum:]_]", r"\s": "[[:space:]]", r"\n": "\n", r"\t": "\t"}
_POSIX_PARTS |= {r"\D": "[^0-9]", r"\W": "[^[:alnum:]_]", r"\S": "[^[:space:]]"}
_POSIX_PARTS |= {"(?:": "(", "*?": "*", "+?": "+", "??": "?"}
_QUESTION_MARK = ord("?")


def string_lines(data: bytes) -> list[str]:
    """Adjacent literals. A second question mark is escaped, since it could start a trigraph."""
    units = (
        "\\?" if byte == _QUESTION_MARK and i and data[i - 1] == byte else _ESCAPES[byte]
        for i, byte in enumerate(data)
    )
    return [f'"{piece}"' for piece in layout.string_pieces(units, _PIECE_WIDTH)]


def comment(paragraphs: Sequence[str], width: int = layout.STATEMENT_WIDTH) -> list[str]:
    lines = []
    for paragraph in paragraphs:
        harmless = re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", printable(paragraph, kept=""))
        # A backslash at the end would join two lines.
        lines += [re.sub(r"\\$", r"\\.", line) for line in layout.wrapped(harmless, width - 7)]
    if lines:
        lines[-1] += " */"
    return [f"{' *' if i else '/*'} {line}".rstrip() for i, line in enumerate(lines)]


def is_pointer(ctype: str) -> bool:
    return "*" in EXTENSION_TYPES.get(ctype, ctype) or ctype in HANDLE_TYPES.values()


def declaration(ctype: str, name: str) -> str:
    return ctype + name if ctype.endswith("*") else f"{ctype} {name}"


def pointer_to(ctype: str) -> str:
    return declaration(ctype, "*")


def size(value: int) -> str:
    """With a cast where a 32-bit compiler would warn."""
    return number(Number(value, "size_t"))


def number(operand: Number) -> str:
    value, ctype = operand.value, operand.ctype
    if is_pointer(ctype):
        return f"({'void *' if '(' in ctype else ctype}){value:#x}"
    if operand.spelled:
        return operand.spelled.replace("|", " | ")
    if -(1 << 31) <= value < 1 << 32:
        return layout.integer(value, ctype == "size_t")
    return f"({ctype})-1" if value == (1 << 64) - 1 else f"({ctype}){layout.integer(value % (1 << 64))}"


def posix_pattern(pattern: str, matched: str) -> str:
    """Returns Python's regular expression as POSIX's; if that would not mean the same, what it matched."""
    parts = _PATTERN_PART.findall(pattern)
    if "".join(parts) != pattern:
        return re.sub(r"[][.*+?(){}|^$\\]", r"\\\g<0>", matched)
    return "".join(_POSIX_PARTS.get(part, part) for part in parts)


def real(value: float) -> str:
    return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}.get(repr(value), repr(value))
