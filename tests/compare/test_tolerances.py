"""Integers that may differ only because the floats behind them do."""

import pytest

from clmin.compare.tolerances import may_be_rounding
from clmin.failure.mismatch import Mismatch
from clmin.kernel.elements import Content


@pytest.mark.parametrize(
    ("kind", "got", "expected", "is_possible"),
    [
        ("int", 8, 7, True),
        ("int", 9, 7, False),
        ("int", -9, 7, False),
        ("uint", 1_401_766_400, 1_401_766_272, True),
        ("uint", 0x7F800005, 0x7FC00000, True),
        ("uint", 0x80000000, 0, True),
        ("uint", 0x7FC00000, 0x3F800000, False),
        ("char", -128, 0, False),
    ],
)
def test_rounding(kind, got, expected, is_possible):
    wrong = Mismatch("data", got, expected, type=kind)
    assert may_be_rounding(wrong, Content(arithmetic="float")) == is_possible
    assert not may_be_rounding(wrong, Content())
