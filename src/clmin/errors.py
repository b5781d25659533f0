"""The errors that clmin explains to its user, each with the exit code that it stands for."""

FAILED, NOT_REPRODUCED, INTERRUPTED = 1, 4, 130  # exit codes that come with a result, and so with no error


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


def explained(error: ClminError | OSError | MemoryError) -> ClminError:
    """Returns the error as the user is told it."""
    if isinstance(error, OSError):
        return MachineLacks(f"{error.filename or 'the system says'}: {error.strerror or error}")
    return MachineLacks("out of memory") if isinstance(error, MemoryError) else error
