"""Reads what Oclgrind printed. Whatever is not known to be harmless counts against the kernel."""

import re
from collections.abc import Callable, Iterator

from clmin.failure.messages import BUILD_LOG, neutral
from clmin.kernel.facts.findings import Freedom, KernelFinding, Level, Position

# Its tracking of uninitialised values has false alarms.
_KNOWN = (
    (
        r"Invalid (?:read from|write to) [\w -]+|Invalid wait event|Unaligned address",
        Level.VIOLATION,
        Freedom.NONE,
    ),
    (
        r"Work-group divergence detected|Work-item finished without waiting for events",
        Level.VIOLATION,
        Freedom.NONE,
    ),
    (r"Index exceeds static array size", Level.VIOLATION, Freedom.NONE),
    (r"Invalid (?:read|write|memory (?:load|store))", Level.VIOLATION, Freedom.BEYOND),
    (r"(?:Read|Write)-write data race", Level.VIOLATION, Freedom.ORDER),
    (r"Uninitialized (?:value written|address)|\w+ depends on [\w ]+", Level.SUSPICION, Freedom.UNWRITTEN),
)
_MESSAGE = re.compile(r"^(\S.*)((?:\n\t.*)*)", re.MULTILINE)
_KERNEL = re.compile(r"Kernel: +(\S+)")
_POSITION = re.compile(r"At line (\d+) \(column \d+\) of (.*):\n")
_ENOUGH = re.compile(r"Oclgrind: \d+ errors generated")  # about its output, and not about the kernel
_GAVE_UP = re.compile(r"OCLGRIND FATAL ERROR.*\n(.*)")


def reported(headline: str) -> str:
    return f'makes Oclgrind report "{headline}"'


def why_it_gave_up(output: str) -> str | None:
    """It says so on standard error when it cannot run a kernel, and carries on."""
    found = _GAVE_UP.search(output)
    return neutral(found[1]) if found else None


def findings_in(output: str, position: Callable[[str, int, str], Position]) -> Iterator[KernelFinding]:
    """`output` has nothing that a kernel printed. `position` takes a file, a line and a kernel."""
    for headline, details in _MESSAGE.findall(BUILD_LOG.sub("", output)):
        if _ENOUGH.match(headline):
            continue
        headline = re.sub(r" \(-?\d+\)", "", headline)
        known = (
            (found[0], level, by) for pattern, level, by in _KNOWN if (found := re.match(pattern, headline))
        )
        unknown = re.sub(r"\b(?:0x\w+|\d+)", "N", neutral(headline)), Level.SUSPICION, Freedom.NONE
        what, level, freedom = next(known, unknown)
        kernel, place = _KERNEL.search(details), _POSITION.search(details)
        file, line = (place[2], int(place[1])) if place else ("", 0)
        yield KernelFinding(reported(what), level, position(file, line, kernel[1] if kernel else ""), freedom)
