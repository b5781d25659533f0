"""The obligation `expectation`, for a failure that is no wrong value: the specification does not allow it."""

from collections.abc import Iterator

from clmin.api import host
from clmin.api.answers import LIMIT_ERRORS
from clmin.api.constants import error_name
from clmin.check.coverage import unchecked_conditions
from clmin.check.duties import codes_due
from clmin.render.result import Evidence, Obligation, Status
from clmin.trace.failure import FailureKind
from clmin.trace.model import USUAL_STACK, Call
from clmin.verdict.builds import doubts_about_build
from clmin.verdict.calls import code_due
from clmin.verdict.claim import SUCCESS, Claim

_FORBIDDEN = {
    FailureKind.SIGNAL: "A call must succeed or return an error code; a driver may not crash.",
    FailureKind.EXIT: "A call must succeed or return an error code; a driver may not exit.",
    FailureKind.HANG: "The call must return, as all that it waits for can end.",
    FailureKind.LEAK: "A driver must give back what is released.",
}


def expectation(status: Status, why: str) -> Evidence:
    return Evidence(Obligation.EXPECTATION, status, why)


def _stacks(claim: Claim) -> Iterator[int]:
    """Yields the sizes that the application chose for the threads on which the failure may be."""
    failure = claim.failure
    for call in claim.trace.calls:
        if call.function is host.SET and (call.text("what"), call.text("name")) == ("limit", "stack"):
            yield int(call.text("value"))  # also the default for the threads that a driver starts
        elif (
            call.is_opencl
            and failure.thread != "driver"
            and failure.call in (None, "", call.name, call.function.name)
        ):
            thread = claim.trace.threads.get(call.thread)
            yield thread.stack if thread and thread.stack else USUAL_STACK


def judge_ending(claim: Claim) -> Evidence:
    failure = claim.failure
    if failure.kind not in _FORBIDDEN:
        return expectation(
            Status.OPEN,
            "The failure is defined by the reporter's own pattern or script, which clmin cannot judge.",
        )
    # Without a supervisor a stack overflow looks like any other bad address.
    may_overflow = failure.address == "stack" or (
        failure.address is None and failure.signal in ("SIGSEGV", "SIGBUS")
    )
    if may_overflow and (stack := min(_stacks(claim), default=USUAL_STACK)) < USUAL_STACK:
        return expectation(
            Status.OPEN,
            f"The stack has only {stack // 1024} KiB, and the specification names no minimum size.",
        )
    due = code_due(claim)
    return expectation(
        Status.PROVED,
        f"The specification requires the driver to return {due}." if due else _FORBIDDEN[failure.kind],
    )


def _doubts_about_refusal(claim: Claim, call: Call) -> Iterator[str]:
    if claim.code in set(map(error_name, LIMIT_ERRORS)):
        yield f"A driver may return {claim.code} for want of resources, or at a device's limits."
    if call.error and not call.failed:
        yield f"{claim.code} is the status of an event, and the specification lets a command end in an error."
    if claim.is_refused_build:
        yield from doubts_about_build(claim)
        return
    for each in unchecked_conditions(claim.trace):
        if each.call_id == call.id and claim.code in each.codes:
            yield f"{claim.code} is right unless {each.condition}, which clmin does not check."


def judge_code(claim: Claim) -> Evidence:
    if not (call := claim.failing):
        return expectation(Status.OPEN, f"It is not known which call returns {claim.code}.")
    due = codes_due(claim.trace, call.id)
    if claim.code in due.codes:
        return expectation(Status.REFUTED, f"The specification allows {claim.code} here.")
    if claim.code == SUCCESS and due.may_succeed:
        return expectation(Status.OPEN, f"clmin knows no rule by which {call.name} must be refused.")
    if claim.code != SUCCESS and (doubt := next(_doubts_about_refusal(claim, call), None)):
        return expectation(Status.OPEN, doubt)
    if due.may_succeed:
        return expectation(
            Status.PROVED, f"{call.name} meets none of the conditions for which it may return {claim.code}."
        )
    wanted = claim.mismatch.expected if claim.mismatch else None
    if wanted is not None and wanted not in due.codes:
        return expectation(Status.OPEN, f"The repro expects {wanted}, which clmin does not know to be due.")
    return expectation(
        Status.PROVED, f"The specification requires the driver to return {' or '.join(sorted(due.codes))}."
    )
