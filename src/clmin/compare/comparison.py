"""Decides which values of one driver are wrong by those of another."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clmin.api.answers import ELEMENTS, FLOATS

# The specification allows a function up to 16 units in the last place, and a kernel chains many.
# These are about 800 units of a float and 4,500 of a double. The first also covers `half_` functions.
TOLERANCES = {"half": 1e-2, "float": 1e-4, "double": 1e-12}
MARGIN = 16  # over what a change that must not matter does to a float
_DECIMAL = re.compile(r"(-?\d+\.\d*(?:[eE][-+]?\d+)?|-?nan)")
_MOST_LINES_COMPARED = 200


class Movement(NamedTuple):
    """What a driver gave before and after a change that must not matter."""

    before: bytes
    after: bytes
    is_rounding: bool = False  # the change was to the last place of the input


@dataclass(frozen=True)
class Tolerance:
    """Values agree if |got - expected| <= max(relative * |expected|, slack), or both are NaN."""

    type: str = "byte"
    relative: float = 0.0
    slack: float = 0.0
    is_padded: bool = False  # every fourth value is padding

    def values(self, data: bytes) -> NDArray[Any]:
        dtype = np.dtype(ELEMENTS[self.type])
        return np.frombuffer(data, dtype, len(data) // dtype.itemsize)

    def errors(self, got: bytes, expected: bytes, others: Iterable[Movement] = ()) -> NDArray[np.float64]:
        """Returns how wrong each value is, relative to its size: 0 if it agrees, and at most 1.

        A value that moves among `others` is not defined, or as a float not defined that closely.
        """
        actual, wanted = self.values(got), self.values(expected)
        with np.errstate(all="ignore"):
            distance, size = _distance(actual, wanted), np.nan_to_num(np.abs(wanted.astype(float)), posinf=0)
            is_wrong = distance > (allowed := np.maximum(self.relative * size, self.slack))
            for before, after, is_rounding in others:
                moved = _distance(self.values(after), self.values(before))
                noisy = moved[(moved > allowed) & np.isfinite(moved)]
                # Where many values are mostly rounding noise, those that stayed put did so by luck.
                if is_rounding and self.type in FLOATS and len(noisy) * MARGIN > len(moved[size > 0]) > 0:
                    moved = np.maximum(moved, np.median(noisy))
                is_wrong &= distance > MARGIN * moved if self.type in FLOATS else moved <= self.slack
            is_wrong[3::4] &= not self.is_padded
            scale = self.slack / self.relative if self.relative else 0
            return np.where(is_wrong, np.minimum(distance / np.maximum(size, scale), 1), 0)


def _distance(one: NDArray[Any], other: NDArray[Any]) -> NDArray[np.float64]:
    gap = np.abs(one.astype(float) - other.astype(float))
    if one.dtype.kind != "f":
        return np.where(one == other, 0, np.maximum(gap, 1))  # a double cannot tell all longs apart
    is_same = (one == other) | (np.isnan(one) & np.isnan(other))
    return np.where(is_same, 0, np.where(np.isnan(gap), np.inf, gap))


def typical_size(data: bytes, kind: str) -> float:
    """Returns the median magnitude of the finite values other than zero, or 0."""
    sizes = np.abs(Tolerance(kind).values(data))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes.astype(float))) if sizes.size else 0.0


def nudged(data: bytes, kind: str) -> bytes:
    """Returns the floats changed in their last place. Round ones stay: they are exact, and may be an edge."""
    width = np.dtype(ELEMENTS[kind]).itemsize
    bits = np.frombuffer(data + bytes(-len(data) % width), f"u{width}").copy()
    is_inexact = (bits & (0xF if kind == "half" else 0xFF) != 0) & np.isfinite(bits.view(f"f{width}"))
    bits ^= is_inexact.astype(bits.dtype)
    return bits.tobytes()[: len(data)]


def missing_lines(got: Sequence[str], expected: Sequence[str]) -> list[str]:
    """Returns those expected that were not printed. Order is unspecified, and a last digit may differ."""
    printed, wanted = set(got), set(expected)
    extra = sorted(printed - wanted)
    missing = [line for line in dict.fromkeys(expected) if line not in printed][:_MOST_LINES_COMPARED]
    parts = [_DECIMAL.split(line) for line in extra]
    return [line for line in missing if not any(_reads_alike(_DECIMAL.split(line), other) for other in parts)]


def _reads_alike(one: list[str], other: list[str]) -> bool:
    return one[::2] == other[::2] and all(map(_is_same_decimal, one[1::2], other[1::2]))


def _is_same_decimal(wanted: str, got: str) -> bool:
    if "nan" in wanted + got:
        return "nan" in wanted and "nan" in got
    digits, _, exponent = wanted.lower().partition("e")
    last_place = float(f"1.5e{int(exponent or 0) - len(digits.partition('.')[2])}")
    is_close = abs(float(got) - float(wanted)) <= max(TOLERANCES["float"] * abs(float(wanted)), last_place)
    return is_close and abs(len(got) - len(wanted)) <= 1


def printed_instead(line: str, got: Sequence[str], expected: Sequence[str]) -> str:
    """Returns the unexpected line that is most like the missing one, or ""."""
    extra = sorted(set(got) - set(expected))[:_MOST_LINES_COMPARED]
    return "".join(get_close_matches(line, extra, n=1, cutoff=0))
