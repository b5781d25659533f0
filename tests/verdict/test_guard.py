"""A candidate may not leave open, or refute, what the original did not."""

import pytest

from clmin.api.model import Effect
from clmin.failure.mismatch import Mismatch
from clmin.kernel.facts.findings import Freedom, KernelFinding, Level
from clmin.kernel.facts.program import ILLEGAL
from clmin.oclgrind.checker import KernelReport
from clmin.oclgrind.runs import TOO_SLOW
from clmin.reduce.oracle import real_errors
from clmin.trace.failure import Failure, FailureKind
from clmin.verdict.guard import ObligationGuard
from tests.check import traces as t
from tests.check.test_extensions import BEGIN, END, RUN, recorded
from tests.verdict.fakes import CLEAN, UNCHECKED, examiner_of, having, ints

HANG, ASSERTION = Failure(FailureKind.HANG), Failure(FailureKind.SIGNAL, "SIGABRT")
FINDINGS = {level: KernelFinding(level.name, level) for level in Level}
OVERRUN, OPEN = FINDINGS[Level.VIOLATION], FINDINGS[Level.OPEN_VALUE]
WRONG = Mismatch("data", 7, 5, 0, "int", 1, 1, kernel="f")
OVERRUNS = KernelFinding("overruns", Level.VIOLATION, exposed_by=Freedom.BEYOND)


def launching(name, **how):
    return t.trace_of([t.kernel(name), t.argument("a"), t.launch(**how)])


def guard_of(reports, failure=HANG, values=None):
    """Both are by the text of the program. The original's is "original"."""
    original = launching("original")
    examiner = examiner_of(
        original,
        failure,
        lambda trace: reports.get(trace.sources[0], CLEAN),
        lambda trace, _: ints(values[trace.sources[0]]),
    )
    return ObligationGuard(examiner, original, lambda trace: trace.calls and values and WRONG)


def test_only_what_can_bear_on_the_failure_counts():
    for failure, count in ((HANG, 5), (ASSERTION, 4)):
        errors = guard_of({"x": having(*FINDINGS.values())}, failure).kernel_errors(launching("x"))
        assert len(errors) == count and real_errors(errors) == {"VIOLATION", "SUSPICION"}


@pytest.mark.parametrize(
    ("report", "with_run", "without"),
    [
        (CLEAN, set(), set()),
        (UNCHECKED, None, None),
        (having(OVERRUN, obstacle="it crashed"), {"VIOLATION"}, None),
        (having(OPEN, obstacle="it crashed"), None, None),
        (having(OVERRUN), {"VIOLATION"}, {"VIOLATION"}),
    ],
)
def test_nothing_is_said_of_what_could_not_be_checked(report, with_run, without):
    guard, trace = guard_of({"x": report}), launching("x")
    assert (guard.kernel_errors(trace), guard.source_errors(trace)) == (with_run, without)


def test_a_source_that_clang_refuses_hides_its_other_errors():
    assert guard_of({"x": KernelReport((ILLEGAL,))}).source_errors(launching("x")) is None


@pytest.mark.parametrize("was_any_checked", [False, True])
def test_a_few_rounds_do_for_a_loop_that_is_too_slow_from_the_start(was_any_checked):
    def report(trace):
        return (
            KernelReport(obstacle=TOO_SLOW)
            if any(c.loop and c.loop.times > 3 for c in trace.calls)
            else CLEAN
        )

    looped = launching("x", loop="l", times=1000)
    guard = ObligationGuard(examiner_of(looped, HANG, report), looped, lambda trace: None)
    if was_any_checked:
        guard.kernel_errors(launching("x"))
    assert guard.kernel_errors(looped) == (None if was_any_checked else set())


@pytest.mark.parametrize(
    ("original", "candidate", "is_kept"),
    [
        (CLEAN, CLEAN, True),
        (CLEAN, having(OVERRUN), False),
        (CLEAN, having(OPEN), False),
        (having(OPEN), having(OPEN, OVERRUN), False),
        (having(OPEN, OVERRUN), having(OPEN), True),
        (having(OPEN), having(OPEN), True),
        (UNCHECKED, having(OVERRUN), True),
    ],
)
def test_a_candidate_gains_no_finding(original, candidate, is_kept):
    assert guard_of({"original": original, "x": candidate}).keeps_obligations(launching("x")) == is_kept


@pytest.mark.parametrize(
    ("original", "candidate", "is_kept"), [(5, 5, True), (5, 7, False), (7, 7, True), (7, 5, True)]
)
def test_a_wrong_value_does_not_turn_into_a_legal_one(original, candidate, is_kept):
    guard = guard_of({}, Failure(FailureKind.MISMATCH), {"original": original, "x": candidate})
    assert guard.keeps_obligations(launching("x")) == is_kept


def test_what_was_proved_on_the_way_stays_proved():
    guard = guard_of({"slow": UNCHECKED}, Failure(FailureKind.MISMATCH), {"original": 6, "x": 5, "y": 7})
    assert [guard.keeps_obligations(launching(name)) for name in ("y", "x", "y", "slow")] == [
        True,
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("does_padding_cure", "reach", "candidate", "is_kept"),
    [
        (True, 2000, CLEAN, False),
        (True, 2000, None, True),
        (False, 2000, CLEAN, True),
        (False, 1 << 32, CLEAN, False),
    ],
)
def test_a_crash_by_the_applications_overrun_does_not_turn_into_a_drivers_bug(
    does_padding_cure, reach, candidate, is_kept
):
    def largest(trace):
        return max(call.number("size") for call in trace.calls)

    def report(trace):
        own = candidate if trace.sources == ["x"] else None
        return own or (having(OVERRUNS) if largest(trace) < reach else CLEAN)

    original, crash = launching("original"), Failure(FailureKind.SIGNAL, "SIGSEGV")
    examiner = examiner_of(
        original, crash, report, fails=lambda trace: not does_padding_cure or largest(trace) < reach
    )
    guard = ObligationGuard(examiner, original, lambda trace: None)
    assert guard.keeps_obligations(launching("x")) == is_kept


def test_the_original_is_checked_with_the_run_of_its_command_buffer():
    def report(trace):
        return having(OVERRUNS) if trace.calls_that(Effect.RUNS_RECORDED) else CLEAN

    launch = recorded("NDRangeKernel", work_dim=1, global_work_size=[8])
    original = t.trace_of([t.kernel("original"), t.argument("a"), BEGIN, launch, END, RUN, t.finish()])
    examiner = examiner_of(original, HANG, report)
    assert examiner.original_report(launching("x")).findings == (OVERRUNS,)


@pytest.mark.parametrize("failure", [HANG, Failure(FailureKind.MISMATCH)])
def test_time_is_kept_back_for_each_run_that_the_evidence_takes(failure):
    examiner = examiner_of(launching("original"), failure)
    examiner.checker.latest_seconds = 10
    built = t.trace_of(t.kernel())
    seconds = [examiner.seconds_to_judge(each) for each in (t.trace_of([t.read()]), built, launching("x"))]
    assert seconds[0] == 0 < seconds[1] < 10 < seconds[2]
    assert (seconds[2] > 20) == (failure is not HANG)
