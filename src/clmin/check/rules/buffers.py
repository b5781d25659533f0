"""The creation of buffers and sub-buffers, and what all memory objects share."""

from clmin.api import error_lists as must
from clmin.api.conditions import DEVICE_ACCESS, FOR_WRITING, HOST_ACCESS, HOST_POINTER, IMMUTABLE, TAKES_DATA
from clmin.api.constants import CL
from clmin.check.model.objects import Context, Mem, Object, Region, Shape
from clmin.check.model.state import State
from clmin.check.model.storage import Span, Storage
from clmin.check.rules.bounds import reach_behind_pointer
from clmin.check.rules.loans import lend
from clmin.check.rules.properties import properties_of
from clmin.check.rules.races import check_host_use
from clmin.trace.model import Call
from clmin.trace.values import Memory, Ref, Value


def store_pointers(state: State, storage: Storage, start: int, end: int, data: Value) -> None:
    """Follows the SVM pointers in data that is written to a range."""
    storage.unlink(start, end)
    if isinstance(data, Memory):
        for offset, pointer in data.pointers:
            target = state.find(pointer, Region)
            if target and target.kind in ("svm", "device_address"):
                storage.link(start + offset, target.owner.storage)


def _base_alignment(state: State, context: Object | None) -> int:
    """In bytes, for the least demanding device that the context may have; 1 when that is unknown."""
    descriptions = state.trace.descriptions
    if isinstance(context, Context) and context.devices:
        bits = [
            (found.base_align if (found := descriptions.get(name)) else 0) or 0 for name in context.devices
        ]
    else:
        bits = [found.base_align for found in descriptions.values() if found.base_align]
    return max(min(bits, default=0) // 8, 1)


def new_mem(state: State, call: Call, size: int, host_bytes: int, shape: Shape | None) -> None:
    flags, pointer, context = call.number("flags"), call["host_ptr"], state.find(call["context"], Object)
    properties_of(state, call)
    reach, block = None, state.find(pointer, Region)
    if block and block.kind == "svm" and pointer == Ref(block.name) and not shape and size > block.size:
        message = f"The buffer has {size} bytes, and {block.name} only {block.size}."
        state.broken(must.INSIDE_SVM, call, block.name, message)
    elif flags & TAKES_DATA:
        reach = reach_behind_pointer(state, call, "host_ptr", pointer, Span(0, host_bytes))
    shares = bool(flags & CL.MEM_USE_HOST_PTR)
    page_offset = pointer.page_offset if shares and isinstance(pointer, Memory) else None
    if page_offset and page_offset % _base_alignment(state, context):
        message = "host_ptr is less aligned than the device's buffers, which a kernel may rely on."
        remedy = "Align the memory to CL_DEVICE_MEM_BASE_ADDR_ALIGN."
        state.caution("misaligned-host-memory", call, "host_ptr", message, remedy)
    if reach and not shares:
        check_host_use(state, call, reach.view.storage, reach.span.start, reach.span.end, False, False)
    if not call.returned:
        return
    mem = state.add(Mem(call.returned, "mem", context))
    mem.shape = shape
    if reach and shares and isinstance(reach.view, Region) and reach.view.kind != "map":
        mem.place(reach.view.storage, reach.span.start, max(size, host_bytes), flags)
        if isinstance(pointer, Memory):
            mem.storage.name = mem.name
    else:
        mem.place(Storage(mem.name, size, filled=bool(flags & TAKES_DATA)), 0, size, flags)
    if reach and shares and isinstance(reach.view, Region):
        lend(reach.view, reach.span, mem)
    if isinstance(pointer, Memory) and pointer.pointers:
        store_pointers(state, mem.storage, 0, size, pointer)


def numbers(value: Value) -> list[int]:
    return [item if isinstance(item, int) else 0 for item in value] if isinstance(value, tuple) else []


def inherited(state: State, call: Call, parent: Mem) -> int:
    """Checks the flags of a view of `parent`, and returns those that it has."""
    flags = call.number("flags")
    device, host = parent.flags & (CL.MEM_READ_ONLY | CL.MEM_WRITE_ONLY), parent.flags & HOST_ACCESS
    forbidden = (
        HOST_POINTER | (device and DEVICE_ACCESS & ~device) | (parent.flags & IMMUTABLE and FOR_WRITING)
    )
    if parent.flags & ~flags & IMMUTABLE and "image_desc" in call.function.index:
        state.broken(must.IMMUTABLE_PARENT, call, parent.name)
    if flags & (forbidden | (host and HOST_ACCESS & ~host & ~CL.MEM_HOST_NO_ACCESS)):
        state.broken(must.INHERITS, call, "flags", f"An object over {parent.name} cannot have these flags.")
    for group in (DEVICE_ACCESS, HOST_ACCESS):
        flags |= 0 if flags & group else parent.flags & group
    return flags | parent.flags & IMMUTABLE


def create_buffer(state: State, call: Call) -> None:
    new_mem(state, call, call.number("size"), call.number("size"), None)


def create_sub_buffer(state: State, call: Call) -> None:
    parent, region = state.find(call["buffer"], Mem), numbers(call["buffer_create_info"])
    if region and not region[1]:
        state.broken(must.SUB_BUFFER_SIZE, call, "size", "A buffer cannot be empty.")
    if parent is None or not region:
        return
    (origin, size), flags = region, inherited(state, call, parent)
    if parent.shape or isinstance(parent.parent, Mem):
        state.broken(must.MEM_KIND, call, parent.name, f"{parent.name} is an image or itself a sub-buffer.")
    if origin + size > parent.size:
        message = f"The sub-buffer reaches byte {origin + size} of {parent.name}, which has {parent.size}."
        state.broken(must.INSIDE, call, parent.name, message, "Pass a region that fits the parent buffer.")
    if origin % (alignment := _base_alignment(state, parent.context)):
        message = f"The origin {origin} is not a multiple of the device's {alignment} bytes."
        remedy = "Align the origin to CL_DEVICE_MEM_BASE_ADDR_ALIGN."
        state.broken(must.SUB_BUFFER_ORIGIN, call, parent.name, message, remedy)
    elif origin and (alignment == 1 or not state.facts.has_one_device):
        state.skip(call, must.SUB_BUFFER_ORIGIN)
    if call.returned:
        mem = state.add(Mem(call.returned, "mem", parent))
        mem.shape = None
        mem.place(parent.storage, parent.start + origin, size, flags)


def ask_about_mem(state: State, call: Call) -> None:
    buffer = state.find(call["memobj"], Mem)
    if buffer and call["param_name"] == CL.MEM_DEVICE_ADDRESS_EXT:
        for name in call.defines:
            state.add(Region(name, "device_address", buffer.size)).buffer = buffer


def ask_about_kind(state: State, call: Call) -> None:
    mem, wanted = state.find(call.args[0], Mem), call.function.params[0].name
    if mem and not (mem.shape and wanted == "image"):
        state.broken(must.MEM_KIND, call, mem.name, f"{mem.name} is no {wanted}.")


def create_pipe(state: State, call: Call) -> None:
    if call.returned:
        state.skip(call, must.MODELLED)
