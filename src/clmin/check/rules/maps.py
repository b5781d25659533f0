"""Mapping and unmapping, and what the host does to memory between calls."""

from collections.abc import Iterator
from itertools import islice

from clmin.api import error_lists as must
from clmin.api.constants import CL
from clmin.check.model.objects import Mem, Object, Region
from clmin.check.model.order import Command
from clmin.check.model.state import State
from clmin.check.model.storage import Mapping, Span, Storage, Use
from clmin.check.rules.bounds import Reach, live_region, reach_behind_pointer, reach_in_object
from clmin.check.rules.buffers import store_pointers
from clmin.check.rules.handles import report_bad_pointer
from clmin.check.rules.loans import check_loan
from clmin.check.rules.races import (
    MAPS_COMPARED,
    check_filled,
    check_host_use,
    record_use,
    report_early_host_use,
)
from clmin.check.rules.transfers import check_access
from clmin.trace.model import Call
from clmin.trace.values import Memory, Ref, Wild

_WRITING = CL.MAP_WRITE | CL.MAP_WRITE_INVALIDATE_REGION
# The driver chooses the pitch of a mapped image, so the trace does not say where the map ends.
_UNBOUNDED = 1 << 64


def _newest(storage: Storage) -> Iterator[Mapping]:
    return islice(reversed(storage.mappings), MAPS_COMPARED)


def _begin(state: State, call: Call, command: Command | None, reach: Reach, flags: int) -> Mapping | None:
    storage, span, writable = reach.view.storage, reach.span, bool(flags & _WRITING)
    for other in _newest(storage):
        if (writable or other.writable) and other.span.start < span.end and span.start < other.span.end:
            message = f"This part of {storage.name} is mapped already, and one of the maps is for writing."
            state.broken(
                must.ONE_WRITER,
                call,
                storage.name,
                message,
                "Unmap the earlier pointer before you map this part again.",
                is_sure=False,
            )
    if command is None:
        return None
    if flags & CL.MAP_READ:
        check_filled(state, call, storage, span.start, span.end)
    reads = not flags & CL.MAP_WRITE_INVALIDATE_REGION
    record_use(state, storage, Use(command, span.start, span.end, False, span.solid, reads))
    view = reach.view
    if view.loan:
        check_loan(state, call, view.loan, writable)
    whole = Span(view.start, view.start + view.size)
    mapping = Mapping(view.name, whole, storage, span, writable or not flags, command)
    storage.mappings[mapping] = None
    return mapping


def _end(state: State, command: Command, mapping: Mapping) -> None:
    storage, span = mapping.storage, mapping.span
    mapping.active = False
    del storage.mappings[mapping]
    if mapping.writable:
        record_use(state, storage, Use(command, span.start, span.end, True, span.solid, mapping.written))


def map_object(state: State, call: Call, command: Command | None) -> None:
    flags = call.number("map_flags")
    reach = reach_in_object(state, call, call.function.params[1], call.args[1])
    mem, is_image = state.find(call.args[1], Mem), "image" in call.function.index
    if mem:
        check_access(state, call, mem, bool(flags & CL.MAP_READ), bool(flags & _WRITING), by_host=True)
    if is_image and mem and mem.shape and mem.shape.has_slices and not call["image_slice_pitch"]:
        report_bad_pointer(state, call, "image_slice_pitch", None)
    if reach is None:
        return
    mapping = _begin(state, call, command, reach, flags)
    if mapping and call.returned:
        size = _UNBOUNDED if is_image else reach.span.end - reach.span.start
        state.add(Region(call.returned, "map", size)).mapping = mapping


def unmap_object(state: State, call: Call, command: Command | None) -> None:
    pointer, mem = call["mapped_ptr"], state.find(call["memobj"], Mem)
    region = state.find(pointer, Region)
    mapping = region.mapping if region else None
    if mem is None or (region and region.size == _UNBOUNDED and mapping is None):
        return
    if mapping and not (mapping.active and mapping.owner == mem.name):
        # Two maps of the same bytes can have one address, and then either name stands for both.
        start = mapping.span.start
        twins = (m for m in _newest(mapping.storage) if m.owner == mem.name and m.span.start == start)
        mapping = next(twins, mapping)
    is_inside = isinstance(pointer, Ref) and pointer.offset
    if mapping and mapping.active and mapping.owner == mem.name and not is_inside:
        if command and region:
            record_use(state, region.storage, Use(command, 0, region.size, True, True, False))
            _end(state, command, mapping)
        return
    message = f"mapped_ptr is not the address of a current map of {mem.name}."
    remedy = "Unmap each mapped pointer once, with the object that it came from."
    if isinstance(pointer, Wild) or (mapping and not mapping.active):
        state.undefined("bad-unmap", call, mem.name, message, remedy, must.IS_MAPPED.codes)
    else:
        state.broken(must.IS_MAPPED, call, mem.name, message, remedy)


def map_svm(state: State, call: Call, command: Command | None) -> None:
    pointer, size = call["svm_ptr"], call.number("size")
    if pointer is None or isinstance(pointer, Wild):
        report_bad_pointer(state, call, "svm_ptr", pointer)
    elif size and (reach := reach_behind_pointer(state, call, "svm_ptr", pointer, Span(0, size))):
        _begin(state, call, command, reach, call.number("flags"))


def unmap_svm(state: State, call: Call, command: Command | None) -> None:
    pointer = call["svm_ptr"]
    if pointer is None or isinstance(pointer, Wild):
        report_bad_pointer(state, call, "svm_ptr", pointer)
    if not isinstance(pointer, Ref) or not (block := live_region(state, call, "svm_ptr", pointer)):
        return
    mapping = next((m for m in reversed(block.storage.mappings) if m.span.start == pointer.offset), None)
    if mapping is None:
        message, remedy = f"{pointer} is not mapped.", "Unmap each mapped pointer once."
        state.undefined("bad-unmap", call, block.name, message, remedy, is_sure=_needs_map(block))
    elif command:
        _end(state, command, mapping)


def _needs_map(region: Region) -> bool:
    return region.kind == "svm" and not region.flags & CL.MEM_SVM_FINE_GRAIN_BUFFER


def host_access(state: State, call: Call) -> None:
    writes, data = call.name == "host.write", call.get("data")
    size = data.length if isinstance(data, Memory) else call.number("size")
    reach = reach_behind_pointer(state, call, call.function.params[0].name, call.args[0], Span(0, size))
    if reach is None or not isinstance(reach.view, Region):
        return
    region, start, end = reach.view, reach.span.start, reach.span.end
    mapping = region.mapping or _check_covering_map(state, call, region, start, end)
    # Changes to memory that needs no map are found by comparison, which also sees a device's writes.
    certain = region.kind == "map" or _needs_map(region) or not writes
    if mapping and not mapping.command.done:
        report_early_host_use(
            state, call, region.name, mapping.command, region.kind == "map" or _needs_map(region)
        )
    check_host_use(state, call, region.storage, start, end, writes, certain)
    if not writes:
        return
    storage = region.storage
    if mapping:
        mapping.written = True
        if not mapping.writable and certain:
            message = f"The host writes to {region.name}, which is mapped only for reading."
            state.undefined("not-mapped", call, region.name, message, "Map it with CL_MAP_WRITE.")
    if region.mapping:
        storage, span = region.mapping.storage, region.mapping.span
        start, end = (
            (span.start, span.end) if region.size == _UNBOUNDED else (span.start + start, span.start + end)
        )
    storage.fill(start, end)
    store_pointers(state, storage, start, end, data)


def _check_covering_map(state: State, call: Call, region: Region, start: int, end: int) -> Mapping | None:
    covering = [m for m in _newest(region.storage) if m.span.start <= start and end <= m.span.end]
    if covering:
        return max(covering, key=lambda mapping: (mapping.writable, mapping.command.done))
    buffer = region.loans[-1].buffer if region.loans else None
    if region.is_hidden:
        message = f"The host uses {region.name}, which is memory of the device."
        state.undefined(
            "host-access",
            call,
            region.name,
            message,
            "Copy it to host memory with a command, and use the copy.",
        )
    elif _needs_map(region):
        # Several maps together, or one too old to be compared, may cover the range.
        is_sure = len(region.storage.mappings) < 2
        message = f"The host uses coarse-grained {region.name} where it is not mapped."
        state.undefined(
            "not-mapped", call, region.name, message, "Map it with clEnqueueSVMMap.", is_sure=is_sure
        )
    elif region.kind == "host" and buffer and buffer.alive and call.name == "host.write":
        message = (
            f"The host writes to the memory of {buffer.name} without mapping it; a driver may not notice."
        )
        state.caution("not-mapped", call, region.name, message, f"Map {buffer.name} for writing first.")
    return None


def is_leaked(made: Object | None) -> bool:
    """Whether the object still takes up device memory or address space."""
    if isinstance(made, Region):
        return made.mapping.active if made.mapping else made.kind == "svm" and made.storage.freed_by is None
    return made is not None and made.kind == "mem" and made.count > 0
