"""Whose fault a failure is. A wrong accusation costs more than no answer, so doubt gives "unknown"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from clmin.api import host
from clmin.api.constants import ENUMS, error_name
from clmin.api.model import Effect
from clmin.check.finding import Finding, Severity
from clmin.check.source import source_of
from clmin.check.testimony import Testimony, doubts_about_status, doubts_about_values
from clmin.trace.failure import Failure
from clmin.trace.model import Call, Trace

Fault = Literal["driver", "application", "unknown"]
KernelOpinion = Literal["cleared", "faulty", "unchecked"]

_USUAL_STACK = 8 << 20
_MEMORY_FAULTS = ("SIGSEGV", "SIGBUS")
# The cautions that valid programs earn. Any other one may be the application's bug.
_HARMLESS = ("unfinished", "failed-event", "callback-never-runs", "empty-transfer", "missing-header")
# These matter only to a running kernel, or to the data that comes back.
_ABOUT_DATA = ("uninitialised", "misaligned-host-memory", "undeclared-svm")


@dataclass(frozen=True)
class Verdict:
    fault: Fault
    reasons: tuple[str, ...]
    expected: str | None = None  # the error code that the call should have returned
    call_id: int | None = None  # that call, or the application's call at fault


def judge(
    trace: Trace,
    findings: Sequence[Finding],
    failure: Failure,
    kernels: KernelOpinion,
    testimony: Testimony = Testimony(),  # noqa: B008
) -> Verdict:
    """For a shrunk trace, in which every call is taken to matter. `kernels` is Oclgrind's opinion."""
    verdict = _judge(trace, findings, failure, kernels, testimony)
    if verdict.fault == "application":
        return verdict
    return replace(verdict, reasons=(*verdict.reasons, *testimony.reasons()))


def _judge(
    trace: Trace, findings: Sequence[Finding], failure: Failure, kernels: KernelOpinion, testimony: Testimony
) -> Verdict:
    calls = {call.id: call for call in trace.calls}
    invalid = [finding for finding in findings if finding.severity is Severity.ERROR_CODE]
    refused = {finding.call_id for finding in invalid}
    launches = [c for c in trace.calls_that(Effect.LAUNCHES) if not c.failed and c.id not in refused]

    undefined = [f for f in findings if f.severity is Severity.UNDEFINED or _explains(f, failure)]
    if undefined:
        return _blame_application(undefined, calls)
    if launches and kernels == "faulty":
        reason = "Oclgrind finds an error in a kernel that the repro launches. Mend the kernel first."
        return Verdict("application", (reason,), call_id=launches[-1].id)
    demanded = {finding.expected for finding in invalid if finding.call_id == testimony.call_id}
    is_wrong_code = failure.kind == "mismatch" and testimony.call_id is not None
    is_wrong_code = is_wrong_code and error_name(testimony.got) not in demanded
    answered = [finding for finding in invalid if _is_answered(finding, calls[finding.call_id], failure)]
    if answered and not is_wrong_code:
        return _blame_application(answered, calls)

    doubts = [
        *_doubts_from_findings(findings, calls, failure, bool(launches)),
        *_doubts_about_failure(trace, failure),
        *(() if demanded else _doubts_about_answer(trace, findings, failure, testimony)),
        *(_doubts_about_kernels(trace, kernels) if launches else ()),
    ]
    if len(refused) > 1:
        doubts += ["More than one call is invalid.", *(_describe(finding, calls) for finding in invalid)]
    if doubts:
        return Verdict("unknown", tuple(dict.fromkeys(doubts)))
    return _blame_driver(findings, invalid, calls, failure, bool(launches))


def _describe(finding: Finding, calls: dict[int, Call]) -> str:
    call = calls.get(finding.call_id)
    return f"{call.name}: {finding.message}" if call and call.name not in finding.message else finding.message


def _explains(finding: Finding, failure: Failure) -> bool:
    """A stale pointer that survived shrinking, and a bad address, leave no real doubt."""
    return finding.rule == "freed-svm" and failure.signal in _MEMORY_FAULTS and failure.address != "stack"


def _is_answered(finding: Finding, call: Call, failure: Failure) -> bool:
    """Whether the failure is only what a correct driver does about an invalid call."""
    if failure.kind == "error":
        return failure.call in (None, call.name, call.function.name) or call.failed
    return failure.kind == "mismatch"


def _blame_application(findings: Sequence[Finding], calls: dict[int, Call]) -> Verdict:
    reasons = dict.fromkeys(f"{_describe(finding, calls)} {finding.remedy}" for finding in findings)
    return Verdict("application", tuple(reasons), call_id=findings[0].call_id)


def _blame_driver(
    findings: Sequence[Finding],
    invalid: Sequence[Finding],
    calls: dict[int, Call],
    failure: Failure,
    runs: bool,
) -> Verdict:
    cleared = ("Oclgrind finds no error in its kernels.",) if runs else ()
    if invalid:
        first = invalid[0]
        problem = f"One call is invalid, with no stale or wild handle. {_describe(first, calls)}"
        if calls[first.call_id].failed and failure.call != calls[first.call_id].function.name:
            return Verdict("driver", (problem, "The driver refused it, so it must have no effect.", *cleared))
        duty = f"The specification requires the driver to return {first.expected or 'without effect'}."
        return Verdict("driver", (problem, duty, *cleared), first.expected, first.call_id)
    valid = ("The repro breaks none of the rules that clmin checks.", *cleared)
    for finding in reversed(findings):
        is_due = finding.expected and finding.rule == "failed-event"
        if is_due and calls[finding.call_id].name == failure.call:
            duty = f"{finding.message} The specification requires it to return {finding.expected}."
            return Verdict("driver", (*valid, duty), finding.expected, finding.call_id)
    return Verdict("driver", valid)


def _doubts_from_findings(
    findings: Sequence[Finding], calls: dict[int, Call], failure: Failure, runs_kernel: bool
) -> Iterator[str]:
    # An assertion, or a stack that overflows, is not what bad data does to a kernel.
    is_compiler_like = failure.address == "stack" or (
        failure.signal == "SIGABRT" and not failure.heap_corruption
    )
    for finding in findings:
        if finding.severity is not Severity.CAUTION or finding.rule in _HARMLESS:
            continue
        if finding.rule in _ABOUT_DATA and failure.kind != "mismatch":
            call = calls[finding.call_id]
            in_kernel = runs_kernel and (finding.rule != "uninitialised" or call.does(Effect.LAUNCHES))
            if is_compiler_like or not in_kernel:
                continue
        yield _describe(finding, calls)
    if failure.at_exit and any(finding.rule == "unfinished" for finding in findings):
        yield "The process exits while commands may still be running."


def _doubts_about_answer(
    trace: Trace, findings: Sequence[Finding], failure: Failure, testimony: Testimony
) -> Iterator[str]:
    if failure.kind == "error" or testimony.call_id is not None:
        code = (
            testimony.got if testimony.call_id is not None else ENUMS["error"].get(failure.message or "", -1)
        )
        has_headers = all(finding.rule != "missing-header" for finding in findings)
        yield from doubts_about_status(trace, replace(testimony, got=code), has_headers)
    elif failure.kind == "mismatch":
        yield from doubts_about_values(trace, testimony)


def _doubts_about_failure(trace: Trace, failure: Failure) -> Iterator[str]:
    if failure.kind == "pass":
        yield "The repro does not fail."
    elif failure.kind == "custom":
        yield "The failure is defined by the reporter's own pattern or script, which clmin cannot judge."
    for call in trace.calls:
        if call.function is host.SET and call.text("what") == "fp_traps" and call.text("value"):
            yield "Floating-point traps are on, and the specification does not say that a driver must cope."
        elif call.function is host.SET and call.text("what") == "limit" and call.text("name") != "stack":
            yield f"The failure needs a lowered {call.text('name')} limit."
        elif call.function is host.UNLOAD:
            yield "The OpenCL library is unloaded, which the specification does not cover."
        elif call.name == "clEnqueueNativeKernel":
            yield "The repro enqueues a native kernel, whose function was not recorded."
    stack = min(_stacks(trace, failure), default=_USUAL_STACK)
    # Without a supervisor a stack overflow looks like any other bad address.
    overflows = failure.address == "stack" or (failure.address is None and failure.signal in _MEMORY_FAULTS)
    if stack < _USUAL_STACK and overflows:
        yield f"The stack has only {stack // 1024} KiB, and the specification names no minimum size."


def _stacks(trace: Trace, failure: Failure) -> Iterator[int]:
    """The sizes that the application chose for the threads on which the failure may be."""
    for call in trace.calls:
        if call.function is host.SET and (call.text("what"), call.text("name")) == ("limit", "stack"):
            yield int(call.text("value"))  # also the default for the threads that a driver starts
        elif (
            call.is_opencl
            and failure.thread != "driver"
            and failure.call in (None, "", call.name, call.function.name)
        ):
            thread = trace.threads.get(call.thread)
            if thread and thread.stack:
                yield thread.stack


def _doubts_about_kernels(trace: Trace, kernels: KernelOpinion) -> Iterator[str]:
    if kernels == "unchecked":
        yield "The repro runs a kernel that Oclgrind has not cleared, and the kernel may be at fault."
    for call in trace.calls:
        source = source_of(call["strings"]) if call.does(Effect.TAKES_SOURCE) else None
        if source and "goto" in source.words:
            yield "A kernel uses goto, and irreducible control flow is implementation-defined."
