"""Finds a dying process's last words, in a form that is the same from run to run."""

import re

_HEAP = re.compile(
    r"(?:(?:free|malloc|realloc|calloc|munmap_chunk|mremap_chunk|malloc_consolidate"
    r"|_int_\w+|tcache_\w+)\(\): "
    r"|double free or corruption|corrupted (?:double-linked list|size vs\.)|malloc assertion failure"
    r"|malloc\.c:\d+: ).*"
)
_EXPLICIT = [
    re.compile(pattern)
    for pattern in (
        r"[^\s:]+:\d+: [^\n]*Assertion .* failed\.?",
        r"[^\s:]*:?\d*:? ?[Aa]ssertion .*failed.*",
        r"LLVM ERROR: .*",
        r"UNREACHABLE executed.*",
        r"panicked at .*",
        r"terminate called .*(?:\n +what\(\): .*)?",
        r"\*\*\* [a-z ]+ detected \*\*\*",
        r"PTHREAD ERROR .*",
    )
]
_DIRECTORIES = re.compile(r"(?<![\w)\]])(?:[\w.+~-]*/)+(?=[\w.+-])")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{5,}")
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# What clmin's own programs and emulators print around a failure.
_NOT_THE_DRIVER = re.compile(r"clmin|[Uu]sing platform|[Pp]latform: |qemu: |wrong result")
_TAIL = 16 << 10
_LONGEST = 400


def neutral(text: str) -> str:
    """Without directories, addresses and terminal codes: they vary, and they can be private."""
    return " ".join(_ADDRESS.sub("0x…", _DIRECTORIES.sub("", _CONTROL.sub("", text))).split())[:_LONGEST]


def _lines(output: str) -> list[str]:
    return [line[:2000] for line in output[-_TAIL:].split("\n") if line.strip()][-40:]


def reports_heap_corruption(output: str) -> bool:
    return any(_HEAP.search(line) for line in _lines(output)[-5:])


def explicit_message(output: str) -> str | None:
    """An assertion, a panic or the like."""
    tail = "\n".join(_lines(output))
    for pattern in (*_EXPLICIT, _HEAP):
        if found := pattern.findall(tail):
            return neutral(found[0])
    return None


def last_words(output: str) -> str | None:
    """The explicit message, or else the last line, without its numbers (times and process ids)."""
    lines = [line for line in _lines(output) if not _NOT_THE_DRIVER.match(line)]
    return explicit_message(output) or (re.sub(r"\b\d+\b", "N", neutral(lines[-1])) if lines else None)
