"""The conditions that apply to a trace's calls, and that no rule checks."""

from collections.abc import Iterator
from dataclasses import dataclass

from clmin.api import host
from clmin.api.model import Kind
from clmin.trace.model import Call, Trace

# These leave the process one that the specification speaks of. The verdict weighs a small stack itself.
_HARMLESS_SETTINGS = (
    *("env", "locale", "ignore_signal"),
    *("guard_pages", "malloc_checks", "cold_cache", "recorded_pauses"),
)


@dataclass(frozen=True)
class Unchecked:
    call_id: int
    condition: str  # what must hold, as in "clmin does not check that ..."
    # What the driver may answer if it does not hold. Empty if the specification then promises nothing.
    codes: frozenset[str] = frozenset()


def unchecked_conditions(trace: Trace) -> list[Unchecked]:
    return [Unchecked(call.id, condition) for call in trace.calls for condition in _not_covered(call)]


def _not_covered(call: Call) -> Iterator[str]:
    what, name = call.text("what"), call.text("name")
    if call.function is host.UNLOAD:
        yield "the driver copes with being unloaded"
    elif call.function is host.UNRECORDED:
        yield f"the call of {call.called}, which was not recorded, is valid"
    elif call.function.param_of(Kind.OPAQUE):
        yield "the native kernel, whose function was not recorded, is valid"
    elif what == "fp_traps":
        yield from ["the driver copes with floating-point traps"] * bool(call.text("value"))
    elif what == "limit":
        yield from [f"the {name} limit leaves the driver enough"] * (name != "stack")
    elif what and what not in _HARMLESS_SETTINGS:
        yield f"the driver copes with the setting {what}"
