"""The conditions that apply to a trace's calls, and that no rule checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from clmin.api import error_lists, host
from clmin.api.conditions import Condition
from clmin.api.model import Function, Kind
from clmin.check.checker import final_state
from clmin.check.model.objects import Region
from clmin.check.model.state import State
from clmin.check.rules.conditions import Tests
from clmin.trace.model import Call, Trace
from clmin.trace.values import Wild

# These leave the process one that the specification speaks of. The verdict weighs a small stack itself.
_HARMLESS_SETTINGS = (
    *("env", "locale", "ignore_signal"),
    *("guard_pages", "malloc_checks", "cold_cache", "recorded_pauses"),
)
_COVERED_STEPS = (
    *(host.WRITE, host.READ, *host.EXPECTATIONS, host.FILE, host.SLEEP, host.CALLBACK),
    *(host.FREE, host.FREE_IN_TRANSFER, host.EXIT, host.TEARDOWN),
)
_OLDEST_IN_USE = 120


@dataclass(frozen=True)
class Unchecked:
    call_id: int
    condition: str  # what must hold, as in "clmin does not check that ..."
    # What the driver may answer if it does not hold. Empty if the specification then promises nothing.
    codes: frozenset[str] = frozenset()


def unchecked_conditions(trace: Trace) -> list[Unchecked]:
    state = final_state(trace)
    skipped: dict[int, list[Condition]] = {}
    for call_id, condition in state.skipped:
        skipped.setdefault(call_id, []).append(condition)
    # The trace does not list a device's extensions, but one call that succeeds shows that it has one.
    working = {"", *(call.function.extension for call in trace.calls if call.status == 0)}
    found: list[Unchecked] = []
    for call in trace.calls:
        found += (Unchecked(call.id, text) for text in _not_covered(state, call, working))
        for each in dict.fromkeys((*skipped.get(call.id, ()), *_undecided(state, call))):
            found.append(Unchecked(call.id, each.text, frozenset(each.codes)))
    return found


@cache
def _open_tests(function: Function) -> Tests:
    return Tests(function, lambda condition: condition.is_partial or not condition.rule)


def _undecided(state: State, call: Call) -> Iterator[Condition]:
    yield from _open_tests(call.function).giving(None, call, state.facts)
    conditions = error_lists.conditions_of(call.function) or ()
    if (
        error_lists.USABLE_CONTEXT in conditions
        and state.first_failure is not None
        and call.id > state.first_failure
    ):
        yield error_lists.USABLE_CONTEXT
    pointer = call.get(call.function.param_of(Kind.SVM))
    if error_lists.SYSTEM_SVM in conditions and pointer is not None and not isinstance(pointer, Wild):
        block = state.find(pointer, Region)
        yield from [error_lists.SYSTEM_SVM] * (block is None or block.kind != "svm")


def _not_covered(state: State, call: Call, working_extensions: set[str]) -> Iterator[str]:
    function = call.function
    if function is host.SET:
        yield from _not_covered_setting(call.text("what"), call.text("name"), call.text("value"))
    elif function is host.UNLOAD:
        yield "the driver copes with being unloaded"
    elif function not in _COVERED_STEPS and error_lists.conditions_of(function) is None:
        yield f"the call of {call.called} is valid"
    if function.extension not in working_extensions:
        yield f"the device has {function.extension}"
    if (
        function.version > _OLDEST_IN_USE
        and call.in_flight
        and not (state.facts.oldest or function.extension)
    ):
        yield f"the platform has {function.name}"


def _not_covered_setting(what: str, name: str, value: str) -> Iterator[str]:
    if what == "fp_traps":
        yield from ["the driver copes with floating-point traps"] * bool(value)
    elif what == "limit":
        yield from [f"the {name} limit leaves the driver enough"] * (name != "stack")
    elif what not in _HARMLESS_SETTINGS:
        yield f"the driver copes with the setting {what}"
