"""Which bytes an access covers. The recorder's extents.c has the same rules for host memory."""

from collections.abc import Sequence

from clmin.api.constants import CL, spell

_CHANNELS = {"INTENSITY": 1, "LUMINANCE": 1, "DEPTH": 1}
_PACKED_PIXELS = {CL.UNORM_SHORT_565: 2, CL.UNORM_SHORT_555: 2}
_PACKED_PIXELS |= {CL.UNORM_INT_101010: 4, CL.UNORM_INT_101010_2: 4}


def pixel_size(order: int, data_type: int) -> int | None:
    """Bytes in one pixel, or None for a format that the core specification does not have."""
    order_name, type_name = spell(order, "cl_channel_order"), spell(data_type, "cl_channel_type")
    if not order_name or not type_name:
        return None
    if data_type in _PACKED_PIXELS:
        return _PACKED_PIXELS[data_type]
    letters = order_name.removeprefix("CL_").removeprefix("s")
    channel = 1 if type_name.endswith("8") else 2 if type_name.endswith(("16", "HALF_FLOAT")) else 4
    return _CHANNELS.get(letters, len(letters)) * channel


def rect(origin: Sequence[int], region: Sequence[int], row_pitch: int, slice_pitch: int) -> tuple[int, int]:
    """The first byte and the end of a rectangle whose width is in bytes. A pitch of 0 means packed."""
    row = row_pitch or region[0]
    plane = slice_pitch or row * region[1]
    start = origin[0] + origin[1] * row + origin[2] * plane
    if not all(region):
        return start, start
    return start, start + region[0] + (region[1] - 1) * row + (region[2] - 1) * plane


def pixels(pixel: int, image_type: int, region: Sequence[int], row_pitch: int, slice_pitch: int) -> int:
    """Bytes of host memory behind a region of an image."""
    if image_type == CL.MEM_OBJECT_IMAGE1D_ARRAY:
        row_pitch = slice_pitch or row_pitch
    return rect((0, 0, 0), (region[0] * pixel, region[1], region[2]), row_pitch, slice_pitch)[1]


def image_shape(image_type: int, width: int, height: int, depth: int, layers: int) -> tuple[int, int, int]:
    """The region that covers a whole image."""
    return {
        CL.MEM_OBJECT_IMAGE2D: (width, height, 1),
        CL.MEM_OBJECT_IMAGE3D: (width, height, depth),
        CL.MEM_OBJECT_IMAGE2D_ARRAY: (width, height, layers),
        CL.MEM_OBJECT_IMAGE1D_ARRAY: (width, layers, 1),
    }.get(image_type, (width, 1, 1))
