"""What ties a checkpoint's calls to the recording. No written trace holds it, so that none can send it."""

import hashlib

import msgspec
from msgspec.structs import replace

from clmin.text import printable
from clmin.trace.model import Trace


class Origins(msgspec.Struct, frozen=True):
    trace: str = ""  # a hash of the file that these belong to
    lines: list[int] = []  # of each call in the recording
    aliases: dict[int, tuple[tuple[str, str], ...]] = {}  # by position


def _digest(written: bytes) -> str:
    return hashlib.sha256(written).hexdigest()[:16]


def origins_of(trace: Trace, written: bytes) -> Origins:
    aliases = {
        position: tuple((printable(new), printable(old)) for new, old in call.aliases)
        for position, call in enumerate(trace.calls)
        if call.aliases
    }
    return Origins(_digest(written), [call.line for call in trace.calls], aliases)


def with_origins(trace: Trace, written: bytes, origins: Origins) -> Trace:
    """If they are not this file's, as after a kill or an edit, no call is taken for a recorded one."""
    if origins.trace != _digest(written) or len(origins.lines) != len(trace.calls):
        origins = Origins(lines=[0] * len(trace.calls))
    return trace.with_calls(
        replace(call, line=origins.lines[position], aliases=origins.aliases.get(position, ()))
        for position, call in enumerate(trace.calls)
    )
