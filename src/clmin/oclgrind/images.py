"""What a trace's samplers and image formats leave to the device."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clmin.api.answers import channel_element
from clmin.api.constants import CL
from clmin.kernel.facts.ir import Function
from clmin.trace.model import Trace

# The bits of a sampler in a program.
_NORMALISED, _ADDRESSING, _CLAMP, _NEAREST = 0x1, 0xE, 0x4, 0x10
_COARSEST_STEP = 1 / 127  # of an 8-bit signed channel


class Sampler(NamedTuple):
    is_exact: bool  # only the nearest texel at unnormalised coordinates is
    has_addressing: bool


def samplers(trace: Trace, functions: Iterable[Function]) -> Iterator[Sampler]:
    for call in (call for call in trace.calls if call.function.creates == "sampler" and call.returned):
        items = call.get("sampler_properties")
        given = dict(zip(items[::2], items[1::2], strict=False)) if isinstance(items, tuple) else {}
        is_normalised = call.get("normalized_coords") or given.get(
            CL.SAMPLER_NORMALIZED_COORDS, "filter_mode" not in call.function.index
        )
        is_nearest = (
            call.get("filter_mode") or given.get(CL.SAMPLER_FILTER_MODE, CL.FILTER_NEAREST)
        ) == CL.FILTER_NEAREST
        addressing = call.get("addressing_mode") or given.get(CL.SAMPLER_ADDRESSING_MODE)
        yield Sampler(is_nearest and not is_normalised, addressing != CL.ADDRESS_NONE)
    for each in (each for function in functions for each in function.instructions):
        if each.callee == "@__translate_sampler_initializer":
            bits = int(value) if re.fullmatch(r"\d+", value := each.operands[0].value) else _NORMALISED
            yield Sampler(
                bits & ~_ADDRESSING == _NEAREST and bits & _ADDRESSING <= _CLAMP, bool(bits & _ADDRESSING)
            )


def image_step(trace: Trace) -> float:
    """Returns how far a float may be off, as a share of 1, once an image of the trace has held it."""
    formats = (form[1] for call in trace.calls if isinstance(form := call.get("image_format"), tuple))
    elements = [channel_element(data_type) for data_type in formats if isinstance(data_type, int)]
    return _COARSEST_STEP * any(is_rounded or kind in ("half", "byte") for kind, is_rounded in elements)
