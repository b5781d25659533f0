"""Finds a dying process's last words, in a form that is the same from run to run."""

import re

from clmin.api.drivers import FATAL_MESSAGES, SOURCE_POSITION
from clmin.plan.steps import BUILD_LOG_MARKS

_HEAP = re.compile(
    r"(?:(?:free|malloc|realloc|calloc|munmap_chunk|mremap_chunk|malloc_consolidate"
    r"|_int_\w+|tcache_\w+)\(\): "
    r"|double free or corruption|corrupted (?:double-linked list|size vs\.)|malloc assertion failure"
    r"|malloc\.c:\d+: "
    # Android's Scudo, and its older allocator.
    r"|Scudo ERROR: (?:corrupted chunk|race on chunk|invalid chunk|misaligned pointer|invalid sized delete"
    r"|allocation type mismatch)|Invalid address \w+ passed to free).*"
)
_EXPLICIT = [
    re.compile(pattern)
    for pattern in (
        r"[^\s:]+:\d+: [^\n]*Assertion .* failed\.?",
        r"[^\s:]*:?\d*:? ?[Aa]ssertion .*failed.*",
        *FATAL_MESSAGES,
        r"terminate called .*(?:\n +what\(\): .*)?",
        r"\*\*\* [a-z ]+ detected \*\*\*",
        r"(?:Scudo ERROR:|FORTIFY:|stack corruption detected).*",
    )
]
# What follows an error without being one: advice, a stack dump, a count, or a quoted line of source.
_TRAILER = re.compile(
    r"(?i)\W*(?:(?:note|hint|help|info|see|please|stack dump|backtrace|abort(?:ed|ing))\b|#?\d+\.?\s|$)"
)
# What clmin's own programs and emulators print around a failure.
_NOT_THE_DRIVER = re.compile(
    r"clmin|[Uu]sing platform|[Pp]latform: |qemu: |wrong result"
    r"|abnormal program termination|This application has requested the Runtime"
)
_DIRECTORIES = re.compile(
    r"(?<![\w)\]])(?:(?:[\w.+~-]*/)+"
    # Windows's, from a drive or from another directory.
    r"""|[A-Za-z]:[\\/](?:[^\\/:*?"<>|\n]*[\\/])*|\.\.?\\(?:[\w.+~-]+\\)*)(?=[\w.+-])"""
)
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{5,}")
# A hash in a cache file's name, or a name of hundreds of characters that would crowd out the rest.
_LONG_WORD = re.compile(r"(?<![\w.])(?:[\w.]*[A-Z\d]{32,}[\w.]*|\w{128,})")
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_TAIL, _LONGEST, _LONGEST_LOG = 16 << 10, 400, 4000
BUILD_LOG = re.compile("^{}\n(.*?)\n{}$".format(*BUILD_LOG_MARKS), re.MULTILINE | re.DOTALL)
_NAME_IN_LOG = re.compile(r"""'[^']*'|"[^"]*"|`[^']*'|\S+\.(?:cl|bc|o|so)\b""")


def neutral(text: str) -> str:
    """Returns the text without directories, addresses and terminal codes, which vary or are private."""
    text = _ADDRESS.sub("0x…", _DIRECTORIES.sub("", _CONTROL.sub("", text)))
    return " ".join(text.split())[:_LONGEST]


def _lines(output: str) -> list[str]:
    lines = [line for line in output[-_TAIL:].split("\n") if line.strip()][-40:]
    return [_LONG_WORD.sub("…", _DIRECTORIES.sub("", line))[:2000] for line in lines]


def reports_heap_corruption(output: str) -> bool:
    return any(_HEAP.search(line) for line in _lines(output)[-5:])


def explicit_message(output: str) -> str | None:
    """Returns an assertion, a panic or the like."""
    tail = "\n".join(_lines(output))
    found = (match for pattern in (*_EXPLICIT, _HEAP) if (match := pattern.search(tail)))
    return next((neutral(match[0]) for match in found), None)


def without_numbers(text: str) -> str:
    """Times and process ids vary from run to run, and line numbers from build to build."""
    return re.sub(r"\b\d+\b", "N", text)


def last_words(output: str) -> str | None:
    """Returns the explicit message, or else the last line that says what went wrong."""
    lines = [neutral(line) for line in _lines(output) if not _NOT_THE_DRIVER.match(line)]
    lines = [line for line in lines if not _TRAILER.match(line)] or lines
    return explicit_message(output) or (without_numbers(lines[-1]) if lines else None)


def build_logs(output: str) -> list[str]:
    """Returns those that a replay or a repro printed, without directories and terminal codes."""
    logs = (_DIRECTORIES.sub("", _CONTROL.sub("", log[:_TAIL])) for log in BUILD_LOG.findall(output))
    return [log.strip()[:_LONGEST_LOG] for log in logs]


def first_error(log: str) -> str:
    return next((line for line in log.splitlines() if "error" in line.lower()), log.partition("\n")[0])


def diagnostic(log: str) -> str:
    """Returns the log's first error in a form that editing and renaming leave the same."""
    return without_numbers(neutral(_NAME_IN_LOG.sub("…", SOURCE_POSITION.sub("", first_error(log)))))
