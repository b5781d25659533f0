"""A change that this package proposes to a program."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Edit:
    """A whole new source and its build options, with what the host's calls must do to follow."""

    text: str
    options: str
    dropped: tuple[tuple[str, int], ...] = ()
    """Removed kernel parameters, as (kernel, index in the source that is edited)."""
    renamed: tuple[tuple[str, str], ...] = ()
    """Every name that is replaced, as (current, new)."""
