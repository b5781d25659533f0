"""Reads what Oclgrind printed. Whatever is not known to be harmless counts against the kernel."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from clmin.check.evidence import Weight
from clmin.failure.messages import BUILD_LOG, neutral

WRITES_RACE, READS_WRITE_ONLY = "Write-write data race", "Invalid read from write-only buffer"
STORES_UNINITIALISED = "Uninitialized value written"
CUT_SHORT = "Oclgrind: N errors generated - suppressing further errors"
_ERRORS = re.compile(
    r"Invalid (?:read from|write to) [\w -]+|Invalid (?:read|write|memory (?:load|store)|wait event)"
    r"|Unaligned address|Work-group divergence detected|(?:Read|Write)-write data race"
    r"|Index exceeds static array size|Work-item finished without waiting for events"
)
# Its tracking of uninitialised values has false alarms.
_UNINITIALISED = re.compile(rf"{STORES_UNINITIALISED}|Uninitialized address|\w+ depends on [\w ]+")
# Edits make these, and what the kernel then does is undefined.
_WARNINGS = re.compile(
    r"warning: .*?(format specifies|conversions than data|invalid conversion specifier|by zero is undefined"
    r"|shift count|does not return a value|is uninitialized|unsequenced|out of range value)"
)
_COMPILERS_COUNT = re.compile(r"\d+ (?:warning|error)s?(?: and \d+ errors?)? generated\.")
_MESSAGE = re.compile(r"^(\S.*)((?:\n\t.*)*)", re.MULTILINE)
_KERNEL = re.compile(r"Kernel: +(\S+)")
_POSITION = re.compile(r"At line (\d+) \(column (\d+)\) of (.*):\n\t(.*)")
_PROGRAMS_OWN_FILE = "input.cl"
_GAVE_UP = re.compile(r"OCLGRIND FATAL ERROR.*\n(.*)")


@dataclass(frozen=True)
class Message:
    kind: str
    weight: Weight
    kernel: str = ""
    line: int = 0
    column: int = 0
    text: str = ""  # of that line, without its indentation
    header: str = ""  # the included file that has the line; Oclgrind then quotes the wrong text


def why_it_gave_up(output: str) -> str | None:
    """It says so on standard error when it cannot run a kernel, and carries on."""
    found = _GAVE_UP.search(output)
    return neutral(found[1]) if found else None


def messages_in(output: str) -> Iterator[Message]:
    """`output` holds the build logs and standard error, and nothing that a kernel printed."""
    yield from (Message(f"warning: {warning}", Weight.DOUBT) for warning in _WARNINGS.findall(output))
    for headline, details in _MESSAGE.findall(BUILD_LOG.sub("", output)):
        if _COMPILERS_COUNT.fullmatch(headline):
            continue
        headline = re.sub(r" \(-?\d+\)", "", headline)
        error = _ERRORS.match(headline)
        known = error or _UNINITIALISED.match(headline)
        kernel, position = _KERNEL.search(details), _POSITION.search(details)
        header = position[3] if position and not position[3].endswith(_PROGRAMS_OWN_FILE) else ""
        yield Message(
            known[0] if known else re.sub(r"\b(?:0x\w+|\d+)", "N", neutral(headline)),
            Weight.ERROR if error else Weight.DOUBT,
            kernel[1] if kernel else "",
            int(position[1]) if position else 0,
            int(position[2]) if position else 0,
            position[4].strip() if position and not header else "",
            header,
        )
