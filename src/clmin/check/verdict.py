"""Whose fault a failure is. It is "unknown" until evidence about the very trace that is sent decides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from clmin.api import host
from clmin.api.constants import ENUMS, error_name
from clmin.api.model import Effect
from clmin.check.evidence import Evidence, Weight
from clmin.check.finding import Finding, Severity
from clmin.check.leaks import LEAK
from clmin.check.source_doubts import doubts_about_source
from clmin.check.testimony import Testimony, doubts_about_status, doubts_about_values, is_rightly_refused
from clmin.text import counted
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import USUAL_STACK, Call, Trace

Fault = Literal["driver", "application", "unknown"]

_MOST_LISTED = 10
_NOT_MINIMAL = "The calls were not shrunk and checked to the end, so whose fault it is was not judged."
_DROPPED = (
    "The recorder dropped old calls or data, so memory may not hold what it held in the application, and "
    "what follows may be only an effect of that. Record again with a larger --max-size."
)
_MEMORY_FAULTS = ("SIGSEGV", "SIGBUS")
# The cautions that valid programs earn. Any other one may be the application's bug.
_HARMLESS = (
    "unfinished",
    "failed-event",
    "callback-never-runs",
    "empty-transfer",
    "missing-header",
    "unflushed",
)
# These matter only to a running kernel, or to the data that comes back.
_ABOUT_DATA = (
    "uninitialised",
    "misaligned-host-memory",
    "undeclared-svm",
    "aliased-arguments",
    "image-access",
)


@dataclass(frozen=True)
class Verdict:
    fault: Fault
    reasons: tuple[str, ...]
    expected: str | None = None  # the error code that the call should have returned
    call_id: int | None = None  # that call, or the application's call at fault


def judge(trace: Trace, findings: Sequence[Finding], failure: Failure, evidence: Evidence) -> Verdict:
    calls = {call.id: call for call in trace.calls}
    if not evidence.is_minimal:
        broken = [_describe(f, calls) for f in findings if f.severity is not Severity.CAUTION]
        listed = (
            f"This may have nothing to do with it: {text}" for text in dict.fromkeys(broken[:_MOST_LISTED])
        )
        more = [f"`clmin check` lists all {len(broken):,}."] if len(broken) > _MOST_LISTED else []
        is_about_values = failure.kind is FailureKind.MISMATCH and evidence.testimony.call_id is None
        doubts = doubts_about_values(trace, evidence.testimony) if is_about_values else ()
        return Verdict("unknown", (_NOT_MINIMAL, *doubts, *listed, *more))
    findings = [
        f for f in findings if f.rule != "unchecked-binary" or f.call_id not in evidence.valid_modules
    ]
    if verdict := _against_application(trace, findings, calls, failure, evidence):
        if trace.has_dropped and _depends_on_contents(trace, findings, evidence):
            return Verdict("unknown", (_DROPPED, *verdict.reasons))
        return verdict
    witnesses = tuple(evidence.testimony.reasons())
    if left := tuple(dict.fromkeys(_doubts(trace, findings, calls, failure, evidence))):
        return Verdict("unknown", left + witnesses)
    verdict = _blame_driver(trace, findings, calls, failure)
    if failure.kind is FailureKind.LEAK:
        witnesses = ("Each round releases all that it makes, and waits for its commands.", *witnesses)
    elif _valid_launches(trace, findings):
        witnesses = (f"Oclgrind ran {evidence.simulation.extent}, and found no error.", *witnesses)
    validated = ("spirv-val accepts its SPIR-V.",) if evidence.valid_modules else ()
    return replace(verdict, reasons=verdict.reasons + validated + witnesses)


def _depends_on_contents(trace: Trace, findings: Sequence[Finding], evidence: Evidence) -> bool:
    """Whether other data, such as zeros in place of indices or an old pointer, could be the whole mistake."""
    follows_pointer = any(finding.rule == "freed-svm" for finding in findings)
    has_bad_kernel = bool(_valid_launches(trace, findings)) and any(_against_kernels(evidence))
    return follows_pointer or has_bad_kernel


def _invalid(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR_CODE]


def _valid_launches(trace: Trace, findings: Sequence[Finding]) -> list[Call]:
    refused = {finding.call_id for finding in _invalid(findings)}
    if not trace.calls_that(Effect.RUNS_RECORDED):
        refused.update(call.id for call in trace.calls_that(Effect.RECORDS))
    return [call for call in trace.calls_that(Effect.LAUNCHES) if not call.failed and call.id not in refused]


def _codes_due(findings: Sequence[Finding], testimony: Testimony) -> set[str | None]:
    return {finding.expected for finding in _invalid(findings) if finding.call_id == testimony.call_id}


def _against_application(
    trace: Trace, findings: Sequence[Finding], calls: dict[int, Call], failure: Failure, evidence: Evidence
) -> Verdict | None:
    testimony, launches = evidence.testimony, _valid_launches(trace, findings)
    if undefined := [f for f in findings if f.severity is Severity.UNDEFINED or _explains(f, failure)]:
        return _blame_application(
            undefined, calls, owed=[finding for finding in undefined if finding.is_owed]
        )
    if launches and (reasons := tuple(_against_kernels(evidence))):
        return Verdict("application", reasons, call_id=launches[-1].id)
    got = failure.message if failure.kind is FailureKind.ERROR else error_name(testimony.got)
    is_about_status = failure.kind is FailureKind.ERROR or testimony.call_id is not None
    in_question = (f for f in findings if testimony.call_id in (None, f.call_id) and f.call_id in calls)
    demanded = [f for f in in_question if f.expected == got and _is_answered(f, calls[f.call_id], failure)]
    if is_about_status and demanded:
        verdict = _blame_application(demanded, calls)
        return replace(verdict, reasons=(*verdict.reasons, f"The specification demands {got} here."))
    if is_rightly_refused(testimony):
        reason = "The source does not compile, here or elsewhere; the build log says where."
        return Verdict("application", (reason, *testimony.reasons()), call_id=testimony.call_id)
    if failure.kind is FailureKind.MISMATCH and is_about_status:
        return None
    accepted = [f for f in _invalid(findings) if _was_accepted(calls[f.call_id], failure)]
    answered = [f for f in _invalid(findings) if _is_answered(f, calls[f.call_id], failure)]
    return _blame_application(answered or accepted, calls, owed=accepted) if answered or accepted else None


def _against_kernels(evidence: Evidence) -> Iterator[str]:
    for error in evidence.simulation.of(Weight.ERROR) if evidence.is_inherited else ():
        yield f"Oclgrind reports {error}. Mend the kernel there."
    if evidence.overrun:
        yield f"The failure goes away when {evidence.overrun}, so a kernel overruns it. Check its indices."


def _was_accepted(call: Call, failure: Failure) -> bool:
    """Whether the call returned success, and the failure came later."""
    return call.status == 0 and not call.in_flight and failure.call != call.function.name


def _doubts(
    trace: Trace, findings: Sequence[Finding], calls: dict[int, Call], failure: Failure, evidence: Evidence
) -> Iterator[str]:
    # Whatever a kernel does wrong, it cannot allocate.
    runs_kernel = failure.kind is not FailureKind.LEAK and bool(_valid_launches(trace, findings))
    invalid = _invalid(findings)
    yield from _doubts_from_findings(findings, calls, failure, runs_kernel)
    yield from _doubts_about_failure(trace, failure)
    if not _codes_due(findings, evidence.testimony):
        yield from _doubts_about_answer(trace, findings, failure, evidence.testimony)
    if runs_kernel:
        yield from _doubts_about_kernels(evidence)
    yield from doubts_about_source(trace, failure, runs_kernel)
    if len({finding.call_id for finding in invalid}) > 1:
        yield "More than one call is invalid."
        yield from (_describe(finding, calls) for finding in invalid)
    for finding in invalid:
        if evidence.testimony.call_id not in (None, finding.call_id) and not calls[finding.call_id].failed:
            yield f"The driver accepted an invalid call before. {_describe(finding, calls)}"


def _describe(finding: Finding, calls: dict[int, Call]) -> str:
    call = calls.get(finding.call_id)
    return f"{call.name}: {finding.message}" if call and call.name not in finding.message else finding.message


def _explains(finding: Finding, failure: Failure) -> bool:
    """A caution that survived shrinking, and the very failure that it warns of, leave no real doubt."""
    if finding.rule == LEAK:
        return failure.kind is FailureKind.LEAK
    if finding.rule == "unflushed":
        return failure.kind is FailureKind.HANG
    return finding.rule == "freed-svm" and failure.signal in _MEMORY_FAULTS and failure.address != "stack"


def _is_answered(finding: Finding, call: Call, failure: Failure) -> bool:
    """Whether the failure is only what a correct driver does about an invalid call."""
    if failure.kind is FailureKind.ERROR:
        return failure.call in (None, call.name, call.function.name) or call.failed
    return failure.kind is FailureKind.MISMATCH


def _blame_application(
    findings: Sequence[Finding], calls: dict[int, Call], owed: Sequence[Finding] = ()
) -> Verdict:
    """`owed` are the mistakes that the driver should have refused."""
    reasons = [f"{_describe(finding, calls)} {finding.remedy}" for finding in findings]
    reasons += (
        f"The driver is wrong too: {calls[finding.call_id].name} should have returned {finding.expected}."
        for finding in owed
        if finding.expected
    )
    return Verdict("application", tuple(dict.fromkeys(reasons)), call_id=findings[0].call_id)


def _blame_driver(
    trace: Trace, findings: Sequence[Finding], calls: dict[int, Call], failure: Failure
) -> Verdict:
    for first in _invalid(findings)[:1]:
        problem = f"One call is invalid, with no stale or wild handle. {_describe(first, calls)}"
        if calls[first.call_id].failed and failure.call != calls[first.call_id].function.name:
            return Verdict("driver", (problem, "The driver refused it, so it must have no effect."))
        duty = f"The specification requires the driver to return {first.expected or 'without effect'}."
        mend = f"The application is wrong too. {first.remedy}"
        return Verdict("driver", (problem, duty, mend), first.expected, first.call_id)
    valid = (
        f"The repro has {counted(trace.call_count, 'call')}, and breaks none of the rules that clmin checks."
    )
    for finding in reversed(findings):
        is_due = finding.expected and finding.rule == "failed-event"
        if is_due and calls[finding.call_id].name == failure.call:
            duty = f"{finding.message} The specification requires it to return {finding.expected}."
            return Verdict("driver", (valid, duty), finding.expected, finding.call_id)
    return Verdict("driver", (valid,))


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
        if finding.rule in _ABOUT_DATA and failure.kind is not FailureKind.MISMATCH:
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
    if failure.kind is FailureKind.ERROR or testimony.call_id is not None:
        code = (
            testimony.got if testimony.call_id is not None else ENUMS["error"].get(failure.message or "", -1)
        )
        has_headers = all(finding.rule != "missing-header" for finding in findings)
        yield from doubts_about_status(trace, replace(testimony, got=code), has_headers)
    elif failure.kind is FailureKind.MISMATCH:
        yield from doubts_about_values(trace, testimony)


def _doubts_about_failure(trace: Trace, failure: Failure) -> Iterator[str]:
    if failure.kind is FailureKind.PASS:
        yield "The repro does not fail."
    elif failure.kind is FailureKind.CUSTOM:
        yield "The failure is defined by the reporter's own pattern or script, which clmin cannot judge."
    for call in trace.calls:
        if call.function is host.SET and call.text("what") == "fp_traps" and call.text("value"):
            yield "Floating-point traps are on, and the specification does not say that a driver must cope."
        elif call.function is host.SET and call.text("what") == "limit" and call.text("name") != "stack":
            yield f"The repro sets the {call.text('name')} limit, and a driver may need more."
        elif call.function is host.UNLOAD:
            yield "The OpenCL library is unloaded, which the specification does not cover."
        elif call.name == "clEnqueueNativeKernel":
            yield "The repro enqueues a native kernel, whose function was not recorded."
    stack = min(_stacks(trace, failure), default=USUAL_STACK)
    # Without a supervisor a stack overflow looks like any other bad address.
    overflows = failure.address == "stack" or (failure.address is None and failure.signal in _MEMORY_FAULTS)
    if stack < USUAL_STACK and overflows:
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


def _doubts_about_kernels(evidence: Evidence) -> Iterator[str]:
    simulation = evidence.simulation
    for error in simulation.of(Weight.ERROR):
        yield f"Oclgrind reports {error}, as it was not seen to before the kernel and its data were shrunk."
    yield from (
        f"Oclgrind reports {error}, which may be a false alarm." for error in simulation.of(Weight.DOUBT)
    )
    if simulation.obstacle:
        yield f"A kernel may be at fault, and Oclgrind could not check that: {simulation.obstacle}."
    yield from evidence.open_results
