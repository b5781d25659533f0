"""The errors that clmin explains to its user, each with the exit code that it stands for."""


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
