"""Which bytes each memory argument of a call covers, by its `Extent`, and whether they exist."""

from itertools import compress
from typing import cast

from msgspec import Struct

from clmin.api import error_lists as must
from clmin.api import extents
from clmin.api.constants import CL
from clmin.api.model import Effect, Param
from clmin.check.model.objects import Mem, Object, Region, Shape, View
from clmin.check.model.state import State
from clmin.check.model.storage import Span
from clmin.trace.model import Call
from clmin.trace.values import Memory, Ref, Value

Triple = tuple[int, int, int]


class Reach(Struct, frozen=True):
    """A checked access. The span counts from the start of the view's storage."""

    view: View
    span: Span


def triple(value: Value) -> Triple | None:
    """For an array of sizes, which holds only numbers."""
    return cast(Triple, value) if type(value) is tuple and len(value) == 3 else None


def reach_in_object(state: State, call: Call, param: Param, value: Value) -> Reach | None:
    """None when the argument is invalid, or of unknown size."""
    mem = state.find(value, Mem)
    if mem is None or param.extent is None:
        return None
    rule, operands = param.extent.rule, param.extent.operands
    if (rule == "box") != (mem.shape is not None):
        message = f"{param.name} must be {'an image' if rule == 'box' else 'a buffer'}; {mem.name} is not."
        state.broken(must.MEM_KIND, call, mem.name, message)
        return None
    if mem.shape is not None:
        return _reach_in_image(state, call, mem, mem.shape, operands)
    if rule == "span":
        offset = call.number(operands[0])
        span: Span | None = Span(offset, offset + call.number(operands[1]))
    else:
        span = _rect(state, call, operands) if rule == "rect" else _packed(state, call, operands)
    if span is None:
        return None
    if span.end > mem.size:
        message = f"The command reaches byte {span.end} of {mem.name}, which has {mem.size}."
        state.broken(
            must.INSIDE, call, mem.name, message, "Pass a smaller offset or size, or make the buffer larger."
        )
        return None
    if span.start == span.end and not call.does(Effect.MAPS):
        # The versions of the specification disagree on whether this is an error.
        state.broken(
            must.NOT_EMPTY,
            call,
            mem.name,
            "The size is 0.",
            "Leave the call out when there is nothing to transfer.",
            is_sure=False,
        )
    return Reach(mem, Span(span.start + mem.start, span.end + mem.start, span.solid) if mem.start else span)


def _corner_and_region(state: State, call: Call, operands: tuple[str, ...]) -> tuple[Triple, Triple] | None:
    origin, region = triple(call[operands[0]]), triple(call[operands[1]])
    if origin and region and all(region):
        return origin, region
    for name in operands[:2]:
        if call[name] is None:
            state.broken(must.REGION, call, name, f"{name} is null.")
    if region and not all(region):
        state.broken(must.REGION, call, "region", "An element of region is 0.")
    return None


def _rect(state: State, call: Call, operands: tuple[str, ...]) -> Span | None:
    box = _corner_and_region(state, call, operands)
    if box is None:
        return None
    origin, region = box
    row, plane = call.number(operands[2]), call.number(operands[3])
    are_flawed = (
        row and row < region[0],
        plane and (plane < (row or region[0]) * region[1] or plane % (row or region[0])),
    )
    return (
        None
        if _report_pitches(state, call, operands[2:], are_flawed)
        else _span_of(origin, region, row, plane)
    )


def _report_pitches(state: State, call: Call, names: tuple[str, ...], are_flawed: tuple[int, int]) -> bool:
    for name in compress(names, are_flawed):
        message = f"{name} does not suit the region."
        state.broken(must.PITCH, call, name, message, "Pass the full pitch, in whole rows, or 0.")
    return any(are_flawed)


def _span_of(origin: Triple, region: Triple, row: int, plane: int) -> Span:
    start, end = extents.rect(origin, region, row, plane)
    return Span(start, end, end - start == region[0] * region[1] * region[2])


def _packed(state: State, call: Call, operands: tuple[str, ...]) -> Span | None:
    shape, region = _shape_of(state, call[operands[0]]), triple(call[operands[1]])
    if not (shape and shape.pixel and region and all(region)):
        return None
    offset = call.number(operands[2])
    return Span(offset, offset + shape.pixel * region[0] * region[1] * region[2])


def _shape_of(state: State, value: Value) -> Shape | None:
    image = state.find(value, Mem)
    return image.shape if image else None


def _reach_in_image(
    state: State, call: Call, mem: Mem, shape: Shape, operands: tuple[str, ...]
) -> Reach | None:
    box = _corner_and_region(state, call, operands)
    if box is None:
        return None
    origin, region = box
    if any(at + length > limit for at, length, limit in zip(origin, region, shape.region, strict=True)):
        message = f"The region {region} at {origin} is not inside {mem.name}, which is {shape.region}."
        state.broken(
            must.INSIDE, call, mem.name, message, "Pass an origin and a region that fit the image, in pixels."
        )
        return None
    pixel = shape.pixel or 1
    row = shape.region[0] * pixel
    span = _span_of(
        (origin[0] * pixel, *origin[1:]), (region[0] * pixel, *region[1:]), row, row * shape.region[1]
    )
    if mem.size != row * shape.region[1] * shape.region[2] or not shape.pixel:
        # Over a buffer with padded rows, only the whole is known.
        return Reach(mem, Span(mem.start, mem.start + mem.size, region == shape.region))
    return Reach(mem, Span(mem.start + span.start, mem.start + span.end, span.solid))


def host_span(state: State, call: Call, param: Param) -> Span | None:
    """The bytes that the driver touches behind a pointer, or None when that cannot be told."""
    if param.extent is None:
        return None
    rule, operands = param.extent.rule, param.extent.operands
    if rule == "bytes":
        return Span(0, call.number(operands[0]))
    if rule == "rect":
        return _rect(state, call, operands)
    shape = _shape_of(state, call[operands[0]])
    if shape and rule == "color":
        return Span(0, 4 if shape.format[0] == CL.DEPTH else 16)
    region = triple(call.get("region"))
    if not (shape and shape.pixel and region and all(region)):
        return None
    row, plane = call.number(operands[2]), call.number(operands[3])
    packed_row = region[0] * shape.pixel
    too_small = plane < (row or packed_row) * shape.rows_in_slice(region)
    are_flawed = row and row < packed_row, plane and (too_small or not shape.has_slices)
    if _report_pitches(state, call, operands[2:], are_flawed):
        return None
    end = extents.pixels(shape.pixel, shape.type, region, row, plane)
    return Span(0, end, end == shape.pixel * region[0] * region[1] * region[2])


def reach_behind_pointer(state: State, call: Call, param: str, value: Value, span: Span) -> Reach | None:
    """Checks that the memory exists. None also for an unnamed block, which nothing else can touch."""
    if isinstance(value, Memory):
        if value.length < span.end:
            _report_short(state, call, param, value.name or param, span.end, value.length)
            return None
        named = state.find(value, Region) if value.name else None
        return Reach(named, span) if named else None
    if not isinstance(value, Ref):
        return None
    region = live_region(state, call, param, value)
    if region is None:
        return None
    if value.offset + span.end > region.size:
        _report_short(state, call, param, region.name, span.end, max(region.size - value.offset, 0))
        return None
    return Reach(region, Span(value.offset + span.start, value.offset + span.end, span.solid))


def live_region(state: State, call: Call, param: str, pointer: Ref) -> Region | None:
    region = state.find(pointer, Region)
    if region is None:
        if pointer.name in state.objects:
            message = f"{param} must point to memory, but {pointer.name} is a handle."
            state.undefined(
                "wrong-kind", call, pointer.name, message, "Pass the address of host or SVM memory."
            )
    elif region.storage.freed_by is not None:
        message = f"{param} points into {region.name}, which has been freed."
        state.undefined("freed-svm", call, region.name, message, "Free the block only after its last use.")
    elif region.mapping and not region.mapping.active:
        message = f"{param} points into {region.name}, which has been unmapped."
        state.undefined("not-mapped", call, region.name, message, "Unmap only after the last use.")
    else:
        # To other functions the block is host memory like any other.
        is_for_blocks = "SVM" in call.name or region.is_hidden
        is_for_blocks |= "SVM" in call.function.counterpart and not call.function.blocking
        if region.context and (is_for_blocks or call.does(Effect.SETS_KERNEL_INFO)):
            _check_context(state, call, region, region.context)
        return region
    return None


def _check_context(state: State, call: Call, block: Region, home: Object) -> None:
    subject = state.find(call.args[0], Object)
    context = subject if subject is None or subject.kind == "context" else subject.context
    if context and context is not home:
        message = f"{block.name} was allocated in {home.name}, and is used in {context.name}."
        state.undefined("mixed-contexts", call, block.name, message, "Use and free it in its own context.")


def _report_short(state: State, call: Call, param: str, name: str, needed: int, length: int) -> None:
    message = f"The call needs {needed} bytes behind {param}, but only {length} are there."
    state.undefined("short-host-memory", call, name, message, "Allocate more memory, or pass its real size.")
