"""What the search needs to know from the world."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from clmin.pending import Pending
from clmin.trace.model import Trace

REMARK = "remark: "  # begins a kind of kernel error that accuses nobody, though no edit may bring it in


def real_errors(errors: frozenset[str] | None) -> frozenset[str] | None:
    return errors and frozenset(error for error in errors if not error.startswith(REMARK))


class Oracle(Protocol):
    @property
    def jobs(self) -> int: ...

    def start(self, trace: Trace) -> Pending[bool]:
        """Starts a run, whose result is whether it showed the target failure."""

    def guesses(self, best: Trace, versions: Sequence[Trace]) -> Sequence[bool | None]:
        """Returns whether each seems to fail, where that is quicker than a run of each; otherwise None.

        They differ from `best` only in the source of one program, and in its kernels' arguments.
        """

    def drop_shortcuts(self, trace: Trace) -> bool:
        """Returns whether a trace that has just passed may have failed only by a shortcut, now given up.

        Those are a primed process, and a short limit for a hang.
        """

    def retry_in_fresh_process(self, trace: Trace) -> bool:
        """Returns whether other conditions make a trace that has just passed fail every time."""

    def undisturbed(self) -> AbstractContextManager[None]:
        """Meanwhile, no run can fail because of another."""

    def read_back(self, trace: Trace) -> Mapping[int, bytes]:
        """Returns the data that the trace's reads give, by call id."""

    def kernel_errors(self, trace: Trace) -> frozenset[str] | None:
        """Returns the kinds of undefined behaviour in its kernels; None if that cannot be told."""

    def guessed_errors(self, best: Trace, versions: Sequence[Trace]) -> Sequence[frozenset[str] | None]:
        """Returns those that each seems to have, where that is quicker than a check of each; or None."""

    def source_errors(self, trace: Trace) -> frozenset[str] | None:
        """Returns those of them that show without a run."""

    def printed_in_simulator(self, trace: Trace) -> str | None:
        """Returns what its kernels print there; None if they cannot all be run."""

    def is_sound(self, trace: Trace) -> bool:
        """Returns whether it passes on the controls, and meets the obligations that the original meets."""
