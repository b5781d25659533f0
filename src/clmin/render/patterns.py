"""Finds the type of data, and the runs and patterns in it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clmin.api.answers import ELEMENTS
from clmin.check.il import spirv_in
from clmin.plan.steps import Expect
from clmin.render.contents import Contents, DataFile, Part, Pattern, Values
from clmin.render.layout import integer
from clmin.render.modules import module_file_name
from clmin.render.names import data_file_name
from clmin.render.program import INLINE_BYTES
from clmin.render.withholding import Withholding
from clmin.trace.values import Memory, Ref

_SEGMENT_GAP = 1 << 16  # bytes of zeros that are never put in a file
_RUN_GAP = 4  # zero elements that are never put in a list
_LONGEST_PATTERN = 16
_MOST_PARTS = 256


def plain_element(width: int, known: str) -> str:
    """The type for data that suggests none."""
    bits = width * 8
    return known if known.endswith(str(bits)) else f"int{bits}" if width >= 4 else f"uint{bits}"


def contents_of(memory: Memory, withholding: Withholding, offset: int = 0, element: str = "") -> Contents:
    """`offset` is where the data goes in its block, and `element` is its type, if that is known."""
    widths = (Contents(element, 0, ()).width,) if element else ()
    width = next(width for width in (*widths, 4, 2, 1) if (memory.length | offset) % width == 0)
    if not memory.pieces:
        return Contents(plain_element(width, element), memory.length // width, ())
    is_private = withholding.is_private_data(memory)
    if not (offset or element) and (module := spirv_in(memory)):
        name = withholding.file_name(module, "spv") if is_private else module_file_name(module)
        whole = DataFile(0, name, module)
        return Contents(f"uint{8 * width}", len(module) // width, (whole,))
    segments = list(_segments(memory, width))
    if is_private:
        pieces = ((start * width, words.tobytes()) for start, words in segments)
        files = (DataFile(at, withholding.file_name(data, "bin"), data) for at, data in pieces)
        return Contents(plain_element(width, element), memory.length // width, tuple(files))
    element = _element(width, [words for _, words in segments], element)
    count = memory.length // width
    parts: list[Part] = []
    inline_bytes = 0
    for start, words in segments:
        for at, run in _runs(words):
            period = _period(run)
            inline_bytes += (period or len(run)) * width
            if inline_bytes > INLINE_BYTES or len(parts) >= _MOST_PARTS:
                return Contents(element, count, tuple(_file(i * width, data) for i, data in segments))
            values = _literals(run[: period or None].view(element))
            parts.append(Pattern(start + at, len(run), values) if period else Values(start + at, values))
    return Contents(element, count, tuple(parts))


def expected_contents(step: Expect, withholding: Withholding) -> tuple[Contents, int, Ref]:
    """Returns the expected values, the index of the first, and the address from which that counts."""
    element = ELEMENTS[step.type].replace("float16", "uint16")
    width = np.dtype(element).itemsize
    first, rest = divmod(step.at.offset, width)
    data = step.data.resized(step.data.size // width * width)
    return contents_of(data, withholding, element=element), first, Ref(step.at.name, rest)


def scalar_of(memory: Memory, withholding: Withholding) -> tuple[str, str] | None:
    """The type and the value of a block that is as large as one number."""
    if memory.length not in (1, 2, 4, 8) or memory.pointers or withholding.is_private_data(memory):
        return None
    if not memory.pieces:
        return plain_element(memory.length, ""), "0"
    word = np.frombuffer(memory.content().ljust(memory.length, b"\0"), f"u{memory.length}")
    element = _element(memory.length, [word[word != 0]], "")
    return element, _literals(word.view(element))[0]


def _segments(memory: Memory, width: int) -> Iterator[tuple[int, NDArray[Any]]]:
    """Stretches that hold all of the data, so that a huge block that is nearly empty costs nothing."""
    spans: list[list[int]] = []
    owners: dict[int, int] = {}
    for offset, piece in sorted(memory.pieces, key=lambda item: item[0]):
        if not spans or offset > spans[-1][1] + _SEGMENT_GAP:
            spans.append([offset - offset % width, offset])
        spans[-1][1] = max(spans[-1][1], offset + len(piece))
        owners[offset] = len(spans) - 1
    buffers = [bytearray(end - start + -end % width) for start, end in spans]
    for offset, piece in memory.pieces:
        at = offset - spans[owners[offset]][0]
        buffers[owners[offset]][at : at + len(piece)] = bytes(piece)
    for (start, _), buffer in zip(spans, buffers, strict=True):
        words = np.frombuffer(buffer, f"u{width}")
        is_set = words != 0
        if is_set.any():
            first, end = int(is_set.argmax()), len(words) - int(is_set[::-1].argmax())
            yield start // width + first, words[first:end]


def _element(width: int, segments: list[NDArray[Any]], known: str) -> str:
    bits = width * 8
    if known == f"int{bits}" or not any(len(words) for words in segments):
        return plain_element(width, known)
    if width >= 4 and all(_look_like_floats(words, known == f"float{bits}") for words in segments):
        return f"float{bits}"
    signed = [words.view(f"i{width}") for words in segments]
    is_signed = width >= 4 and all(words.min() > -(1 << 24) for words in signed)
    return f"int{bits}" if is_signed else f"uint{bits}"


def _look_like_floats(words: NDArray[Any], are_floats: bool) -> bool:
    with np.errstate(invalid="ignore"):
        sizes = np.abs(words[words != 0].view(f"f{words.itemsize}"))
        low, high = (1e-30, 1e30) if are_floats else (1e-6, 1e9)
        return bool(((sizes > low) & (sizes < high)).all())


def _runs(words: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    if _period(words):
        yield 0, words
        return
    places = np.flatnonzero(words)
    gaps = np.flatnonzero(np.diff(places) > _RUN_GAP)
    for first, last in zip(places[np.r_[0, gaps + 1]], places[np.r_[gaps, -1]], strict=True):
        yield int(first), words[first : last + 1]


def _period(words: NDArray[Any]) -> int:
    if len(words) <= 8:
        return 0
    head = words[: 4 * _LONGEST_PATTERN]
    for period in range(1, min(_LONGEST_PATTERN, len(words) // 4) + 1):
        if all(np.array_equal(part[period:], part[:-period]) for part in (head, words)):
            return period
    return 0


def _literals(values: NDArray[Any]) -> tuple[str, ...]:
    if values.dtype.kind != "f":
        return tuple(map(integer, values.tolist()))
    # Both languages read a literal as a double first, which can round the shortest form the wrong way.
    return tuple(
        str(value) if values.dtype.type(float(str(value))) == value else repr(float(value))
        for value in values
    )


def _file(offset: int, words: NDArray[Any]) -> DataFile:
    content = words.tobytes()
    return DataFile(offset, data_file_name(content), content)
