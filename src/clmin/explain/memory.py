"""Workarounds that change where data lies, and how it gets there."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from clmin.api import host
from clmin.api.constants import CL
from clmin.api.model import Effect, Function, Param, Role
from clmin.api.table import CREATE_SUB_BUFFER, MAP_BUFFER, MARKER, READ_BUFFER, WRITE_BUFFER
from clmin.explain.change import Change, Scene, each_call, functions_of
from clmin.reduce.passes.arguments import copying_host_pointer
from clmin.trace.model import Call, Trace, as_call_to
from clmin.trace.values import Memory, Ref

_PAGE = 4096
# For each rule of `api.extents` that can reach into a buffer, which operand says where it starts.
_START = {"span": 0, "rect": 0, "packed": 2}


def _sub_buffers(trace: Trace) -> dict[str, Call]:
    return {call.returned: call for call in trace.calls_to(CREATE_SUB_BUFFER) if call.returned}


def _through_parent(call: Call, param: Param, creation: Call) -> Call:
    region = creation["buffer_create_info"]
    if not (param.extent and param.extent.rule in _START and isinstance(region, tuple)):
        return call
    name = param.extent.operands[_START[param.extent.rule]]
    start = call[name]
    first, *rest = start if isinstance(start, tuple) else (start,)
    if not (isinstance(first, int) and isinstance(region[0], int)):
        return call
    moved = first + region[0]
    return call.with_args(**{param.name: creation["buffer"], name: (moved, *rest) if rest else moved})


def _with_parents(function: Function, trace: Trace) -> Trace:
    parts = _sub_buffers(trace)

    def changed(call: Call) -> Call:
        for param in function.params if call.function is function else ():
            if creation := parts.get(call.object(param.name)):
                call = _through_parent(call, param, creation)
        return call

    return each_call(changed)(trace)


def parent_buffers(scene: Scene) -> Iterator[Change]:
    parts = _sub_buffers(scene.shrunk).keys()
    users = (c for c in scene.shrunk.calls if not parts.isdisjoint(c.uses) and not c.does(Effect.MAPS))
    for function in functions_of(users):
        advice = f"Give {function.name} the parent buffer and an offset, in place of a sub-buffer"
        yield Change(advice, partial(_with_parents, function), True)


def _copying_for_maps(trace: Trace) -> Trace:
    # A map of the application's own memory also brings that memory up to date.
    shared = {call.returned for call in trace.calls if _borrows(call)}
    shared |= {name for name, call in _sub_buffers(trace).items() if call.object("buffer") in shared}
    maps: dict[str, Call] = {}

    def changed(call: Call) -> Call:
        if call.function is MAP_BUFFER and call.object("buffer") not in shared:
            maps[call.returned] = call
            copy = Memory(call.number("size"), name=call.returned)
            read = as_call_to(READ_BUFFER, call, blocking_read=call["blocking_map"], ptr=copy)
            return read.changed(returned="")
        name = call.object("mapped_ptr")
        if not (name and (mapping := maps.get(name))):
            return call
        if mapping.number("map_flags") == CL.MAP_READ:
            return as_call_to(MARKER, call)
        where = {param: mapping[param] for param in ("buffer", "offset", "size")}
        return as_call_to(WRITE_BUFFER, call, ptr=Ref(name), **where)

    return each_call(changed)(trace)


def copies_for_maps(scene: Scene) -> Iterator[Change]:
    advice = f"Copy with {READ_BUFFER.name} and {WRITE_BUFFER.name}, in place of mapping buffers"
    yield Change(advice, _copying_for_maps, True)


def _borrows(call: Call) -> bool:
    return call.function.creates == "mem" and bool(call.number("flags") & CL.MEM_USE_HOST_PTR)


def _copying_host_memory(trace: Trace) -> Trace:
    # Where the application goes on using its block, a copy would need transfers that are not there.
    in_use = {name for call in trace.calls if call.function is not host.FREE for name in call.uses}

    def changed(call: Call) -> Call:
        block = call.get("host_ptr")
        if not (_borrows(call) and isinstance(block, Memory)) or block.name in in_use:
            return call
        return copying_host_pointer(call)

    return each_call(changed)(trace)


def _aligned(call: Call) -> Call:
    block = call.get("host_ptr")
    if isinstance(block, Memory) and block.page_offset and block.readable is None:
        return call.with_args(host_ptr=replace(block, page_offset=0))
    return call


def host_memory(scene: Scene) -> Iterator[Change]:
    advice = f"Align the memory that is passed with CL_MEM_USE_HOST_PTR to {_PAGE:,} bytes"
    yield Change(advice, each_call(_aligned), True)
    advice = "Use CL_MEM_COPY_HOST_PTR in place of CL_MEM_USE_HOST_PTR, and read results back"
    yield Change(advice, _copying_host_memory, True)


def _padded(call: Call) -> Call:
    is_allocation = call.function.role is Role.CREATE and call.function.creates == "svm"
    if not (is_allocation or call.does(Effect.TAKES_INITIAL_DATA)) or not call.number("size"):
        return call
    size, block = (-(-call.number("size") // _PAGE) + 1) * _PAGE, call.get("host_ptr")
    if isinstance(block, Memory):
        return call.with_args(size=size, host_ptr=block.resized(size))
    return call if block else call.with_args(size=size)


def padding(scene: Scene) -> Iterator[Change]:
    advice = f"Round the size of each buffer up to a multiple of {_PAGE:,} bytes, and add {_PAGE:,}"
    yield Change(advice, each_call(_padded), bool(scene.failure.heap_corruption))
