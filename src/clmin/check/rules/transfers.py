"""Reads, writes, copies and fills, checked from the accesses and extents in the API table."""

from functools import cache
from itertools import product

from clmin.api import error_lists as must
from clmin.api.conditions import HOST_ACCESS, IMMUTABLE
from clmin.api.constants import CL
from clmin.api.model import Access, Function, Kind
from clmin.check.model.objects import Mem, View
from clmin.check.model.order import Command, Timeline
from clmin.check.model.state import State
from clmin.check.model.storage import Use
from clmin.check.rules.bounds import (
    Reach,
    host_span,
    reach_behind_pointer,
    reach_in_object,
    triple,
)
from clmin.check.rules.buffers import store_pointers
from clmin.check.rules.commands import CommandRule
from clmin.check.rules.handles import report_bad_pointer
from clmin.check.rules.loans import check_loan
from clmin.check.rules.races import check_filled, check_not_mapped, record_use
from clmin.trace.model import Call
from clmin.trace.values import Ref, Value, Wild

_COPIED_AT_ONCE = ("pattern", "fill_color")


@cache
def transfer_rule(function: Function) -> CommandRule | None:
    accesses = [
        (index, param, param.kind is Kind.HANDLE, param.access is Access.WRITE)
        for index, param in enumerate(function.params)
        if param.extent and (param.access or param.kind is Kind.SVM)
    ]
    is_fill = "pattern_size" in function.index
    copies_image = "src_image" in function.index or "dst_image" in function.index
    involves_host = "ptr" in function.index
    uses_pointers = bool(function.blocking)

    def transfer(state: State, call: Call, command: Command | None) -> None:
        source = target = None
        data: Value = None
        for index, param, is_object, writes in accesses:
            value = call.args[index]
            if is_object:
                reach = reach_in_object(state, call, param, value)
                mem = reach.view if reach else state.find(value, Mem)
                if mem and mem.flags & (HOST_ACCESS | IMMUTABLE):
                    check_access(state, call, mem, not writes, writes, involves_host)
            else:
                span = host_span(state, call, param)
                if value is None or (isinstance(value, Wild) and param.kind is Kind.SVM):
                    report_bad_pointer(state, call, param.name, value)
                reach = reach_behind_pointer(state, call, param.name, value, span) if span else None
            if writes:
                target = reach
            elif param.access and param.name not in _COPIED_AT_ONCE:
                source, data = reach, value
        if uses_pointers and command and isinstance(command.queue, Timeline) and not call.blocks:
            command.queue.last_transfer = command
        if is_fill:
            _check_fill(state, call)
        if copies_image:
            _check_images(state, call)
        if source and target and not involves_host:
            _check_copy(state, call, source, target)
        if command and source:
            check_filled(state, call, source.view.storage, source.span.start, source.span.end)
            _use(state, command, source, False)
        if command and target:
            _use(state, command, target, True)
            _write(state, target, data)
            if source and source.view.storage.links:
                _copy_pointers(source, target)

    return transfer if accesses else None


def check_access(state: State, call: Call, mem: View, reads: bool, writes: bool, by_host: bool) -> None:
    if writes and mem.flags & IMMUTABLE:
        state.broken(
            must.MUTABLE,
            call,
            mem.name,
            f"{mem.name} is immutable.",
            "Create the object without the flag that forbids this.",
        )
    forbidding = CL.MEM_HOST_NO_ACCESS | reads * CL.MEM_HOST_WRITE_ONLY | writes * CL.MEM_HOST_READ_ONLY
    if by_host and mem.flags & forbidding:
        message = f"The flags of {mem.name} forbid this access by the host."
        state.broken(
            must.HOST_ACCESS, call, mem.name, message, "Create the object without the flag that forbids this."
        )


def _use(state: State, command: Command, reach: Reach, writes: bool) -> None:
    view, span = reach.view, reach.span
    # A driver may keep a copy of CL_MEM_USE_HOST_PTR memory, and fine-grained SVM needs no map.
    loose = view.kind == "host" or view.flags & CL.MEM_SVM_FINE_GRAIN_BUFFER
    use = Use(command, span.start, span.end, writes, span.solid, True)
    if view.storage.mappings and not loose:
        check_not_mapped(state, view, use)
    if view.loan:
        check_loan(state, command.call, view.loan, writes)
    record_use(state, view.storage, use)


def _write(state: State, target: Reach, data: Value) -> None:
    storage, span = target.view.storage, target.span
    if span.solid:
        storage.fill(span.start, span.end)
        store_pointers(state, storage, span.start, span.end, data)


def _copy_pointers(source: Reach, target: Reach) -> None:
    distance = target.span.start - source.span.start
    for offset, block in list(source.view.storage.links.items()):
        if source.span.solid and target.span.solid and source.span.start <= offset < source.span.end:
            target.view.storage.link(offset + distance, block)


def _check_fill(state: State, call: Call) -> None:
    unit, pointer = call.number("pattern_size"), call.get(call.function.param_of(Kind.SVM))
    if unit and (pointer.offset if isinstance(pointer, Ref) else call.number("offset")) % unit:
        state.broken(must.ALIGNED_FILL, call, "pattern_size")


def _check_images(state: State, call: Call) -> None:
    """For a copy that involves an image."""
    one, other = state.find(call.args[1], Mem), state.find(call.args[2], Mem)
    if not (one and other):
        return
    if one.shape and other.shape and one.shape.format != other.shape.format:
        state.broken(
            must.ONE_FORMAT, call, other.name, f"{one.name} and {other.name} have different formats."
        )
    for image, buffer in ((one, other), (other, one)):
        if image.shape and image.shape.type == CL.MEM_OBJECT_IMAGE1D_BUFFER and image.parent is buffer:
            state.broken(must.NOT_OWN_BUFFER, call, buffer.name, f"{image.name} lies over {buffer.name}.")


def _check_copy(state: State, call: Call, source: Reach, target: Reach) -> None:
    one, other = source.view, target.view
    if one.storage is not other.storage:
        return
    if source.span.start >= target.span.end or target.span.start >= source.span.end:
        return
    overlap = (source.span.solid and target.span.solid) or _rectangles_overlap(call, source, target)
    message, remedy = "The source and the destination overlap.", "Copy through a second buffer."
    is_one_buffer = one is other or isinstance(one.parent, Mem) or isinstance(other.parent, Mem)
    is_alike = len({isinstance(view, Mem) and view.shape is not None for view in (one, other)}) == 1
    if overlap is not False:
        is_sure = bool(overlap) and is_alike and is_one_buffer
        state.broken(must.NO_OVERLAP, call, one.storage.name, message, remedy, is_sure=is_sure)


def _rectangles_overlap(call: Call, source: Reach, target: Reach) -> bool | None:
    """None when it would take too long to tell."""
    region, one, other = (triple(call.get(name)) for name in ("region", "src_origin", "dst_origin"))
    if not (region and one and other):
        return None
    if "src_row_pitch" not in call.function.index:
        apart = any(abs(a - b) >= length for a, b, length in zip(one, other, region, strict=True))
        return not apart if source.view is target.view else None
    width, height, depth = region
    row = call.number("src_row_pitch") or width
    plane = call.number("src_slice_pitch") or row * height
    same_pitches = (call.number("dst_row_pitch") or width, call.number("dst_slice_pitch") or row * height)
    if same_pitches != (row, plane):
        return None
    # They overlap when the distance between them is also the distance between two bytes of one.
    distance = abs(source.span.start - target.span.start)
    for z, y in product((0, 1), repeat=2):
        planes = distance // plane + z
        rest = abs(distance - planes * plane)
        rows = rest // row + y
        if planes < depth and rows < height and abs(rest - rows * row) < width:
            return True
    return False


def migrate(state: State, call: Call, command: Command | None) -> None:
    discards = bool(call.number("flags") & CL.MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED)
    for name in call.objects("mem_objects"):
        if command and isinstance(mem := state.objects.get(name), Mem):
            use = Use(command, mem.start, mem.start + mem.size, discards, True, False)
            record_use(state, mem.storage, use)
            if mem.loan:
                check_loan(state, call, mem.loan, discards)
            if discards:
                mem.storage.unfill(use.start, use.end)
