"""What the search needs to know from the world."""

from collections.abc import Mapping
from typing import Protocol

from clmin.trace.model import Trace


class Trial(Protocol):
    def result(self) -> bool:
        """Whether this run showed the target failure."""

    def cancel(self) -> object: ...


class Oracle(Protocol):
    @property
    def jobs(self) -> int: ...

    def start(self, trace: Trace) -> Trial: ...

    def rescue(self, trace: Trace) -> bool:
        """The trace failed before and has now passed. True if other conditions make it fail every time."""

    def read_back(self, trace: Trace) -> Mapping[int, bytes]:
        """The data that the trace's reads return, by call id."""

    def kernel_errors(self, trace: Trace) -> frozenset[str] | None:
        """The kinds of undefined behaviour in the kernels that it runs; None if that cannot be told."""
