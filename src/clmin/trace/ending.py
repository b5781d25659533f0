"""What the end of a recording says about the application."""

from clmin.api.model import Role
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Call, Trace


def ended_in(trace: Trace, kind: FailureKind) -> bool:
    """False also where the recording does not say how it ended."""
    return trace.ending is not None and trace.ending.kind is kind


def crash_of(trace: Trace) -> Failure | None:
    """Returns how the application died, if that can have been the driver's doing."""
    ending = trace.ending
    is_own_choice = ending is not None and ending.kind is FailureKind.EXIT and not ending.call
    return None if ending is None or ending.is_pass or is_own_choice else ending


def came_just_before_exit(trace: Trace, call: Call) -> bool:
    """Whether the application did nothing after the call but ask what went wrong, and tidy up."""
    tidying = (Role.QUERY, Role.RELEASE, Role.WAIT, Role.HOST)
    return all(other.function.role in tidying for other in trace.calls if other.id > call.id)
