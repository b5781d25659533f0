"""The rules that a trace breaks, as `clmin check` reports them."""

import msgspec

from clmin.check.checker import check_trace
from clmin.check.finding import Finding, Severity
from clmin.trace.model import Trace
from clmin.trace.numbering import numbered


class Violation(msgspec.Struct, frozen=True):
    line: int
    call: str
    rule: str
    object: str
    severity: str
    message: str
    expected: str | None
    remedy: str
    number: int = 0  # of the call, as `clmin show` counts


def broken_rules(trace: Trace) -> list[Finding]:
    return [finding for finding in check_trace(trace) if finding.severity is not Severity.CAUTION]


def violations_in(trace: Trace, findings: list[Finding] | None = None) -> list[Violation]:
    findings = broken_rules(trace) if findings is None else findings
    calls = {call.id: (number, call) for number, call in numbered(trace)} if findings else {}
    return [
        Violation(
            call.line,
            call.function.name,
            f.rule,
            f.object,
            f.severity.value,
            f.message,
            f.expected,
            f.remedy,
            number,
        )
        for f in findings
        for number, call in [calls.get(f.call_id) or calls[trace.calls[-1].id]]
    ]
