"""The creation of images."""

import math

from clmin.api import error_lists as must
from clmin.api import extents
from clmin.api.conditions import (
    VENDOR_FLAGS,
    is_image_format,
)
from clmin.api.constants import CL
from clmin.check.model.objects import Mem, Shape
from clmin.check.model.state import State
from clmin.check.rules.buffers import inherited, new_mem, numbers
from clmin.check.rules.handles import check_handle
from clmin.trace.model import Call
from clmin.trace.values import Value


def _image_description(call: Call) -> list[int]:
    """Type, width, height, depth, layers, row pitch, slice pitch, mip levels and samples."""
    if "image_desc" in call.function.index:
        return numbers(call["image_desc"])[:9]
    image_type = CL.MEM_OBJECT_IMAGE3D if "image_depth" in call.function.index else CL.MEM_OBJECT_IMAGE2D
    fields = ("width", "height", "depth", "array_size", "row_pitch", "slice_pitch")
    return [image_type, *(call.number(f"image_{field}") for field in fields), 0, 0]


def packed_image_bytes(call: Call) -> int:
    """Returns the size of the image that the call makes; 0 if it is unknown, or lies over other memory."""
    image_format, description = numbers(call["image_format"]), _image_description(call)
    if not image_format or not description or any(description[5:]) or call.objects("image_desc"):
        return 0
    return (extents.pixel_size(*image_format) or 0) * math.prod(extents.image_shape(*description[:5]))


def _flaw(call: Call, shape: Shape, row: int, plane: int, has_memory: bool) -> str:
    """Says what is wrong with the image's description, if anything is."""
    pixel, packed_row = shape.pixel or 1, shape.region[0] * shape.pixel
    if not CL.MEM_OBJECT_IMAGE2D <= shape.type <= CL.MEM_OBJECT_IMAGE1D_BUFFER:
        return "image_type is no type of image."
    if not all(shape.region) or call.get("image_depth") == 1:
        return "The image is too small in one dimension."
    if (row or plane) and not has_memory:
        return "A pitch is given with no host_ptr."
    if row and (row < packed_row or row % pixel):
        return "The row pitch is less than a row, or no multiple of a pixel."
    row = row or packed_row
    if (
        plane
        and row
        and shape.has_slices
        and (plane < row * shape.rows_in_slice(shape.region) or plane % row)
    ):
        return "The slice pitch is less than a slice, or no multiple of the row pitch."
    return ""


def create_image(state: State, call: Call) -> None:
    image_format, description = numbers(call["image_format"]) or [0, 0], _image_description(call)
    if not description:
        return
    image_type, width, height, depth, layers, row, plane, mip_levels, samples = description
    region = extents.image_shape(image_type, width, height, depth, layers)
    pixel = extents.pixel_size(image_format[0], image_format[1]) or 0
    shape = Shape(image_type, (image_format[0], image_format[1]), pixel, region)
    fields = call.get("image_desc")
    parent = fields[-1] if isinstance(fields, tuple) else None
    # An extension can bring memory of its own, through a property or a flag.
    has_memory = bool(
        call["host_ptr"] or parent or call.get("properties") or call.number("flags") & VENDOR_FLAGS
    )
    if flaw := "num_samples is not 0." if samples else _flaw(call, shape, row, plane, has_memory):
        state.broken(must.IMAGE_SHAPE, call, "image_desc", flaw)
        return
    if image_type == CL.MEM_OBJECT_IMAGE1D_BUFFER and parent is None:
        state.broken(must.IMAGE_PARENT, call, "image_desc", "A 1D image buffer needs a buffer.")
    if mip_levels > 1 or (not pixel and is_image_format(shape.format) is None):
        state.skip(call, must.MODELLED)
    if mip_levels > 1:
        return  # origins then hold a level too
    host_bytes = extents.pixels(pixel, image_type, region, row, plane) if pixel else 0
    if parent is None:
        new_mem(state, call, (pixel or 1) * math.prod(region), host_bytes, shape)
    else:
        _create_image_over(state, call, parent, shape, host_bytes)


def _create_image_over(state: State, call: Call, handle: Value, shape: Shape, size: int) -> None:
    check_handle(state, call, "image_desc", handle, "mem", must.IMAGE_PARENT)
    state.skip(call, must.IMAGE_PARENT)
    parent = state.find(handle, Mem)
    if parent is None:
        return
    flags = inherited(state, call, parent)
    if parent.shape:
        state.skip(call, must.MODELLED)
    if parent.shape is None and size > parent.size:
        message = f"The image needs {size} bytes of {parent.name}, which has {parent.size}."
        state.broken(must.INSIDE_PARENT, call, parent.name, message)
    if call.returned and parent.shape is None:
        mem = state.add(Mem(call.returned, "mem", parent))
        mem.shape = shape
        mem.place(parent.storage, parent.start, size or parent.size, flags)
