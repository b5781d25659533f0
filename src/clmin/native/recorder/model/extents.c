#include "extents.h"
#include "../base/memory.h"
#include "../store/lines.h"
#include "objects.h"

static size_t channel_count(uint32_t order)
{
    switch (order) {
    case CL_R:
    case CL_A:
    case CL_INTENSITY:
    case CL_LUMINANCE:
    case CL_DEPTH: return 1;
    case CL_RG:
    case CL_RA:
    case CL_Rx: return 2;
    case CL_RGB:
    case CL_RGx:
    case CL_sRGB: return 3;
    case CL_RGBA:
    case CL_BGRA:
    case CL_ARGB:
    case CL_ABGR:
    case CL_RGBx:
    case CL_sRGBx:
    case CL_sRGBA:
    case CL_sBGRA: return 4;
    default: return 0;
    }
}

static size_t pixel_size(const void *pointer)
{
    const struct cl_image_format *format = pointer;
    if (!format || !is_readable(format, sizeof *format)) return 0;
    size_t channels = channel_count(format->image_channel_order);
    switch (format->image_channel_data_type) {
    case CL_UNORM_SHORT_565:
    case CL_UNORM_SHORT_555: return 2;
    case CL_UNORM_INT_101010:
    case CL_UNORM_INT_101010_2: return 4;
    case CL_SNORM_INT8:
    case CL_UNORM_INT8:
    case CL_SIGNED_INT8:
    case CL_UNSIGNED_INT8: return channels;
    case CL_SNORM_INT16:
    case CL_UNORM_INT16:
    case CL_SIGNED_INT16:
    case CL_UNSIGNED_INT16:
    case CL_HALF_FLOAT: return 2 * channels;
    case CL_SIGNED_INT32:
    case CL_UNSIGNED_INT32:
    case CL_FLOAT: return 4 * channels;
    default: return 0;
    }
}

void note_image(const void *image, const void *format, const void *description)
{
    const struct cl_image_desc *shape = description;
    struct object *object = find_object(image);
    if (!object || !format) return;
    object->pixel_size = pixel_size(format);
    object->channel_order = ((const struct cl_image_format *)format)->image_channel_order;
    if (!shape) return;
    object->image_type = shape->image_type;
    note_view(image, shape->buffer);
}

static void mark_unknown_format(void) { mark_lossy("a vendor's image format", "its pixels are not recorded"); }

static bool is_triple(const size_t *values) { return values && is_readable(values, 3 * sizeof *values); }

size_t extent_bytes(bool *has_gaps, size_t size)
{
    *has_gaps = false;
    return size;
}

static size_t end_of_box(bool *has_gaps, const size_t *origin, const size_t *region, size_t row, size_t slice)
{
    if (!region[0] || !region[1] || !region[2]) return 0;
    if (!row) row = region[0];
    if (!slice) slice = row * region[1];
    size_t end =
        origin[0] + region[0] + (origin[1] + region[1] - 1) * row + (origin[2] + region[2] - 1) * slice;
    *has_gaps = end != region[0] * region[1] * region[2];
    return end;
}

size_t extent_rect(bool *has_gaps, const size_t *origin, const size_t *region, size_t row, size_t slice)
{
    return is_triple(origin) && is_triple(region) ? end_of_box(has_gaps, origin, region, row, slice) : 0;
}

size_t extent_pixels(bool *has_gaps, const void *image, const size_t *region, size_t row, size_t slice)
{
    struct object *object = find_object(image);
    if (!object || !is_triple(region)) return 0;
    if (object->image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY && slice) row = slice;
    size_t bytes[3] = {region[0] * object->pixel_size, region[1], region[2]};
    if (!object->pixel_size && object->channel_order) mark_unknown_format();
    return end_of_box(has_gaps, (size_t[3]){0}, bytes, row, slice);
}

size_t extent_color(bool *has_gaps, const void *image)
{
    struct object *object = find_object(image);
    return extent_bytes(has_gaps, object && object->channel_order == CL_DEPTH ? 4 : 16);
}

size_t extent_image3d(bool *has_gaps, const void *format, size_t width, size_t height, size_t depth,
                      size_t row, size_t slice)
{
    if (!pixel_size(format) && format && is_readable(format, sizeof(struct cl_image_format)))
        mark_unknown_format();
    if (!row) row = width * pixel_size(format);
    return extent_bytes(has_gaps, (slice ? slice : row * height) * depth);
}

size_t extent_image2d(bool *has_gaps, const void *format, size_t width, size_t height, size_t row)
{
    return extent_image3d(has_gaps, format, width, height, 1, row, 0);
}

size_t extent_image(bool *has_gaps, const void *format, const void *description)
{
    const struct cl_image_desc *shape = description;
    if (!shape || !is_readable(shape, sizeof *shape)) return 0;
    uint32_t type = shape->image_type;
    bool is_array = type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
    bool is_3d = type == CL_MEM_OBJECT_IMAGE3D;
    bool has_rows = is_3d || type == CL_MEM_OBJECT_IMAGE2D || type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
    size_t layers = is_array ? shape->image_array_size : is_3d ? shape->image_depth : 1;
    return extent_image3d(has_gaps, format, shape->image_width, has_rows ? shape->image_height : 1, layers,
                          shape->image_row_pitch, is_array || is_3d ? shape->image_slice_pitch : 0);
}
