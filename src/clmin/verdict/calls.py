"""The obligation `calls`: clmin checks every condition of each call, and none is broken."""

from collections.abc import Iterator

from clmin.check.coverage import unchecked_conditions
from clmin.check.finding import Finding, Severity
from clmin.check.il import il_programs
from clmin.kernel.spirv.tools import objection_to
from clmin.render.result import Evidence, Obligation, Status
from clmin.text import counted
from clmin.trace.failure import FailureKind
from clmin.verdict.certificate import Violation
from clmin.verdict.claim import Claim

SURVIVED = "The failure depends on it: no smaller trace without it was seen to fail."
DROPPED = (
    "The recorder dropped old calls or data, so memory may not hold what it held in the application. "
    "Record again with a larger --max-size."
)


def _is_failing(claim: Claim, finding: Finding) -> bool:
    return claim.failing is not None and claim.failing.id == finding.call_id


def _breaks_contract(claim: Claim, finding: Finding) -> bool:
    """A call that the driver refuses has no effect, and the one that fails is owed an error code."""
    if finding.severity is not Severity.ERROR_CODE:
        return finding.severity is Severity.UNDEFINED or finding.explains(claim.failure)
    return not claim.calls[finding.call_id].failed and (
        claim.is_about_value or not _is_failing(claim, finding)
    )


def _is_rightly_refused(claim: Claim, finding: Finding) -> bool:
    return _is_failing(claim, finding) and claim.code in finding.codes


def code_due(claim: Claim) -> str | None:
    """Returns the error code that the failing call should have returned, and did not."""
    owed = [
        f
        for f in claim.findings
        if _is_failing(claim, f) and (f.is_owed or f.severity is Severity.ERROR_CODE)
    ]
    is_met = any(claim.code in finding.codes for finding in owed) or claim.is_about_value
    return None if is_met else next((finding.expected for finding in owed), None)


def violations_by_calls(claim: Claim) -> Iterator[Violation]:
    """The guard lets a candidate have only those findings that the original has."""
    for finding in claim.findings:
        account = f"{claim.describe(finding)} {finding.remedy}".strip()
        is_original = not (claim.trace.has_dropped and finding.may_come_from_dropped_data)
        if _is_rightly_refused(claim, finding):
            yield Violation(account, finding, is_original, f"The specification demands {claim.code} here.")
        elif _breaks_contract(claim, finding):
            # What a driver makes of one wrong call says nothing of its answer to another.
            is_needed = claim.is_minimal and (
                claim.code is None or finding.severity is not Severity.ERROR_CODE
            )
            yield Violation(account, finding, is_original, SURVIVED * is_needed)


def remarks_on_calls(claim: Claim, is_blamed: bool) -> Iterator[str]:
    """Where both are wrong, the verdict names one and a remark the other."""
    for finding in claim.findings:
        call, is_invalid = claim.calls.get(finding.call_id), finding.severity is Severity.ERROR_CODE
        is_owed = finding.expected and (is_invalid or finding.is_owed)
        if is_blamed and is_owed and call and not call.failed and _breaks_contract(claim, finding):
            yield f"The driver is wrong too: {call.name} should have returned {finding.expected}."
        elif not is_blamed and is_invalid and _is_failing(claim, finding):
            yield f"The application is wrong too. {finding.remedy}"


def _doubts(claim: Claim) -> Iterator[str]:
    validated = {each.creation.id for each in il_programs(claim.trace) if not objection_to(each.module.data)}
    for finding in claim.findings:
        is_cleared = finding.is_about_module and finding.call_id in validated
        is_caution = finding.severity is Severity.CAUTION and not is_cleared
        if is_caution and finding.may_cause(claim.failure, claim.runs_kernels):
            yield claim.describe(finding)
    # If a condition with an error code is broken, the driver owes that code and nothing worse.
    unchecked = (each for each in unchecked_conditions(claim.trace) if not each.codes)
    yield from (f"clmin does not check that {each.condition}." for each in unchecked)


def judge_calls(claim: Claim) -> Evidence:
    def found(status: Status, why: str) -> Evidence:
        return Evidence(Obligation.CALLS, status, why)

    if broken := next((f for f in claim.findings if _breaks_contract(claim, f)), None):
        return found(Status.REFUTED, f"{claim.describe(broken)} {broken.remedy}".strip())
    if doubt := next(_doubts(claim), None):
        return found(Status.OPEN, doubt)
    invalid = [finding for finding in claim.findings if finding.severity is Severity.ERROR_CODE]
    if failing := next((finding for finding in invalid if _is_failing(claim, finding)), None):
        return found(Status.PROVED, f"Only the failing call is invalid. {claim.describe(failing)}")
    if invalid:
        return found(
            Status.PROVED, f"{claim.describe(invalid[0])} The driver refused it, so it must have no effect."
        )
    count = counted(claim.trace.call_count, "call")
    valid = f"The repro has {count}, and breaks none of the rules that clmin checks."
    if claim.failure.kind is FailureKind.LEAK:
        valid += " Each round releases all that it makes, and waits for its commands."
    return found(Status.PROVED, valid + " spirv-val accepts its SPIR-V." * any(il_programs(claim.trace)))
