"""Reads, writes, copies and fills, checked from the accesses and extents in the API table."""

from itertools import product

from clmin.api.constants import CL
from clmin.api.model import Access, Function, Kind
from clmin.check.model.objects import Mem, View
from clmin.check.model.order import Command, Timeline
from clmin.check.model.state import State
from clmin.check.model.storage import Use
from clmin.check.rules.allocations import block_to_free, store_pointers
from clmin.check.rules.bounds import (
    Reach,
    host_span,
    live_region,
    reach_behind_pointer,
    reach_in_object,
    triple,
)
from clmin.check.rules.commands import CommandRule
from clmin.check.rules.handles import report_wild_pointer
from clmin.check.rules.loans import check_loan, check_no_loans
from clmin.check.rules.races import check_filled, check_not_mapped, record_use
from clmin.trace.model import Call
from clmin.trace.values import Ref, Value, Wild

_COPIED_AT_ONCE = ("pattern", "fill_color")
_PATTERN_SIZES = frozenset(1 << bit for bit in range(8))


def transfer_rule(function: Function) -> CommandRule | None:
    accesses = [
        (index, param, param.kind is Kind.HANDLE, param.access is Access.WRITE)
        for index, param in enumerate(function.params)
        if param.extent and (param.access or param.kind is Kind.SVM)
    ]
    is_fill = "pattern_size" in function.index
    involves_host = "ptr" in function.index
    uses_pointers = bool(function.blocking)

    def transfer(state: State, call: Call, command: Command | None) -> None:
        source = target = None
        data: Value = None
        for index, param, is_object, writes in accesses:
            value = call.args[index]
            if is_object:
                reach = reach_in_object(state, call, param, value)
                if reach and involves_host and reach.view.flags >= CL.MEM_HOST_WRITE_ONLY:
                    check_host_access(state, call, reach.view, reads=not writes, writes=writes)
            else:
                span = host_span(state, call, param)
                if value is None or (isinstance(value, Wild) and param.kind is Kind.SVM):
                    report_missing_pointer(state, call, param.name, value)
                reach = reach_behind_pointer(state, call, param.name, value, span) if span else None
            if writes:
                target = reach
            elif param.access and param.name not in _COPIED_AT_ONCE:
                source, data = reach, value
        if uses_pointers and command and isinstance(command.queue, Timeline) and not call.blocks:
            command.queue.last_transfer = command
        if is_fill:
            _check_pattern(state, call)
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


def report_missing_pointer(state: State, call: Call, param: str, value: Value) -> None:
    if value is None:
        state.invalid("null-pointer", call, param, f"{param} is null.", "CL_INVALID_VALUE", "Pass memory.")
    else:
        report_wild_pointer(state, call, param)


def check_host_access(state: State, call: Call, mem: View, reads: bool, writes: bool) -> None:
    forbidding = CL.MEM_HOST_NO_ACCESS | reads * CL.MEM_HOST_WRITE_ONLY | writes * CL.MEM_HOST_READ_ONLY
    if mem.flags & forbidding:
        message = f"The flags of {mem.name} forbid this access by the host."
        state.invalid("host-access", call, mem.name, message, "CL_INVALID_OPERATION", "Drop the flag.")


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


def _check_pattern(state: State, call: Call) -> None:
    unit, pointer = call.number("pattern_size"), call.get(call.function.param_of(Kind.SVM))
    offset = pointer.offset if isinstance(pointer, Ref) else call.number("offset")
    if unit not in _PATTERN_SIZES or offset % unit or call.number("size") % unit:
        message = "pattern_size must be a power of two up to 128 that divides the offset and the size."
        state.invalid("misaligned", call, "pattern_size", message, "CL_INVALID_VALUE")


def _check_copy(state: State, call: Call, source: Reach, target: Reach) -> None:
    one, other = source.view, target.view
    shapes = [view.shape for view in (one, other) if isinstance(view, Mem) and view.shape]
    if len(shapes) == 2 and shapes[0].format != shapes[1].format:
        message = f"{one.name} and {other.name} have different formats."
        state.invalid("bad-image", call, other.name, message, "CL_IMAGE_FORMAT_MISMATCH")
    if one.storage is not other.storage:
        return
    if source.span.start >= target.span.end or target.span.start >= source.span.end:
        return
    overlap = (source.span.solid and target.span.solid) or _rectangles_overlap(call, source, target)
    message, remedy = "The source and the destination overlap.", "Copy through a second buffer."
    is_one_buffer = one is other or isinstance(one.parent, Mem) or isinstance(other.parent, Mem)
    if overlap and len(shapes) != 1 and is_one_buffer:
        state.invalid("copy-overlap", call, one.storage.name, message, "CL_MEM_COPY_OVERLAP", remedy)
    elif overlap is not False:
        state.caution("copy-overlap", call, one.storage.name, message, remedy, "CL_MEM_COPY_OVERLAP")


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


def _free_svm(state: State, call: Call, command: Command | None) -> None:
    pointers = call["svm_pointers"]
    if callback := state.callbacks.get(name := call.object("pfn_free_func")):
        state.callbacks[name] = callback._replace(command=command)
    # The application's own function may free memory of any origin, or keep it.
    if not isinstance(pointers, tuple) or call["pfn_free_func"] is not None:
        return
    for pointer in pointers:
        block = block_to_free(state, call, "svm_pointers", pointer)
        if block and command:
            check_no_loans(state, call, block)
            record_use(state, block.storage, Use(command, 0, block.size, True, True, True))
            block.storage.freed_by = call.id


def _migrate_svm(state: State, call: Call, command: Command | None) -> None:
    pointers = call["svm_pointers"]
    for pointer in pointers if isinstance(pointers, tuple) and pointers else (None,):
        if isinstance(pointer, Ref):
            live_region(state, call, "svm_pointers", pointer)
        elif pointer is None or isinstance(pointer, Wild):
            report_missing_pointer(state, call, "svm_pointers", pointer)


def _migrate(state: State, call: Call, command: Command | None) -> None:
    discards = bool(call.number("flags") & CL.MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED)
    for name in call.objects("mem_objects"):
        if command and isinstance(mem := state.objects.get(name), Mem):
            use = Use(command, mem.start, mem.start + mem.size, discards, True, False)
            record_use(state, mem.storage, use)
            if mem.loan:
                check_loan(state, call, mem.loan, discards)
            if discards:
                mem.storage.unfill(use.start, use.end)


RULES: dict[str, CommandRule] = {
    "clEnqueueSVMFree": _free_svm,
    "clEnqueueSVMMigrateMem": _migrate_svm,
    "clEnqueueMigrateMemObjects": _migrate,
}
