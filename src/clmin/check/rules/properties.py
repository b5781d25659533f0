"""Lists of properties, as contexts, queues, memory objects, samplers and command buffers take them."""

from clmin.api import error_lists as must
from clmin.api.conditions import are_queue_flags, is_in
from clmin.api.constants import CL, PROPERTY_VALUES
from clmin.api.model import Kind
from clmin.check.model.state import State
from clmin.trace.model import Call
from clmin.trace.values import Value

# Khronos and the vendors number their properties in this range.
_PROPERTY_NAMES = range(0x1000, 0x1000_0001)


def _is_valid(key: int, value: Value) -> bool | None:
    if key == CL.QUEUE_PROPERTIES:
        return isinstance(value, int) and are_queue_flags(value)
    if key in PROPERTY_VALUES and key != CL.SAMPLER_NORMALIZED_COORDS:
        return is_in(value, PROPERTY_VALUES[key])
    return key == CL.CONTEXT_PLATFORM or (key == CL.SAMPLER_NORMALIZED_COORDS and value in (0, 1)) or None


def properties_of(state: State, call: Call) -> dict[Value, Value]:
    """Checks the call's list of pairs, and returns it."""
    name = call.function.param_of(Kind.PROPERTIES)
    items = call.get(name)
    if not isinstance(items, tuple):
        return {}
    group = call.function.param(name).of
    condition = must.PROPERTIES[group]
    found: dict[Value, Value] = {}
    for key, value in zip(items[::2], items[1::2], strict=False):
        if not key:
            break
        if not (isinstance(key, int) and key in _PROPERTY_NAMES):
            message = f"{name} has something that is no property's name where a name or the final 0 belongs."
            if found and not call.status:
                state.undefined(
                    "unterminated-list",
                    call,
                    name,
                    message,
                    "Pass pairs of a name and a value, and then a 0.",
                    condition.codes,
                )
            else:
                state.broken(condition, call, name, message, "End the list with 0.")
            break
        is_known = is_in(key, group)
        is_valid = is_known and _is_valid(key, value)
        if key in found:
            state.broken(condition, call, name, f"{name} gives one property twice.")
        elif is_valid is False:
            state.broken(
                condition, call, name, f"{name} has a property or a value that does not belong there."
            )
        elif is_valid is None:
            state.skip(call, condition, *[must.KNOWN_PROPERTIES] * (not is_known))
        found[key] = value
    return found
