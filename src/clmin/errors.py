"""The errors that clmin explains to its user, each with the exit code that it stands for."""


class OutOfTime(Exception):
    """The budget is spent; what has been found so far stands."""


class ClminError(Exception):
    """A problem that is shown as one message, with no traceback."""

    exit_code = 2


class BadInput(ClminError):
    """A trace, an option or a path that cannot be used."""

    exit_code = 2


class MachineLacks(ClminError):
    """The machine has no such driver, compiler or resource."""

    exit_code = 3


class DidNotFail(ClminError):
    """There is no failure to shrink."""

    exit_code = 1


def require_within(name: str, value: float | None, least: float, most: float, kind: type = float) -> None:
    """Refuses an option's number, unless it was not given or lies in the range."""
    if value is not None and not (isinstance(value, int | kind) and least <= value <= most):
        raise BadInput(
            f"{name} must be a {'whole ' * (kind is int)}number from {least} to {most}, not {value!r}"
        )
