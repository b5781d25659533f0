"""A wrong answer, as it is reported."""

from typing import Literal

import msgspec


class Mismatch(msgspec.Struct, frozen=True, omit_defaults=True):
    """result.json's `mismatch`."""

    of: Literal["data", "status", "output"]
    got: int | float | str
    expected: int | float | str
    index: int | None = None
    type: str | None = None
    differing: int | None = None
    compared: int | None = None
    tolerance: float | None = None
    slack: float | None = None
    kernel: str | None = None
    query: str | None = None
    reference: str = ""
    strict: bool = False  # drivers may differ so, for all that the comparison knows; the application objects
    both_ways: bool = False  # the repro holds no expected value, but works it out without optimisation

    def __str__(self) -> str:
        if self.of == "output":
            return f"a kernel prints {self.got!r} where {self.expected!r} is expected"
        if self.of == "status":
            return f"the call returns {self.got} where {self.expected} is expected"
        what = self.query or (
            f"the {self.type} output of kernel {self.kernel}" if self.kernel else "the data"
        )
        place = "" if self.query and self.compared == 1 else f"element {self.index} of "
        if self.both_ways:
            return f"{place}{what} is {self.got}, but {self.expected} without optimisation"
        return f"{place}{what} is {self.got} where {self.expected} is expected"
