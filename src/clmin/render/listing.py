"""A trace as people read it."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from clmin.check.leaks import count_unreleased
from clmin.trace.model import Call, Trace
from clmin.trace.writer import CallEncoder, result_fields

_LONGEST_VALUE = 60


@dataclass(frozen=True)
class Filter:
    object: str | None = None
    function: str | None = None  # may have * and ?
    thread: int | None = None
    first: int | None = None
    last: int | None = None


def numbered(trace: Trace, wanted: Filter) -> list[tuple[int, Call]]:
    """OpenCL calls count from 1; what the host does has the number of the call before it."""
    number, found = 0, []
    for call in trace.calls:
        number += call.is_opencl
        if (
            (wanted.object is None or wanted.object in (*call.uses, *call.defines, call.callback))
            and (wanted.function is None or fnmatchcase(call.function.name, wanted.function))
            and wanted.thread in (None, call.thread)
            and (wanted.first or 0) <= number <= (wanted.last or number)
        ):
            found.append((number, call))
    return found


def _brief(value: Any) -> str:
    if isinstance(value, list):
        text = f"[{', '.join(map(_brief, value[:20]))}]"
    elif isinstance(value, dict) and "size" in value and value.keys() != {"origin", "size"}:
        short = f", only {value['readable']} readable" if "readable" in value else ""
        content = value["hex"] if value["size"] <= 8 and "hex" in value else f"{value['size']} bytes"
        text = f"{value.get('name', '')}<{content}{short}>"
    elif isinstance(value, dict):
        text = f"{{{', '.join(map(_brief, value.values()))}}}"
    else:
        is_word = isinstance(value, str) and value.replace("|", "_").replace("+", "_").isidentifier()
        text = value if is_word else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def call_in_words(call: Call) -> str:
    arguments = ", ".join(
        f"{name}={_brief(value)}"
        for name, value in CallEncoder().arguments(call).items()
        if value is not None
    )
    result = result_fields(call)
    made = [call.returned, *call.outs]
    error = result.get("errcode", result.get("ret")) or "failed" if call.failed else None
    returned = "did not return" if call.in_flight else ", ".join(str(part) for part in (*made, error) if part)
    places = (call.thread and f"thread {call.thread}", call.callback, call.loop and f"x{call.loop.times}")
    context = "".join(f"[{place}] " for place in places if place)
    return f"{context}{call.function.name}({arguments})" + (f" -> {returned}" if returned else "")


def call_as_json(number: int, call: Call) -> dict[str, Any]:
    fields = {"number": number, "line": call.line, "call": call.function.name, "thread": call.thread}
    return fields | {"args": CallEncoder().arguments(call)} | result_fields(call)


def summary(trace: Trace, shown: Sequence[tuple[int, Call]]) -> dict[str, Any]:
    calls = [call for call in trace.calls if call.is_opencl]
    return {
        "calls": len(calls),
        "command": trace.command,
        "threads": len({call.thread for call in calls}),
        "functions": dict(Counter(call.function.name for call in calls).most_common()),
        "errors": sum(call.failed for call in calls),
        "in_flight": [call.called for call in trace.calls if call.in_flight],
        "never_released": msgspec.to_builtins(count_unreleased(trace)),
        "devices": msgspec.to_builtins(dict(trace.descriptions)),
        "lossy": trace.lossy,
        "ending": msgspec.to_builtins(trace.ending),
        "listing": [call_as_json(number, call) for number, call in shown],
    }
