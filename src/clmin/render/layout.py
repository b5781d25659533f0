"""Lines that fit the page, and text from a trace that stays text."""

import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 109
INDENT = "    "
# Statements are laid out before their depth is known; none is deeper than a function, a loop and a guard.
STATEMENT_WIDTH = WIDTH - 2 * len(INDENT)


def indented(lines: Iterable[str]) -> list[str]:
    return [line and INDENT + line for line in lines]


def listed(opening: str, items: Sequence[str], closing: str, width: int = STATEMENT_WIDTH) -> list[str]:
    """Comma-separated items, on as many lines as they need."""
    line = opening + ", ".join(items) + closing
    if len(line) <= width or not items:
        return [line]
    words = [*(item + "," for item in items[:-1]), items[-1] + closing]
    aligned = len(opening) + max(map(len, words)) <= width and len(opening) < width * 0.6
    margin = " " * len(opening) if aligned else INDENT
    lines = [opening + words[0]] if aligned else [opening, margin + words[0]]
    for word in words[1:]:
        if len(lines[-1]) + 1 + len(word) <= width:
            lines[-1] += " " + word
        else:
            lines.append(margin + word)
    return lines


def with_remark(lines: list[str], remark: Sequence[str], gap: str = " ") -> list[str]:
    """Puts comment lines after a statement if they fit there, else above it."""
    if len(remark) == 1 and len(lines[-1] + gap + remark[0]) <= STATEMENT_WIDTH:
        return [*lines[:-1], lines[-1] + gap + remark[0]]
    return [*remark, *lines]


def wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_on_hyphens=False) or [""]


def string_pieces(units: Iterable[str], width: int) -> list[str]:
    """Joins escaped characters into the bodies of adjacent literals, one for each line of the text."""
    pieces = [""]
    ended = False
    for unit in units:
        if ended or len(pieces[-1]) + len(unit) > width:
            pieces.append("")
        pieces[-1] += unit
        ended = unit == "\\n"
    return pieces


def integer(value: int, is_size: bool = False) -> str:
    """Decimal for what looks like a count, hexadecimal for what looks like bits."""
    # In C a decimal literal is signed, and so below 2**63, and its sign is an operator.
    if value == -1 << 63:
        return f"{hex(value + 1)} - 1"
    is_round = value % 1000 == 0 and value < 1 << 63
    return str(value) if value < 1 << (40 if is_size else 24) or is_round else hex(value)
