"""What the reduction of a source asks of its host."""

from collections.abc import Sequence
from typing import Protocol

from clmin.kernel.edit import Edit


class Judge(Protocol):
    """Every edit is one of the source that the reduction began with."""

    def screen(self, edits: Sequence[Edit]) -> list[bool]:
        """Returns whether each seems to keep the failure. It tries them side by side, and adopts none."""

    def are_defined(self, edits: Sequence[Edit]) -> list[bool]:
        """Returns whether each is free of new undefined behaviour."""

    def adopt(self, edit: Edit) -> bool:
        """Makes it the best source, if it keeps the failure and passes every check."""

    def printed(self, edit: Edit) -> str | None:
        """Returns what its kernels print in a simulator; None if that is not known, or of no use."""
