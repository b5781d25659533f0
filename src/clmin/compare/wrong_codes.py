"""Which of the return codes that two drivers differ on may be the application's failure."""

import enum

from clmin.api.answers import BUILD_ERRORS, FIXED_ANSWERS, LIMIT_ERRORS
from clmin.api.constants import UNKNOWN_ERROR, error_name
from clmin.api.model import Effect, Role
from clmin.check.duties import codes_due
from clmin.trace.dependencies import Dependencies
from clmin.trace.ending import came_just_before_exit, ended_in
from clmin.trace.failure import FailureKind
from clmin.trace.model import Call, Trace


class Rank(enum.IntEnum):
    """How likely a difference is to be the application's failure."""

    WRONG_ANSWER = enum.auto()  # wrong data or output, or a code that a rule contradicts
    VALID_CALL_REFUSED = enum.auto()
    OTHER_CODE = enum.auto()  # the reference finds the call invalid, for no reason that clmin knows
    INVALID_CALL_REFUSED = enum.auto()  # the reference is lenient, and the application relied on that


def rank_of(
    trace: Trace, call: Call, got: int, expected: int, is_trusted: bool, matters: bool = False
) -> Rank | None:
    """Returns None where both drivers may be right. `matters`: the application may pass on the other."""
    due = codes_due(trace, call.id)
    if error_name(got) in due.codes:
        is_relied_on = not expected and (matters or came_just_before_exit(trace, call))
        return Rank.INVALID_CALL_REFUSED if is_relied_on else None
    if not due.may_succeed:
        return Rank.WRONG_ANSWER if error_name(expected) in due.codes else None
    if is_about_device(call) or call.does(Effect.TAKES_CODE) or UNKNOWN_ERROR in (got, expected):
        return None
    if not expected:
        counts = got not in LIMIT_ERRORS or (is_trusted and came_just_before_exit(trace, call))
        return Rank.VALID_CALL_REFUSED if counts else None
    is_lack = not LIMIT_ERRORS.isdisjoint((got, expected)) or is_lacking_feature(trace, call, expected)
    return None if is_lack or ended_in(trace, FailureKind.PASS) else Rank.OTHER_CODE


def is_lacking_feature(trace: Trace, call: Call, expected: int) -> bool:
    """Whether the reference refuses the call because it cannot do what the application needs."""
    return expected in BUILD_ERRORS or (bool(expected) and _is_used(trace, call))


def is_about_device(call: Call) -> bool:
    return call.function.role is Role.QUERY and call.number("param_name") not in FIXED_ANSWERS


def _is_used(trace: Trace, call: Call) -> bool:
    """What the application went on to use is a feature that the reference lacks, and no test of a refusal."""
    kept = {call.id, *(other.id for other in Dependencies(trace).lacking({call.id}).calls)}
    return any(other.id not in kept and other.function.role is not Role.RELEASE for other in trace.calls)
