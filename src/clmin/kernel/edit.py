"""How this package proposes changes to a program, and learns which of them keep the failure."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar


@dataclass(frozen=True)
class Edit:
    """A whole new source and its build options, with what the host's calls must do to follow."""

    text: str
    options: str
    dropped: tuple[tuple[str, int], ...] = ()
    """Removed kernel parameters, as (kernel, index in the current source)."""
    renamed: tuple[tuple[str, str], ...] = ()
    """Kernel names, as (current, new)."""


FirstAccepted = Callable[[Iterable[Edit]], Edit | None]
"""Tries edits in order and returns the first that keeps the failure, which becomes the current source.

It may draw further edits from the iterable than it needs, in order to try several at once.
"""

Label = TypeVar("Label")


def first_labelled(
    first_accepted: FirstAccepted,
    offers: Iterable[tuple[Label, Edit]],
) -> tuple[Label, Edit] | None:
    """The accepted edit with its label."""
    drawn: list[tuple[Label, Edit]] = []

    def edits() -> Iterable[Edit]:
        for offer in offers:
            drawn.append(offer)
            yield offer[1]

    accepted = first_accepted(edits())
    return next(((label, edit) for label, edit in drawn if edit == accepted), None)
