"""Takes out of a trace the calls that a replay could make only with a value that clmin made up."""

from itertools import chain

from clmin.api import host
from clmin.api.model import Kind
from clmin.check.checker import check_trace
from clmin.check.finding import Finding
from clmin.trace.dependencies import without
from clmin.trace.model import Call, Trace
from clmin.trace.values import Value, Wild

_SHARED_MEMORY = (Kind.SVM, Kind.SVMS, Kind.MAPPED)


def _wilds(*groups: tuple[Value, ...]) -> list[Wild]:
    values = list(chain.from_iterable(groups))
    values += chain.from_iterable([value for value in values if type(value) is tuple])
    return [value for value in values if type(value) is Wild]


def has_made_up_values(trace: Trace) -> bool:
    return any(wild.is_made_up for wild in _wilds(*(call.args for call in trace.calls)))


def _is_gap(finding: Finding, call: Call, is_lossy: bool) -> bool:
    if finding.rule == "wild-handle":
        # Otherwise it is the application's own garbage, and what stands for it is no worse.
        is_refused = call.failed and any(wild.is_made_up for wild in _wilds(call.args))
        return is_lossy or call.status == 0 or is_refused
    if finding.rule == "wild-pointer":
        return is_lossy and call.function.param(finding.object).kind in _SHARED_MEMORY
    if finding.rule == "bad-unmap":
        return is_lossy and bool(_wilds(call.args))
    return finding.rule == "unset-argument" and call.status == 0


def _without_unknown_events(call: Call) -> Call | None:
    """Returns the command waiting only for the events that are known; None if anything else is unknown."""
    events = call.get("event_wait_list")
    if not isinstance(events, tuple) or not _wilds(events) or len(_wilds(events)) < len(_wilds(call.args)):
        return None
    known = tuple(event for event in events if type(event) is not Wild)
    return call.with_args(event_wait_list=known or None, num_events_in_wait_list=len(known))


def without_gaps(trace: Trace) -> Trace:
    """Returns the trace without the calls that use what an unrecorded call made, and all that needs them."""
    has_gaps = bool(trace.lossy or _wilds(*(call.args for call in trace.calls)))
    if unrecorded := trace.calls_to(host.UNRECORDED):
        trace = without(trace, {call.id for call in unrecorded})
    while has_gaps:
        calls = {call.id: call for call in trace.calls}
        findings = ((finding, calls.get(finding.call_id)) for finding in check_trace(trace))
        gaps = [call for finding, call in findings if call and _is_gap(finding, call, bool(trace.lossy))]
        if has_gaps := bool(gaps):
            trace = without(trace.with_changes({call.id: _without_unknown_events(call) for call in gaps}), ())
    return trace
