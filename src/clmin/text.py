"""Keeps text from a trace or a driver as text, wherever it is shown."""

import re
from collections.abc import Sequence

_BEYOND_ASCII = re.compile(r"[^ -~]")


def printable(text: str, kept: str = "\n\t") -> str:
    """Control characters, direction overrides and stray bytes become visible escapes."""

    def escaped(found: re.Match[str]) -> str:
        return found[0] if found[0] in kept or found[0].isprintable() else ascii(found[0])[1:-1]

    return _BEYOND_ASCII.sub(escaped, text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
