"""The numbers in a shrunk trace that can be made smaller, to see whether the failure depends on them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from clmin.api.model import Effect
from clmin.reduce.passes.loops import with_times
from clmin.trace.model import Call, Trace
from clmin.trace.numbers import WORK_SIZES, Place, numbers, with_number
from clmin.trace.values import Memory

_STARTS = ("offset", "origin")
_LARGEST_INTEGER = 1 << 23  # as bits, any normal float is more


@dataclass(frozen=True)
class Parameter:
    name: str
    call_id: int  # where it is marked
    value: int
    least: int
    with_value: Callable[[int], Trace]


def _with_argument(trace: Trace, call: Call, old: Memory, value: int) -> Trace:
    data = old.with_content(value.to_bytes(old.size, "little"))
    return trace.with_changes({call.id: call.with_args(arg_value=data)})


def _sizes(trace: Trace, may_run_wild: bool) -> Iterator[Parameter]:
    """Equal values move together, since a buffer and its transfers must agree."""
    groups: defaultdict[tuple[int, int], dict[Place, str]] = defaultdict(dict)
    for place, name, value in numbers(trace):
        # A kernel would overrun a smaller buffer, and nothing here would notice.
        is_safe = (name in WORK_SIZES and may_run_wild) or not trace.launches_kernels
        if is_safe and not name.endswith("pitch") and name not in ("param_value_size", "pattern_size"):
            groups[value, int(not name.endswith(_STARTS))][place] = name
    for (value, least), places in groups.items():
        last = max(place.call_id for place in places)
        here = {place: name for place, name in places.items() if place.call_id == last}
        names = (f"{n}[{p.item}]" if n == p.param and p.item is not None else n for p, n in here.items())
        also = ", with the equal values above" * (len(here) < len(places))
        with_value = partial(with_number, trace, list(places))
        yield Parameter(" and ".join(names) + also, last, value, least, with_value)


def parameters(trace: Trace, may_run_wild: bool) -> list[Parameter]:
    """Another argument or work size can send a kernel anywhere, which on a GPU may take the machine down."""
    firsts = {call.loop: call for call in reversed(trace.calls) if call.loop and call.is_opencl}
    found = [
        Parameter("the number of rounds", call.id, loop.times, 1, partial(with_times, trace, loop))
        for loop, call in firsts.items()
    ]
    for call in trace.calls_that(Effect.SETS_ARGUMENT) if may_run_wild else ():
        data = call["arg_value"]
        if isinstance(data, Memory) and data.size in (4, 8) and not data.pointers:
            value = int.from_bytes(data.content(), "little")
            if value < _LARGEST_INTEGER:
                found.append(
                    Parameter("the value", call.id, value, 0, partial(_with_argument, trace, call, data))
                )
    return [each for each in (*found, *_sizes(trace, may_run_wild)) if each.value > each.least]
