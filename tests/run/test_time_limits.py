"""How the limits of runs follow from what was measured."""

from dataclasses import replace

import pytest

from clmin.failure.classify import Observation
from clmin.failure.rate import Rate
from clmin.failure.target import Target
from clmin.reduce.guard import Guard
from clmin.replay.outcome import Outcome, Stop
from clmin.run.baseline import Baseline
from clmin.run.runner import Conditions
from clmin.run.time_limits import TimeLimits, first_conditions, repro_seconds
from clmin.trace.failure import PASS, Failure, FailureKind
from tests.check import traces as t
from tests.pipeline.fakes import CRASH, crashed_trace

HANG = Failure(FailureKind.HANG, call="clFlush")
TRACE, CANDIDATE = crashed_trace(t.write()), crashed_trace()


def limits_after(failure, timeout=None, **measured):
    seen = Observation(failure, Outcome(stopped=Stop.STALL if failure is HANG else None, **measured))
    baseline = Baseline(TRACE, Target(failure), seen, Conditions(), Guard(TRACE, False), Rate())
    return TimeLimits(baseline, timeout)


def stall(limits, trace=CANDIDATE):
    return limits.limits(trace, Conditions()).stall_seconds


@pytest.mark.parametrize(
    ("failure", "timeout", "expected"),
    [
        (CRASH, None, (120, 0, 0)),
        (HANG, None, (20, 5, 120)),
        (Failure(FailureKind.HANG, call="clBuildProgram"), None, (20, 5, 0)),
        (HANG, 3, (3, 0, 0)),
    ],
)
def test_the_first_replay_is_hasty_only_about_a_known_hang(failure, timeout, expected):
    first = first_conditions(replace(TRACE, ending=failure), failure, timeout)
    assert (first.stall_seconds, first.spin_seconds, first.build_seconds) == expected


@pytest.mark.parametrize(
    ("failure", "timeout", "call", "expected"),
    [(CRASH, None, 0, 20), (CRASH, None, 7, 70), (HANG, None, 0, 1), (HANG, None, 2, 6), (HANG, 4, 2, 4)],
)
def test_a_call_may_take_a_multiple_of_the_slowest(failure, timeout, call, expected):
    assert stall(limits_after(failure, timeout, longest_call_seconds=call)) == expected


def test_a_hang_that_is_run_again_must_outlast_the_long_limit_once():
    limits, seen = limits_after(HANG), Observation(HANG)
    stalls = []
    for _ in range(3):
        stalls.append(stall(limits))
        limits.note(CANDIDATE, seen, is_target=True)
    assert stalls == [1, 10, 1]


def test_slow_calls_that_return_lengthen_the_limit():
    limits = limits_after(HANG)
    limits.note(CANDIDATE, Observation(PASS, Outcome(longest_call_seconds=0.9)), is_target=False)
    assert stall(limits) == pytest.approx(2.7)


def test_short_limits_are_given_up_once_a_trace_was_only_slow():
    limits = limits_after(HANG)
    assert not limits.lengthen(TRACE)
    assert limits.lengthen(CANDIDATE) and stall(limits) == 10
    assert not limits.lengthen(CANDIDATE)


def test_only_a_new_candidate_is_stopped_for_spinning():
    limits = limits_after(CRASH, seconds=2)
    assert [limits.limits(trace, Conditions()).spin_seconds for trace in (CANDIDATE, TRACE)] == [8, 0]


def test_a_repro_gets_ample_time_unless_it_is_to_hang():
    assert [repro_seconds(CRASH, 0, 10), repro_seconds(CRASH, 5, 10), repro_seconds(HANG, 5, 10)] == [
        60,
        150,
        10,
    ]
