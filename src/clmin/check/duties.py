"""Which calls a sound driver must accept, and which it must refuse."""

from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.trace.model import Trace


def expecting_success(trace: Trace, watched_error: int | None) -> Trace:
    """Returns the trace as if the valid calls that never returned, or gave the watched error, had succeeded.

    They are then checked: a driver that refuses one has not passed.
    """
    failing = [c for c in trace.calls if c.in_flight or (watched_error and c.status == watched_error)]
    findings = check_trace(trace) if failing else []
    if any(finding.rule == "failed-event" for finding in findings):
        return trace
    doubtful = {f.call_id for f in findings if f.expected or f.severity is not Severity.CAUTION}
    return trace.with_changes(
        {call.id: call.changed(status=0) for call in failing if call.id not in doubtful}
    )


def codes_due(trace: Trace, call_id: int) -> set[str | None]:
    """Returns the error codes that the specification asks of the call."""
    findings = check_trace(trace)
    return {f.expected for f in findings if f.call_id == call_id and f.severity is Severity.ERROR_CODE}
