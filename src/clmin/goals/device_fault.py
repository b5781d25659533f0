"""A GPU's fault kills no process: a later call reports it. That is a failure with no option given."""

from clmin.api.constants import CL
from clmin.api.model import Effect, Role
from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.trace.model import Call, Trace

_NVIDIA_FAULT = -9999  # from any call, once a kernel has faulted
_FROM_WAITS = (CL.OUT_OF_RESOURCES, CL.INVALID_COMMAND_QUEUE, CL.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)


def reported_fault(trace: Trace) -> int | None:
    """Returns the code with which the driver first said that a command had ended abnormally.

    A replay stops at the first call to give a code, so one that an earlier call gave is passed over.
    """
    if not _ended_outside_driver(trace):
        return None
    first: dict[int, Call] = {}
    for call in trace.calls:
        if call.error:
            first.setdefault(call.error, call)
    reports = (call for call in first.values() if _tells_of_fault(call))
    return next((c.error for c in reports if not (_is_overcome(trace, c) or _is_provoked(trace, c))), None)


def _ended_outside_driver(trace: Trace) -> bool:
    """A crash or a hang in the driver is the graver failure."""
    ending = trace.ending
    if ending is None:
        return not any(call.in_flight for call in trace.calls)
    return ending.is_pass or (ending.stops_the_process and not ending.call and ending.thread != "driver")


def _tells_of_fault(call: Call) -> bool:
    is_wait = call.function.role is Role.WAIT or call.blocks
    is_of_event = not call.failed
    return is_of_event or call.error == _NVIDIA_FAULT or (is_wait and call.error in _FROM_WAITS)


def _is_overcome(trace: Trace, report: Call) -> bool:
    """A transfer may only have lacked memory, and then a smaller one works."""
    later = (call for call in trace.calls_to(report.function) if call.id > report.id)
    return report.blocks and report.error == CL.OUT_OF_RESOURCES and any(call.status == 0 for call in later)


def _is_provoked(trace: Trace, report: Call) -> bool:
    """Whether the call is invalid, or the application has itself ended commands through a user event."""
    ended = (c.number("execution_status") for c in trace.calls_that(Effect.COMPLETES) if c.id < report.id)
    passed_on = not report.failed or report.error == CL.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
    if passed_on and any(status < 0 for status in ended):
        return True
    return any(f.call_id == report.id and f.severity is not Severity.CAUTION for f in check_trace(trace))
