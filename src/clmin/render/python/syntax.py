"""Python's literals and comments."""

import math
from collections.abc import Sequence

from clmin.render import layout
from clmin.text import printable

_PIECE_WIDTH = layout.WIDTH - 8
_ESCAPES = {'"': '\\"', "\\": "\\\\"}


def _escaped(char: str, is_bytes: bool) -> str:
    is_plain = char.isprintable() and (char.isascii() or not is_bytes)
    return _ESCAPES.get(char) or (char if is_plain else ascii(char)[1:-1])


def as_str(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def string_lines(data: bytes, is_bytes: bool) -> list[str]:
    """Adjacent literals, of type str unless `is_bytes`."""
    text = data.decode("latin-1" if is_bytes else "utf-8")
    pieces = layout.string_pieces((_escaped(char, is_bytes) for char in text), _PIECE_WIDTH)
    return [f'{"b" * is_bytes}"{piece}"' for piece in pieces]


def string_assignment(name: str, data: bytes, is_bytes: bool) -> list[str]:
    """Text of several lines looks as it does in its own file, where that is safe."""
    lines = string_lines(data, is_bytes)
    if len(lines) == 1 and len(name) + len(lines[0]) + 3 <= layout.WIDTH:
        return [f"{name} = {lines[0]}"]
    text = data.decode("latin-1" if is_bytes else "utf-8")
    escaped = ["".join(_escaped(char, is_bytes) for char in line) for line in text.split("\n")]
    if max(map(len, escaped)) + 3 <= layout.WIDTH:
        return [f'{name} = {"b" * is_bytes}"""\\', *escaped[:-1], escaped[-1] + '"""']
    return [f"{name} = (", *layout.indented(lines), ")"]


def docstring(paragraphs: Sequence[str]) -> list[str]:
    """Not a comment, since Python would obey a `coding:` in one of the first two lines."""
    lines = []
    for paragraph in paragraphs:
        for line in layout.wrapped(printable(paragraph, kept=""), layout.WIDTH - 3):
            lines += layout.string_pieces((_ESCAPES.get(char, char) for char in line), layout.WIDTH - 3)
    return ['"""' + lines[0], *lines[1:], '"""']


def comment(text: str) -> list[str]:
    return [f"# {line}" for line in layout.wrapped(printable(text, kept=""), layout.STATEMENT_WIDTH - 6)]


def call(function: str, arguments: Sequence[str]) -> list[str]:
    return layout.listed(function + "(", arguments, ")")


def tuple_of(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def list_of(items: Sequence[str]) -> str:
    return f"[{', '.join(items)}]"


def real(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'
