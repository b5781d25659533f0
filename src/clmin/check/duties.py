"""Which calls a sound driver must accept, and which it must refuse."""

from dataclasses import dataclass

from clmin.api.answers import FIXED_ANSWERS, OWN_FOR_IMAGES, Answer
from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.trace.model import Call, Trace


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


def fixed_answer(trace: Trace, query: Call) -> Answer | None:
    """Returns the type of the query's answer, if the specification fixes its value."""
    name, subject = query.number("param_name"), query.object("memobj")
    if name in OWN_FOR_IMAGES and any(c.returned == subject and c.get("image_format") for c in trace.calls):
        return None
    return FIXED_ANSWERS.get(name)


@dataclass(frozen=True)
class CodesDue:
    codes: frozenset[str]  # all that the specification allows for the conditions that the call breaks
    may_succeed: bool


def codes_due(trace: Trace, call_id: int) -> CodesDue:
    """Returns what the call may answer, as far as the rules see. `coverage` lists what they do not see."""
    findings = [finding for finding in check_trace(trace) if finding.call_id == call_id]
    must_fail = any(f.is_owed or f.severity is Severity.ERROR_CODE for f in findings)
    return CodesDue(frozenset(code for finding in findings for code in finding.codes), not must_fail)
