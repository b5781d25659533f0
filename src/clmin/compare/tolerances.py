"""Chooses the type and the tolerance with which a call's data is compared."""

import numpy as np

from clmin.api.answers import ELEMENTS, FIXED_ANSWERS, FLOATS, Answer, open_answer
from clmin.api.model import Role
from clmin.check.flow import Flow
from clmin.compare.comparison import TOLERANCES, Tolerance, typical_size
from clmin.failure.mismatch import Mismatch
from clmin.kernel.elements import Content
from clmin.trace.model import Call, Trace


def numeric_answer(query: Call) -> Answer | None:
    """Returns the type of what it answers, whether the specification fixes the value or not."""
    if query.function.role is not Role.QUERY or "param_name" not in query.function.index:
        return None
    name = query.number("param_name")
    return FIXED_ANSWERS.get(name) or open_answer(name, query.function.param("param_name").of)


def query_tolerance(call: Call, trace: Trace) -> Tolerance:
    kind = (numeric_answer(call) or Answer("byte")).type
    return Tolerance(kind if kind in ELEMENTS else "ulong" if trace.pointer_width == 64 else "uint")


def tolerance_for(call: Call, trace: Trace, flow: Flow, expected: bytes, given: float | None) -> Tolerance:
    """`given` is the user's tolerance."""
    if call.function.role is Role.QUERY:
        return query_tolerance(call, trace)
    content = flow.read_by(call.id)
    kind = content.element.type
    if call.number("offset") % Tolerance(kind).values(b"").itemsize:
        return Tolerance()
    if kind not in FLOATS or not content.kernel:
        # What no kernel computed was only moved.
        return Tolerance(kind, 0.0, float(content.is_rounded), content.element.is_padded)
    tolerance = max(TOLERANCES[kind], TOLERANCES.get(content.arithmetic, 0))
    tolerance = tolerance if given is None else given
    # Near zero a result is as exact as its operands are large. Without input there is no telling.
    inputs = [typical_size(data.content(), of) for _, _, data, of in flow.inputs() if of in FLOATS]
    scale = min(1.0, max(typical_size(expected, kind), *inputs)) if any(inputs) else 1.0
    return Tolerance(kind, tolerance, float(f"{tolerance * scale:.3g}"), content.element.is_padded)


def may_be_rounding(found: Mismatch, content: Content) -> bool:
    """Whether a value that is compared exactly may differ only because the floats behind it were rounded."""
    if not content.arithmetic or not (isinstance(found.got, int) and isinstance(found.expected, int)):
        return False
    allowed = max(1, TOLERANCES[content.arithmetic] * abs(found.expected))
    if found.type == "byte" or abs(found.got - found.expected) <= allowed:
        return True
    # They may be the bits of two NaNs, or of the two zeros.
    pair = np.array([found.got, found.expected], ELEMENTS[found.type or "byte"])
    floats = pair.view(f"f{pair.itemsize}") if pair.itemsize > 1 else pair
    return bool(np.isnan(floats).all() or not floats.any())
