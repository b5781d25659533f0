"""The sizes and offsets in a trace's calls, and how to give them other values."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from clmin.api import host
from clmin.api.model import STRUCTS, Kind
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory, Value

WORK_SIZES = ("global_work_size", "local_work_size")


class Place(NamedTuple):
    call_id: int
    param: str
    item: int | None  # within an array or a struct


def numbers(trace: Trace) -> Iterator[tuple[Place, str, int]]:
    for call in trace.calls:
        for param, value in zip(call.function.params, call.args, strict=True):
            if isinstance(value, int) and param.ctype == "size_t":
                yield Place(call.id, param.name, None), param.name, value
            elif isinstance(value, Memory) and call.function is host.WRITE:
                yield Place(call.id, param.name, None), "size", value.size
            elif isinstance(value, tuple) and param.kind in (Kind.SIZES, Kind.STRUCT):
                names = (
                    [f.name for f in STRUCTS[param.of]]
                    if param.kind is Kind.STRUCT
                    else [param.name] * len(value)
                )
                items = enumerate(zip(names, value, strict=True))
                yield from (
                    (Place(call.id, param.name, i), name, n) for i, (name, n) in items if isinstance(n, int)
                )


def _changed_call(call: Call, place: Place, number: int) -> Call:
    old = call[place.param]
    if isinstance(old, tuple) and place.item is not None:
        return call.with_args(**{place.param: (*old[: place.item], number, *old[place.item + 1 :])})
    if isinstance(old, Memory):
        return call.with_args(**{place.param: old.resized(number)})
    values: dict[str, Value] = {place.param: number}
    for param, value in zip(call.function.params, call.args, strict=True):
        if isinstance(value, Memory) and param.extent and param.extent.operands == (place.param,):
            values[param.name] = _resized(value, number)
    return call.with_args(**values)


def _resized(memory: Memory, size: int) -> Memory:
    """Memory that was too short stays too short, by the same proportion."""
    if memory.readable is None or not memory.size:
        return memory.resized(size)
    readable = memory.readable * size // memory.size
    return replace(memory.resized(readable), size=size, readable=readable)


def with_number(trace: Trace, places: Collection[Place], number: int) -> Trace:
    calls = {call.id: call for call in trace.calls}
    for place in places:
        calls[place.call_id] = _changed_call(calls[place.call_id], place, number)
    return trace.with_calls(calls.values())


def largest_group(counts: Iterable[Value], most: int) -> tuple[int, ...]:
    """Returns a local size that divides the counts and has at most `most` items. Earlier counts get more."""
    sizes: list[int] = []
    for count in counts:
        room = most // math.prod(sizes)
        sizes.append(max(n for n in range(1, room + 1) if not isinstance(count, int) or count % n == 0))
    return tuple(sizes)
