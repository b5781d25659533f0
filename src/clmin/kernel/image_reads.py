"""Reads of images: what a program's samplers promise, and watchers for coordinates outside the image."""

import re
from collections.abc import Collection, Iterator

_INITIALISER = re.compile(r"\bsampler_t\b[\w\s]*=([^;]*);")
_ADDRESSES = re.compile(r"CLK_ADDRESS_(?!NONE)")
_RESULTS = {"read_imagef": "float4", "read_imagei": "int4", "read_imageui": "uint4"}
# The width of each type's coordinates, and those that must lie inside. An array's index is always clamped.
_SHAPES = {
    "image1d_t": ("", [""]),
    "image1d_buffer_t": ("", [""]),
    "image1d_array_t": ("2", [".x"]),
    "image2d_t": ("2", [".x", ".y"]),
    "image2d_array_t": ("4", [".x", ".y"]),
    "image3d_t": ("4", [".x", ".y", ".z"]),
}


def has_sampler_without_addressing(text: str) -> bool:
    return "CLK_ADDRESS_NONE" in text or not all(map(_ADDRESSES.search, _INITIALISER.findall(text)))


def watchers(words: Collection[str], say: str, with_samplers: bool) -> Iterator[str]:
    """Yields a twin of each read among the words, which runs `say` for a place outside the image."""
    for function in filter(words.__contains__, _RESULTS):
        for image in filter(words.__contains__, _SHAPES):
            width, lanes = _SHAPES[image]
            sizes = zip(lanes, ("width", "height", "depth"), strict=False)
            inside = " && ".join(f"c{lane} >= 0 && c{lane} < get_image_{size}(i)" for lane, size in sizes)
            sampled = () if "buffer" in image else ((True, "int"), (True, "float"))
            for has_sampler, number in ((False, "int"), *sampled):
                check = f"if (!({inside})) {say}; " if with_samplers or not has_sampler else ""
                yield (
                    f"__attribute__((overloadable)) static {_RESULTS[function]} clmin_{function}"
                    f"(read_only {image} i, {'sampler_t s, ' * has_sampler}{number}{width} c) "
                    f"{{ {check}return {function}(i, {'s, ' * has_sampler}c); }}\n"
                )
        yield f"#define {function} clmin_{function}\n"
