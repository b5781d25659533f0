"""What each obligation says, and the corners in which it must stay open."""

import struct
from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from clmin.kernel.facts.findings import Freedom, KernelFinding, Level
from clmin.kernel.facts.program import ILLEGAL
from clmin.oclgrind.checker import KernelReport
from clmin.oclgrind.model import Sample
from clmin.pending import Pending
from clmin.render.result import Runs
from clmin.run.experiment import Ending, Experiment
from clmin.trace.failure import Failure, FailureKind
from clmin.verdict.builds import doubts_about_build
from clmin.verdict.calls import code_due
from clmin.verdict.certificate import Verdict
from clmin.verdict.claim import Claim
from clmin.verdict.dependence import goes_with_padding, moves_with
from clmin.verdict.expectation import judge_code
from clmin.verdict.guard import ObligationGuard
from clmin.verdict.runs import judge_witness
from clmin.verdict.values import is_near
from tests.check import traces as t
from tests.verdict.fakes import CLEAN, UNCHECKED, FakeModel, examiner_of, having, ints, verdict_on, witness
from tests.verdict.test_judge import (
    ASSERTION,
    CRASH,
    HANG,
    LAUNCH,
    MISMATCH,
    OBJECTION,
    OVERFLOW,
    OVERRUN,
    REFUSAL,
    UNWRITTEN,
    WRONG,
    build_on,
    coded,
    judged,
    setting,
    statuses,
)

NULL_QUEUE = [t.finish(None, in_flight=True)]
READ = [LAUNCH, t.read()]


@pytest.mark.parametrize(
    ("verdict", "obligation", "status", "words"),
    [
        (lambda: judged([t.write()], CRASH, runs=Runs(5, 3)), "reproduces", "proved", "in 3 of 5 runs"),
        (lambda: judged([t.write()], CRASH, runs=Runs(note="not run")), "reproduces", "open", "was not run"),
        (lambda: judged([t.write()], CRASH), "calls", "proved", " calls, and breaks none"),
        (lambda: judged([t.write()], Failure(FailureKind.LEAK)), "calls", "proved", "checks. Each round"),
        (lambda: judged(NULL_QUEUE, CRASH), "calls", "proved", "Only the failing call is invalid"),
        (lambda: judged([t.read(offset=1, errcode=-30), t.finish()], CRASH), "calls", "proved", "refused it"),
        (lambda: judged([t.write()], CRASH), "kernels", "proved", "no source is compiled"),
        (lambda: judged(t.kernel(), CRASH, lambda _: KernelReport(programs=1)), "kernels", "proved", "clang"),
        (lambda: judged(LAUNCH, CRASH, having(OVERRUN)), "kernels", "refuted", "overruns"),
        (lambda: judged(LAUNCH, CRASH, having(UNWRITTEN)), "kernels", "open", "a false alarm"),
        (lambda: judged([t.write()], CRASH), "expectation", "proved", "may not crash"),
        (lambda: judged(NULL_QUEUE, CRASH), "expectation", "proved", "return CL_INVALID_COMMAND_QUEUE"),
        (lambda: judged(build_on(1 << 20), OVERFLOW), "expectation", "open", "only 1024 KiB"),
        (lambda: judged([t.finish()], Failure(FailureKind.CUSTOM)), "expectation", "open", "own pattern"),
        (lambda: coded([t.read()], "CL_SUCCESS", "CL_INVALID_VALUE"), "expectation", "open", "knows no rule"),
        (lambda: coded([t.read()], "CL_OUT_OF_RESOURCES"), "expectation", "open", "want of resources"),
        (lambda: coded([t.read(size=4096)], "CL_SUCCESS", "CL_INVALID_EVENT"), "expectation", "open", "due"),
        (lambda: judged(READ, MISMATCH), "expectation", "proved", "give 5 on Oclgrind"),
        (
            lambda: judged(READ, MISMATCH, mismatch=changed(WRONG, strict=True)),
            "expectation",
            "open",
            "so small",
        ),
        (lambda: judged([t.write()], CRASH), "witness", "proved", "passes on one 1"),
        (lambda: judged(READ, MISMATCH, endings={}), "witness", "proved", "pass on Oclgrind"),
    ],
)
def test_what_is_said(verdict, obligation, status, words):
    (evidence,) = (each for each in verdict().evidence if each.obligation == obligation)
    assert evidence.status == status and words in evidence.why


def test_remarks_are_kept_and_an_untried_obligation_is_named():
    verdict = Verdict.of((), (), ["Mind this."])
    assert verdict.reasons[0].startswith("repro.c was not run") and verdict.reasons[-1] == "Mind this."


def test_a_code_is_open_if_its_call_is_not_known():
    evidence = judge_code(Claim(t.trace_of([t.read(errcode=-30)]), REFUSAL))
    assert evidence.status == "open" and "which call returns CL_INVALID_VALUE" in evidence.why


def test_another_code_than_is_due_is_proved_wrong_with_no_reference():
    failure = Failure(FailureKind.ERROR, message="CL_INVALID_EVENT", call="clEnqueueReadBuffer")
    assert judged([t.read(size=4096, errcode=-58)], failure).fault == "driver"


def test_no_code_is_owed_where_it_was_given_or_the_data_is_the_failure():
    trace = t.trace_of([t.read(size=4096)])
    claims = (Claim(trace, failure, (trace.calls[-1].id,)) for failure in (CRASH, REFUSAL, MISMATCH))
    assert list(map(code_due, claims)) == ["CL_INVALID_VALUE", None, None]


def test_only_the_limit_on_the_stack_is_a_size_of_one():
    verdict = judged([setting("limit", "nofile", "64"), build_on(8 << 20)], OVERFLOW)
    assert statuses(verdict) == {"calls": "open"}


def test_neither_the_model_nor_a_control_that_did_not_run_is_assumed():
    assert judge_witness({}, None, is_needed=True).status == "open"
    assert judge_witness({}, witness("control"), is_needed=False).status == "proved"


def test_a_device_may_refuse_il():
    trace = t.trace_of([t.call("clCreateProgramWithIL", "program", il={"size": 20}, length=20), t.build()])
    assert "binary or IL" in next(doubts_about_build(Claim(trace, MISMATCH)))


def test_one_drivers_refusal_of_illegal_source_blames_no_application():
    trace = t.trace_of([t.source("int x"), t.build()])
    refusal = changed(WRONG, of="status", got="CL_BUILD_PROGRAM_FAILURE")
    claim = Claim(trace, ASSERTION, (trace.calls[-1].id,), refusal, OBJECTION)
    found = examiner_of(trace, ASSERTION).violations_by_kernels(claim, KernelReport((ILLEGAL,)))
    assert not any(each.dependence for each in found)


def test_a_violation_behind_a_remark_is_found_and_the_original_is_asked():
    remark = KernelFinding("writes twice", Level.REMARK)
    (violation,) = judged(LAUNCH, CRASH, having(remark, OVERRUN)).violations
    assert violation.account.endswith("Mend the kernel there.")
    recorded = t.trace_of([t.kernel("kernel void f(global int *p) {}"), *LAUNCH[1:]])
    examiner = examiner_of(
        recorded, CRASH, lambda each: CLEAN if each.sources == recorded.sources else having(OVERRUN)
    )
    (violation,) = verdict_on(t.trace_of(LAUNCH), CRASH, examiner).violations
    assert violation.account.endswith("own kernel was not seen to do that.")


def test_with_no_launch_left_the_original_is_checked_for_its_builds():
    original = t.trace_of([t.kernel("original"), t.read()])
    examiner = examiner_of(original, CRASH, lambda trace: having(OVERRUN) if trace.sources else CLEAN)
    assert examiner.original_report(original).findings == (OVERRUN,)
    assert not any(call.name == "clEnqueueReadBuffer" for call in examiner.checker.checked[0][0].calls)


@pytest.mark.parametrize("failure", [ASSERTION, Failure(FailureKind.HANG)])
def test_an_overrun_in_the_original_explains_only_a_crash_that_values_can_cause(failure):
    trace = t.trace_of(LAUNCH)
    examiner = examiner_of(trace, failure, having(OVERRUN), fails=lambda padded: False)
    assert not examiner.original_overruns(trace)
    examiner.checker._report = lambda each: having(OVERRUN) if each.sources == trace.sources else CLEAN
    lost = examiner.lost_violations(Claim(trace.with_sources(str.upper), failure))
    assert [(each.is_original, each.is_proved) for each in lost] == [(True, False)] * (
        failure is not ASSERTION
    )


@pytest.mark.parametrize(
    ("failure", "report"), [(MISMATCH, CLEAN), (HANG, UNCHECKED), (HANG, having(OVERRUN))]
)
def test_legal_errors_are_tried_on_a_hang_only_if_all_else_is_clear(failure, report):
    examiner = examiner_of(trace := t.trace_of(LAUNCH), failure, replace(report, extent="all"))
    examiner.checker.model = lambda each: FakeModel(
        lambda choices: ints(edges=((0, choices.seed % 2),)), rounds=True
    )
    assert examiner.patient_report(trace).findings == report.findings


def test_no_value_is_worked_out_from_a_kernel_that_is_at_fault():
    assert statuses(judged(READ, MISMATCH, having(OVERRUN)))["expectation"] == "open"


def test_a_race_counts_only_for_the_wrong_value_itself():
    def answer(trace, choices):
        return ints(5, int(not trace.launches_kernels))

    lines, wrong = [LAUNCH, t.read(q="q2")], changed(WRONG, compared=2)
    assert judged(lines, MISMATCH, CLEAN, answer, is_minimal=False, mismatch=wrong).fault == "unknown"
    assert judged(lines, CRASH, CLEAN, answer, is_minimal=False).fault == "unknown"


def test_a_run_that_did_not_end_shows_no_dependence():
    model = FakeModel(
        lambda choices: ints(5) if choices.seed == 1 else replace(ints(9), obstacle="it is slow")
    )
    assert not moves_with(Freedom.ORDER, model, WRONG, 1)
    assert not moves_with(Freedom.ORDER, FakeModel(lambda choices: Sample(obstacle="it is slow")), WRONG, 1)


@pytest.mark.parametrize("buffers", [0, 1])
def test_padding_takes_something_to_pad(buffers):
    trace = t.trace_of([])
    made = [call for call in trace.calls if call.name == "clCreateBuffer"]
    trace = trace.with_calls(call for call in trace.calls if call not in made[buffers:])
    passing = Pending(lambda: Ending.PASSES)
    assert bool(goes_with_padding([trace], Experiment(), lambda padded: lambda: passing)) == buffers


@pytest.mark.parametrize(("kind", "place"), [("half", 2**-11), ("float", 2**-24)])
def test_a_printed_float_is_near_its_value_and_no_nearer_to_the_next(kind, place):
    exact = changed(WRONG, type=kind)
    assert is_near(1 + 0.9 * place, [1.0], exact) and not is_near(1 + 1.1 * place, [1.0], exact)


def test_a_colour_that_is_proved_wrong_stays_so_while_it_shrinks():
    def filled(steps):
        colour = {"size": 16, "hex": struct.pack("<4f", steps / 255, 0, 0, 9).hex()}
        fill = t.call("clEnqueueFillImage", image="i", fill_color=colour, origin=[0, 0, 0], region=[1, 1, 1])
        return t.trace_of([t.image("i"), fill])

    wrong, original = changed(WRONG, got=63, expected=64, type="uchar", strict=True), filled(63.75)
    guard = ObligationGuard(examiner_of(original, MISMATCH), original, lambda trace: trace.calls and wrong)
    assert [guard.keeps_obligations(filled(steps)) for steps in (63.9, 63.55)] == [True, False]
