"""The stage that decides whose fault it is."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from clmin.check.duties import codes_due
from clmin.errors import MachineLacks, OutOfTime
from clmin.pipeline.verify import Verification
from clmin.render.result import Evidence, Obligation, Status
from clmin.run.budget import Budget
from clmin.run.experiment import Ending
from clmin.run.time_limits import BRIEF_SECONDS
from clmin.verdict import calls
from clmin.verdict.certificate import Verdict, Violation
from clmin.verdict.claim import Claim
from clmin.verdict.examiner import Examiner
from clmin.verdict.expectation import judge_code, judge_ending
from clmin.verdict.kernels import bearing_on, judge_kernels
from clmin.verdict.runs import judge_reproduces, judge_witness


def _examined(
    claim: Claim, examiner: Examiner, is_decided: bool, is_refused_by_all: bool
) -> Iterator[Evidence | Violation | str]:
    """Yields what takes runs to find, the weightiest first."""
    # This much is quick, and stands if the time then runs out.
    if bearing_on(claim.failure, read := examiner.unrun_report(claim.trace)):
        yield judge_kernels(claim.failure, read)
    report = examiner.report(claim.trace) if is_decided else examiner.patient_report(claim.trace)
    yield judge_kernels(claim.failure, report)
    yield from examiner.violations_by_kernels(claim, report, is_refused_by_all)
    if claim.mismatch and claim.is_about_value:
        yield examiner.value(claim.trace, claim.mismatch).evidence
    yield from examiner.lost_violations(claim) if not is_decided else ()
    if not is_decided and (hint := examiner.hint(claim, report)):
        yield hint


def _fails_everywhere(verified: Verification) -> bool:
    independent = (ending for each, ending in verified.endings.items() if not each.has_same_code_base)
    return Ending.FAILS in independent and Ending.PASSES not in verified.endings.values()


def _needs_witness(claim: Claim) -> bool:
    """The specification alone says that a driver may not crash, and which code an invalid call is owed."""
    if claim.code is not None and claim.failing:
        return codes_due(claim.trace, claim.failing.id).may_succeed
    return claim.is_about_value


def judge(verified: Verification, examiner: Examiner | None, budget: Budget) -> Verdict:
    """Gives the verdict that the evidence supports when the time is up. With no examiner nothing is run."""
    case = verified.repros.case
    claim = case.claim
    if claim.failure.is_pass:
        return Verdict.of(Evidence(each, Status.OPEN, "No failure was seen.") for each in Obligation)
    repro = "repro.py" if verified.c.unbuilt else "repro.c"
    found: list[Evidence | Violation | str] = [
        judge_reproduces(verified.decisive, repro),
        calls.judge_calls(claim),
    ]
    found += (by_calls := list(calls.violations_by_calls(claim)))
    if not claim.is_about_value:
        found.append(judge_ending(claim) if claim.code is None else judge_code(claim))
    was_interrupted = False
    if examiner:
        is_decided = any(violation.is_proved for violation in by_calls)
        # The search has checked this very trace. What is sent only adds the repro's own test of the answer.
        searched = replace(claim, trace=case.searched or claim.trace)
        budget.allow(BRIEF_SECONDS)  # for what takes next to no time
        try:
            with suppress(OutOfTime, MachineLacks), budget.enforced():
                found += examiner.races(claim)
                for each in _examined(searched, examiner, is_decided, _fails_everywhere(verified)):
                    found.append(each)
        except KeyboardInterrupt:
            was_interrupted = True
    evidence = [each for each in found if isinstance(each, Evidence)]
    is_modelled = (
        claim.is_about_value and claim.runs_kernels and not (claim.mismatch and claim.mismatch.query)
    )
    passes_on_model = is_modelled and any(
        (e.obligation, e.status) == (Obligation.EXPECTATION, Status.PROVED) for e in evidence
    )
    evidence.append(
        judge_witness(verified.endings, case.control, _needs_witness(claim), passes_on_model, repro)
    )
    verdict = Verdict.of(evidence, (each for each in found if isinstance(each, Violation)))
    remarks = [each for each in found if isinstance(each, str)]
    remarks += calls.remarks_on_calls(claim, bool(verdict.blamed)) if verdict.fault != "unknown" else ()
    remarks += [calls.DROPPED] * (
        claim.trace.has_dropped and any(not each.is_original for each in verdict.violations)
    )
    return replace(verdict, remarks=tuple(dict.fromkeys(remarks)), was_interrupted=was_interrupted)
