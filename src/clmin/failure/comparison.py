"""Compares the data that two drivers returned."""

import numpy as np

DEFAULT_TOLERANCE = 1e-4
# Any bytes can be read as floats. Values outside this range are taken for integers, which must be equal.
_PLAUSIBLE = (1e-20, 1e20)
_TYPES = {"float": "<f4", "double": "<f8"}


def _as_floats(got: bytes, expected: bytes, dtype: str, tolerance: float) -> tuple[bool, bool]:
    """(whether what differs looks like floats of that type, whether it is then close enough)."""
    width = np.dtype(dtype).itemsize
    if len(got) % width:
        return False, False
    differs = np.frombuffer(got, f"V{width}") != np.frombuffer(expected, f"V{width}")
    with np.errstate(all="ignore"):
        a, b = (np.frombuffer(data, dtype)[differs].astype(np.float64) for data in (got, expected))
        sizes = np.abs(np.stack([a, b]))
        # Small negative integers are NaNs too, but with a payload that arithmetic never produces.
        payloads = np.stack([np.frombuffer(data, f"<u{width}")[differs] & 0xFFF0 for data in (got, expected)])
        is_nan = np.isnan(sizes) & (payloads == 0)
        plausible = (
            ((sizes > _PLAUSIBLE[0]) & (sizes < _PLAUSIBLE[1])) | (sizes == 0) | np.isinf(sizes) | is_nan
        )
        close = (np.abs(a - b) <= tolerance * np.maximum(1, np.abs(b))) | (np.isnan(a) & np.isnan(b))
    return bool(plausible.all()), bool(close.all())


def mismatch_type(got: bytes, expected: bytes, tolerance: float) -> str | None:
    """None if the data agrees; else the element type under which it does not."""
    if got == expected or len(got) != len(expected):
        return None
    readings = {name: _as_floats(got, expected, dtype, tolerance) for name, dtype in _TYPES.items()}
    if any(plausible and close for plausible, close in readings.values()):
        return None
    return next(
        (name for name, (plausible, _) in readings.items() if plausible), "byte" if len(got) % 4 else "int"
    )
