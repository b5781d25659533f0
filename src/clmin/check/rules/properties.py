"""Property lists, and the samplers that they or plain arguments describe."""

from clmin.api.constants import CL
from clmin.api.model import Kind
from clmin.check.model.state import Check, State
from clmin.trace.model import Call
from clmin.trace.values import Value

# Khronos and the vendors number their properties in this range.
_PROPERTY_NAMES = range(0x1000, 0x1000_0001)


def properties_of(state: State, call: Call) -> dict[Value, Value]:
    """Checks the call's list of pairs, and returns it."""
    param = call.function.param_of(Kind.PROPERTIES)
    items = call.get(param)
    if not isinstance(items, tuple):
        return {}
    error = "CL_INVALID_PROPERTY" if call.function.creates == "context" else "CL_INVALID_VALUE"
    found: dict[Value, Value] = {}
    for key, value in zip(items[::2], items[1::2], strict=False):
        if not key:
            break
        if not (isinstance(key, int) and key in _PROPERTY_NAMES):
            message = f"{param} has something that is no property's name where a name or the final 0 belongs."
            remedy = "End the list with 0."
            if found and not call.status:
                state.undefined("unterminated-list", call, param, message, remedy, error)
            else:
                state.invalid("bad-list", call, param, message, error, remedy)
            break
        if key in found:
            state.invalid("bad-list", call, param, f"{param} gives one property twice.", error)
        found[key] = value
    return found


def _create_sampler(state: State, call: Call) -> None:
    given = properties_of(state, call)
    is_normalised = call.get("normalized_coords") != 0 and given.get(CL.SAMPLER_NORMALIZED_COORDS) != 0
    mode = given.get(CL.SAMPLER_ADDRESSING_MODE, call.get("addressing_mode"))
    if call.returned and not is_normalised and mode in (CL.ADDRESS_REPEAT, CL.ADDRESS_MIRRORED_REPEAT):
        message = f"{call.returned} repeats the image, which is defined only for normalised coordinates."
        state.caution("image-access", call, call.returned, message, "Normalise them, or clamp.")


RULES: dict[str, Check] = dict.fromkeys(("clCreateSampler", "clCreateSamplerWithProperties"), _create_sampler)
