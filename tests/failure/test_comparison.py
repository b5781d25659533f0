import struct

import pytest

from clmin.failure.comparison import mismatch_type


@pytest.mark.parametrize(
    ("form", "got", "expected", "verdict"),
    [
        ("<2f", (1.0, 2.0), (1.0, 2.00001), None),
        ("<2f", (1.0, 2.0), (1.0, 2.1), "float"),
        ("<f", (float("nan"),), (1.0,), "float"),
        ("<2d", (1 / 3, 2.0), (1 / 3 + 1e-12, 2.0), None),
        ("<2i", (1, 1), (1, 3), "int"),
        ("<i", (-1,), (-2,), "int"),
        ("<3B", (1, 2, 3), (1, 2, 4), "byte"),
    ],
)
def test_only_floats_get_a_tolerance(form, got, expected, verdict):
    assert mismatch_type(struct.pack(form, *got), struct.pack(form, *expected), 1e-4) == verdict
