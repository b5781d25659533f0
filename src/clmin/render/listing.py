"""A call as people read it, and as `show --json` lists it."""

import json
from typing import Any

from clmin.trace.model import Call
from clmin.trace.writer import CallEncoder, result_fields

_LONGEST_VALUE = 60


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
