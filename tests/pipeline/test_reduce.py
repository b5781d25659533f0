import itertools
import math
import random

import pytest
from msgspec.structs import replace as changed

from clmin.api.model import Effect
from clmin.output.work_directory import WorkDirectory
from clmin.pipeline.reduce import reduce
from clmin.reduce import reducer
from clmin.reduce.reducer import Hooks
from clmin.replay.pool import HostGone
from clmin.reproduce.hosts import reproduce_on_hosts
from clmin.run import budget
from clmin.run.budget import Budget
from clmin.run.options import ShrinkOptions
from clmin.search.oracle import ReplayOracle
from clmin.trace.model import source_text
from tests.check import traces as t
from tests.pipeline.fakes import CRASH, FakeRunner, crashed_trace

TRACE = crashed_trace(t.write(), t.finish(), t.call("clUnloadCompiler"), *[t.read("b"), t.marker()] * 10)
SMALLEST = 6


def has_cause(trace):
    return {"clUnloadCompiler", "clFlush"} <= {call.name for call in trace.calls}


@pytest.fixture
def reduced(tmp_path):
    def run(replays, end=math.inf, **hooks):
        with WorkDirectory(tmp_path / "repro") as work:
            baseline, runner = reproduce_on_hosts(TRACE, FakeRunner(replays), None, work.save_other)
            oracle = ReplayOracle(baseline, runner, runner, work, None)
            return reduce(baseline, oracle, ShrinkOptions(), Hooks(**hooks), Budget(end=end))

    return run


def test_another_failure_is_saved_and_not_followed(reduced, tmp_path):
    other = changed(CRASH, site=32, address="other")
    case = reduced(lambda trace, *_: CRASH if has_cause(trace) else other).case()
    assert (case.trace.call_count, case.failure, case.scrubbing.has_run) == (SMALLEST, CRASH, True)
    assert len(list(tmp_path.glob("repro.work/other-failures/*.jsonl"))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_flaky_failure_has_its_rate_measured(reduced, seed):
    chance = random.Random(seed).random
    case = reduced(lambda trace, *_: CRASH if has_cause(trace) and chance() < 0.4 else None).case()
    assert has_cause(case.trace) and case.trace.call_count == SMALLEST
    low, high = case.rate.original.interval()
    assert case.rate.is_flaky and low < 0.4 < high


def test_slow_replays_stop_at_the_deadline(reduced, monkeypatch):
    """Each takes a second of a clock that is the test's own."""
    clock = [0]

    def replays(trace, *_):
        clock[0] += 1
        return CRASH if has_cause(trace) else None

    monkeypatch.setattr(budget, "time", type("Time", (), {"monotonic": lambda: clock[0]}))
    reduction = reduced(replays, end=12)
    case = reduction.case()
    assert (reduction.stopped, clock[0], case.scrubbing.has_run) == ("budget", 11, True)
    assert has_cause(case.trace) and SMALLEST < case.trace.call_count < TRACE.call_count


def failing_at(run, error):
    runs = itertools.count()

    def replays(trace, *_):
        if next(runs) == run:
            raise error
        return CRASH if has_cause(trace) else None

    return replays


def test_ctrl_c_leaves_the_best_so_far(reduced):
    reduction = reduced(failing_at(12, KeyboardInterrupt))
    assert reduction.stopped == "interrupted" and has_cause(reduction.case().trace)


def test_a_lost_host_ends_it_after_every_gain_was_saved(reduced):
    saved = []
    with pytest.raises(HostGone):
        reduced(failing_at(12, HostGone("lost")), improved=saved.append)
    assert saved and all(map(has_cause, saved))


def with_kernel(replays, tmp_path):
    body = "kernel void f(global int *p) { p[0] = sqrt(p[1]); p[2] = 3; }"
    trace = crashed_trace(t.source(body), t.build())
    with WorkDirectory(tmp_path / "repro") as work:
        baseline, runner = reproduce_on_hosts(trace, FakeRunner(replays), None, work.save_other)
        oracle = ReplayOracle(baseline, runner, runner, work, None)
        return "".join(
            map(source_text, reduce(baseline, oracle, ShrinkOptions(), Hooks(), Budget()).reducer.best.calls)
        )


@pytest.mark.parametrize("when_primed", [None, CRASH], ids=["hides the failure", "fails whatever the source"])
def test_a_primed_process_that_changes_the_outcome_is_given_up(when_primed, tmp_path):
    def replays(trace, conditions, _):
        is_built = bool(trace.calls_that(Effect.COMPILES))
        is_there = is_built and any("sqrt" in source_text(call) for call in trace.calls)
        return when_primed if conditions.primed else CRASH if is_there else None

    source = with_kernel(replays, tmp_path)
    assert "sqrt" in source and "3" not in source


def test_a_rate_is_measured_on_a_short_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(reducer, "_CHEAP_CALLS", len(TRACE.calls) - 1)
    chance, long_runs, short_runs = random.Random(1), [], []

    def replays(trace, *_):
        is_long = len(trace.calls) == len(TRACE.calls)
        (long_runs if is_long else short_runs).append(trace)
        is_lucky = len(short_runs) > 20 and chance.random() < 0.2
        return CRASH if is_long or (has_cause(trace) and not is_lucky) else None

    with WorkDirectory(tmp_path / "repro") as work:
        baseline, runner = reproduce_on_hosts(TRACE, FakeRunner(replays), None, work.save_other)
        oracle = ReplayOracle(baseline, runner, runner, work, None)
        case = reduce(baseline, oracle, ShrinkOptions(), Hooks(), Budget()).case()
    assert case.rate.is_flaky and has_cause(case.trace) and len(long_runs) <= 4


@pytest.mark.parametrize("seed", range(3))
def test_a_flaky_failure_that_needs_a_forks_layout_is_followed_there(reduced, seed):
    chance, runs = random.Random(seed).random, itertools.count()

    def driver(trace, conditions, _):
        return has_cause(trace) and not conditions.fresh and (not next(runs) or chance() < 0.6) and CRASH

    reduction = reduced(driver)
    assert has_cause(reduction.reducer.best) and not reduction.oracle.conditions.fresh
