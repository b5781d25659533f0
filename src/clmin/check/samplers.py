"""What the samplers of a trace leave open, whether the host makes them or a program."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clmin.api.constants import CL
from clmin.kernel.image_reads import has_sampler_without_addressing
from clmin.trace.model import Trace
from clmin.trace.values import Value

_INEXACT = re.compile(r"CLK_FILTER_LINEAR|CLK_NORMALIZED_COORDS_TRUE")


class _Sampler(NamedTuple):
    normalized_coords: Value
    addressing_mode: Value
    filter_mode: Value


def _made_by_host(trace: Trace) -> Iterator[_Sampler]:
    for call in (call for call in trace.calls if call.function.creates == "sampler" and call.returned):
        if "filter_mode" in call.function.index:
            yield _Sampler(*map(call.get, _Sampler._fields))
        else:
            items = call["sampler_properties"]
            given = dict(zip(items[::2], items[1::2], strict=False)) if isinstance(items, tuple) else {}
            yield _Sampler(
                given.get(CL.SAMPLER_NORMALIZED_COORDS, 1),
                given.get(CL.SAMPLER_ADDRESSING_MODE, CL.ADDRESS_CLAMP),
                given.get(CL.SAMPLER_FILTER_MODE, CL.FILTER_NEAREST),
            )


def may_be_inexact(trace: Trace) -> bool:
    """Only the nearest texel at unnormalised coordinates has a precision that the specification fixes."""
    hosts = (each.normalized_coords or each.filter_mode != CL.FILTER_NEAREST for each in _made_by_host(trace))
    return any(hosts) or any(map(_INEXACT.search, trace.sources))


def may_lack_addressing(trace: Trace) -> bool:
    hosts = (each.addressing_mode == CL.ADDRESS_NONE for each in _made_by_host(trace))
    return any(hosts) or any(map(has_sampler_without_addressing, trace.sources))
