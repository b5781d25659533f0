"""Workarounds that change where data lies, and how it gets there."""

from collections.abc import Iterator

from msgspec.structs import replace

from clmin.api import host
from clmin.api.constants import CL
from clmin.api.table import CREATE_SUB_BUFFER, MAP_BUFFER, READ_BUFFER, WRITE_BUFFER
from clmin.api.workarounds import Rules, buffer_starts
from clmin.explain.change import Change, Scene, each_call, functions_of
from clmin.reduce.passes.arguments import copying_host_pointer
from clmin.trace.model import Call, Trace
from clmin.trace.values import Memory

_PAGE = 4096


def parent_buffers(scene: Scene) -> Iterator[Change]:
    parts = {call.returned for call in scene.shrunk.calls_to(CREATE_SUB_BUFFER)}
    for function in functions_of(call for call in scene.shrunk.calls if not parts.isdisjoint(call.uses)):
        if buffer_starts(function):
            advice = f"Give {function.name} the parent buffer and an offset, in place of a sub-buffer"
            yield Change(advice, Rules(parent_buffers=(function.name,)), True)


def copies_for_maps(scene: Scene) -> Iterator[Change]:
    if scene.shrunk.calls_to(MAP_BUFFER):
        advice = f"Copy with {READ_BUFFER.name} and {WRITE_BUFFER.name}, in place of mapping buffers"
        yield Change(advice, Rules(copy_for_maps=True), True)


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
    """Only the application knows how it uses its own memory, so these cannot be made from outside."""
    if not scene.has_damaged_heap:
        advice = f"Align the memory that is passed with CL_MEM_USE_HOST_PTR to {_PAGE:,} bytes"
        yield Change(advice, each_call(_aligned), True)
        advice = "Use CL_MEM_COPY_HOST_PTR in place of CL_MEM_USE_HOST_PTR, and read results back"
        yield Change(advice, _copying_host_memory, True)
