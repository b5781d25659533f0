"""Picks the calls of a trace to list, and sums the trace up."""

import re
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from clmin.check.leaks import count_unreleased
from clmin.errors import BadInput
from clmin.trace.model import Call, Trace
from clmin.trace.numbering import numbered

_LISTED_CALLS = 60


@dataclass(frozen=True)
class Selection:
    object: str | None = None
    function: str | None = None  # may have * and ?
    thread: int | None = None
    range: str | None = None
    all: bool = False


def select_calls(trace: Trace, wanted: Selection) -> tuple[list[tuple[int, Call]], int]:
    """Returns the calls with their numbers, and how many earlier ones are left out for being too many."""
    bounds = re.fullmatch(r"(\d{0,12})[:-](\d{0,12})", wanted.range or ":")
    if not bounds:
        raise BadInput(f"--range: expected FIRST:LAST, such as 100:200, got {wanted.range!r}")
    first, last = (int(bound or 0) for bound in bounds.groups())
    found = []
    for number, call in numbered(trace):
        if (
            (wanted.object is None or wanted.object in (*call.uses, *call.defines, call.callback))
            and (wanted.function is None or fnmatchcase(call.function.name, wanted.function))
            and wanted.thread in (None, call.thread)
            and first <= number <= (last or number)
        ):
            found.append((number, call))
    shown = found if wanted.all or wanted.range else found[-_LISTED_CALLS:]
    return shown, len(found) - len(shown)


def summary(trace: Trace) -> dict[str, Any]:
    calls = [call for call in trace.calls if call.is_opencl]
    return {
        "calls": len(calls),
        "command": trace.command,
        "threads": len({call.thread for call in calls}),
        "functions": dict(Counter(call.function.name for call in calls).most_common()),
        "errors": sum(call.failed for call in calls),
        "in_flight": [call.called for call in trace.calls if call.in_flight],
        "never_released": count_unreleased(trace),
        "devices": dict(trace.descriptions),
        "lossy": trace.lossy,
        "ending": trace.ending,
    }
