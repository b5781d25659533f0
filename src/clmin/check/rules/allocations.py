"""The creation of buffers, images and SVM blocks, and the freeing of the last."""

import math

from clmin.api import extents
from clmin.api.constants import CL
from clmin.api.model import Effect, Function, Kind, Role
from clmin.check.finding import Finding, Severity
from clmin.check.model.objects import Context, Mem, Object, Region, Shape
from clmin.check.model.state import Check, State
from clmin.check.model.storage import Span, Storage
from clmin.check.rules.bounds import live_region, reach_behind_pointer
from clmin.check.rules.events import wait_for
from clmin.check.rules.handles import check_handle, report_wild_pointer
from clmin.check.rules.loans import check_no_loans, lend
from clmin.check.rules.races import check_host_use
from clmin.trace.model import Call
from clmin.trace.values import Memory, Ref, Value, Wild

_DEVICE_ACCESS = CL.MEM_READ_WRITE | CL.MEM_WRITE_ONLY | CL.MEM_READ_ONLY
_HOST_ACCESS = CL.MEM_HOST_WRITE_ONLY | CL.MEM_HOST_READ_ONLY | CL.MEM_HOST_NO_ACCESS
_TAKES_DATA = CL.MEM_USE_HOST_PTR | CL.MEM_COPY_HOST_PTR
_HOST_POINTER = _TAKES_DATA | CL.MEM_ALLOC_HOST_PTR


def store_pointers(state: State, storage: Storage, start: int, end: int, data: Value) -> None:
    """Follows the SVM pointers in data that is written to a range."""
    storage.unlink(start, end)
    if isinstance(data, Memory):
        for offset, pointer in data.pointers:
            target = state.find(pointer, Region)
            if target and target.kind in ("svm", "device_address"):
                storage.link(start + offset, target.owner.storage)


def _check_flags(state: State, call: Call, flags: int) -> None:
    exclusive = (flags & _DEVICE_ACCESS).bit_count() > 1 or (flags & _HOST_ACCESS).bit_count() > 1
    if exclusive or (flags & CL.MEM_USE_HOST_PTR and flags & _HOST_POINTER != CL.MEM_USE_HOST_PTR):
        state.invalid("bad-flags", call, "flags", "The flags exclude one another.", "CL_INVALID_VALUE")
    elif "host_ptr" in call.function.index and bool(flags & _TAKES_DATA) != (call["host_ptr"] is not None):
        message = "host_ptr must be given exactly with CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR."
        state.invalid("bad-flags", call, "host_ptr", message, "CL_INVALID_HOST_PTR")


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


def _new_mem(state: State, call: Call, size: int, host_bytes: int, shape: Shape | None) -> None:
    flags, pointer, context = call.number("flags"), call["host_ptr"], state.find(call["context"], Object)
    reach = None
    if flags & _TAKES_DATA:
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
        mem.place(Storage(mem.name, size, filled=bool(flags & _TAKES_DATA)), 0, size, flags)
    if reach and shares and isinstance(reach.view, Region):
        lend(reach.view, reach.span, mem)
    if isinstance(pointer, Memory) and pointer.pointers:
        store_pointers(state, mem.storage, 0, size, pointer)


def _create_buffer(state: State, call: Call) -> None:
    size = call.number("size")
    _check_flags(state, call, call.number("flags"))
    if not size:
        state.invalid("invalid-value", call, "size", "A buffer cannot be empty.", "CL_INVALID_BUFFER_SIZE")
    _new_mem(state, call, size, size, None)


def _numbers(value: Value) -> list[int]:
    return [item if isinstance(item, int) else 0 for item in value] if isinstance(value, tuple) else []


def _inherited(flags: int, parent: Mem) -> int:
    for group in (_DEVICE_ACCESS, _HOST_ACCESS):
        flags |= 0 if flags & group else parent.flags & group
    return flags


def _create_sub_buffer(state: State, call: Call) -> None:
    parent, flags = state.find(call["buffer"], Mem), call.number("flags")
    _check_flags(state, call, flags)
    if call["buffer_create_info"] is None or call["buffer_create_type"] != CL.BUFFER_CREATE_TYPE_REGION:
        state.invalid("invalid-value", call, "buffer_create_info", "No region is given.", "CL_INVALID_VALUE")
    if parent is None or not isinstance(call["buffer_create_info"], tuple):
        return
    origin, size = _numbers(call["buffer_create_info"])
    limit = parent.flags & (CL.MEM_READ_ONLY | CL.MEM_WRITE_ONLY)
    alignment = _base_alignment(state, parent.context)
    if parent.shape or isinstance(parent.parent, Mem):
        message = f"{parent.name} is an image or itself a sub-buffer."
        state.invalid("wrong-kind", call, parent.name, message, "CL_INVALID_MEM_OBJECT")
    elif flags & _HOST_POINTER or (limit and flags & _DEVICE_ACCESS & ~limit):
        message = f"A sub-buffer of {parent.name} cannot have these flags."
        state.invalid("bad-flags", call, "flags", message, "CL_INVALID_VALUE")
    elif not size:
        state.invalid("invalid-value", call, "size", "A buffer cannot be empty.", "CL_INVALID_BUFFER_SIZE")
    elif origin + size > parent.size:
        message = f"The sub-buffer reaches byte {origin + size} of {parent.name}, which has {parent.size}."
        state.invalid(
            "out-of-bounds", call, parent.name, message, "CL_INVALID_VALUE", "Stay inside the buffer."
        )
    elif origin % alignment:
        message = f"The origin {origin} is not a multiple of the device's {alignment} bytes."
        remedy = "Align the origin to CL_DEVICE_MEM_BASE_ADDR_ALIGN."
        state.invalid("misaligned", call, parent.name, message, "CL_MISALIGNED_SUB_BUFFER_OFFSET", remedy)
    if call.returned:
        mem = state.add(Mem(call.returned, "mem", parent))
        mem.shape = None
        mem.place(parent.storage, parent.start + origin, size, _inherited(flags, parent))


def _image_description(call: Call) -> list[int]:
    """Type, width, height, depth, layers, row pitch, slice pitch and mip levels."""
    if "image_desc" in call.function.index:
        return _numbers(call["image_desc"])[:8]
    image_type = CL.MEM_OBJECT_IMAGE3D if "image_depth" in call.function.index else CL.MEM_OBJECT_IMAGE2D
    fields = ("width", "height", "depth", "array_size", "row_pitch", "slice_pitch")
    return [image_type, *(call.number(f"image_{field}") for field in fields), 0]


def packed_image_bytes(call: Call) -> int:
    """Returns the size of the image that the call makes; 0 if it is unknown, or lies over other memory."""
    image_format, description = _numbers(call["image_format"]), _image_description(call)
    if not image_format or not description or any(description[5:]) or call.objects("image_desc"):
        return 0
    return (extents.pixel_size(*image_format) or 0) * math.prod(extents.image_shape(*description[:5]))


def _create_image(state: State, call: Call) -> None:
    _check_flags(state, call, call.number("flags"))
    for name, error in (("image_format", "IMAGE_FORMAT_DESCRIPTOR"), ("image_desc", "IMAGE_DESCRIPTOR")):
        if name in call.function.index and call[name] is None:
            state.invalid("bad-image", call, name, f"{name} is null.", f"CL_INVALID_{error}")
    image_format, description = _numbers(call["image_format"]), _image_description(call)
    if not image_format or not description:
        return
    image_type, width, height, depth, layers, row, plane, mip_levels = description
    region = extents.image_shape(image_type, width, height, depth, layers)
    pixel = extents.pixel_size(image_format[0], image_format[1]) or 0
    is_image_type = CL.MEM_OBJECT_IMAGE2D <= image_type <= CL.MEM_OBJECT_IMAGE1D_BUFFER
    if not (is_image_type and all(region)) or 0 < row < width * pixel:
        error = (
            "CL_INVALID_IMAGE_DESCRIPTOR" if "image_desc" in call.function.index else "CL_INVALID_IMAGE_SIZE"
        )
        state.invalid("bad-image", call, "image_desc", "The image's type, size or pitch is invalid.", error)
        return
    if mip_levels > 1:
        return  # origins then hold a level too, so the image is left unmodelled
    shape = Shape(image_type, (image_format[0], image_format[1]), pixel, region)
    size = (pixel or 1) * region[0] * region[1] * region[2]
    host_bytes = extents.pixels(pixel, image_type, region, row, plane) if pixel else 0
    fields = call.get("image_desc")
    if isinstance(fields, tuple) and fields[-1] is not None:
        _create_image_over(state, call, fields[-1], shape, host_bytes)
    else:
        _new_mem(state, call, size, host_bytes, shape)


def _create_image_over(state: State, call: Call, handle: Value, shape: Shape, size: int) -> None:
    check_handle(state, call, "image_desc", handle, "mem", "CL_INVALID_IMAGE_DESCRIPTOR")
    parent = state.find(handle, Mem)
    if parent is None:
        return
    if parent.shape is None and size > parent.size:
        message = f"The image needs {size} bytes of {parent.name}, which has {parent.size}."
        state.invalid("out-of-bounds", call, parent.name, message, "CL_INVALID_IMAGE_DESCRIPTOR")
    if call.returned and parent.shape is None:
        mem = state.add(Mem(call.returned, "mem", parent))
        mem.shape = shape
        mem.place(parent.storage, parent.start, size or parent.size, _inherited(call.number("flags"), parent))


def _allocate_svm(state: State, call: Call) -> None:
    size, flags = call.number("size"), call.number("flags")
    _check_flags(state, call, flags)
    if not size or call.number("alignment").bit_count() > 1:
        message = "The size must not be 0, and the alignment must be 0 or a power of two."
        error = "CL_INVALID_VALUE" if size else "CL_INVALID_BUFFER_SIZE"
        expected = error if "errcode_ret" in call.function.index else None
        state.invalid(
            "invalid-value", call, "size", message, expected, f"Correct them; {call.name} returns null."
        )
    if call.returned:
        flags |= CL.MEM_SVM_FINE_GRAIN_BUFFER * call.does(Effect.SHARES_WITH_HOST)
        block = state.add(Region(call.returned, "svm", size, flags))
        block.context = state.find(call["context"], Context)
        block.is_hidden = call.does(Effect.HIDES_FROM_HOST)


def _ask_about_mem(state: State, call: Call) -> None:
    buffer = state.find(call["memobj"], Mem)
    if buffer and call["param_name"] == CL.MEM_DEVICE_ADDRESS_EXT:
        for name in call.defines:
            state.add(Region(name, "device_address", buffer.size)).buffer = buffer


def block_to_free(state: State, call: Call, param: str, pointer: Value) -> Region | None:
    block = live_region(state, call, param, pointer) if isinstance(pointer, Ref) else None
    if block and block.kind == "svm" and pointer == Ref(block.name):
        return block
    if isinstance(pointer, Wild):
        report_wild_pointer(state, call, param)
    elif block or isinstance(pointer, Memory):
        message = f"{param} is not an address that an allocation returned."
        state.undefined("bad-free", call, param, message, "Free the start of an SVM block.")
    return None


def _check_no_users(state: State, call: Call, block: Region) -> None:
    """For the uses that are no sure race with a free: a kernel's, and those that a user event holds back."""
    waiting = [use for use in block.storage.uses if use.command.blockers or not use.certain]
    if use := max(waiting, key=lambda use: use.is_named, default=None):
        user, severity = use.command.call, Severity.UNDEFINED if use.is_named else Severity.CAUTION
        message = f"{block.name} is freed while an earlier {user.name} may still use it."
        remedy = "Wait for the command first: the free does not."
        state.report(Finding("freed-svm", call.id, block.name, severity, message, None, remedy, user.id))


def _free_svm(state: State, call: Call) -> None:
    param = call.function.param_of(Kind.SVM)
    block = block_to_free(state, call, param, call[param])
    if block is None or call.status:
        return
    check_no_loans(state, call, block)
    if call.does(Effect.WAITS_FOR_USERS):
        wait_for(state, call, [use.command for use in block.storage.uses])
    else:
        check_host_use(state, call, block.storage, 0, block.size, True, True)
        _check_no_users(state, call, block)
    block.storage.freed_by = call.id


def rule_for(function: Function) -> Check | None:
    if function.creates == "svm":
        return _allocate_svm
    if function.role is Role.QUERY and "memobj" in function.index:
        return _ask_about_mem
    if function.role is Role.RELEASE and function.param_of(Kind.SVM):
        return _free_svm
    if function.creates == "mem" and "image_format" in function.index:
        return _create_image
    if function.creates == "mem" and "buffer_create_info" in function.index:
        return _create_sub_buffer
    return _create_buffer if Effect.TAKES_INITIAL_DATA in function.effects else None
