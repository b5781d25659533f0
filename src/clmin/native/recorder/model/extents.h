/* How much host memory a call covers. api/extents.py has the same rules for the checker. */
#pragma once
#include "../compiler.h"

void note_image(const void *image, const void *format, const void *description);

/* Each returns bytes of host memory, and says whether the call skips some of them. */
size_t extent_bytes(bool *has_gaps, size_t size);
size_t extent_rect(bool *has_gaps, const size_t *origin, const size_t *region, size_t row, size_t slice);
size_t extent_pixels(bool *has_gaps, const void *image, const size_t *region, size_t row, size_t slice);
size_t extent_color(bool *has_gaps, const void *image);
size_t extent_image(bool *has_gaps, const void *format, const void *description);
size_t extent_image2d(bool *has_gaps, const void *format, size_t width, size_t height, size_t row);
size_t extent_image3d(bool *has_gaps, const void *format, size_t width, size_t height, size_t depth,
                      size_t row, size_t slice);
