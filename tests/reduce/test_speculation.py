"""Working ahead on a tree of offers saves waiting, and changes nothing else."""

import random
from dataclasses import dataclass, field
from functools import partial

import pytest

from clmin.errors import OutOfTime
from clmin.offers import Offer, at_most
from clmin.reduce.passes import source
from clmin.reduce.reducer import Hooks
from clmin.trace.dependencies import without
from clmin.trace.model import source_text
from tests.check import traces as t
from tests.reduce.fakes import FakeOracle, ids_of, plain_reducer, plain_trace
from tests.reduce.harness import named, reducer_for

DELETABLE = range(4, 44)


def deletions(ids):
    for position, call_id in enumerate(ids):
        yield Offer(partial(without, deleted={call_id}), partial(deletions, ids[position + 1 :]), "deletion")


@dataclass
class TimedOracle:
    """Every replay takes one tick, and a worker is taken until its replay is waited for or cancelled."""

    fails: object
    jobs: int
    now: int = 0
    running: list = field(default_factory=list)

    def start(self, trace):
        oracle, ends = self, self.now + 1

        class Trial:
            def result(self):
                oracle.now = max(oracle.now, ends)
                self.cancel()
                return oracle.fails(trace)

            def cancel(self):
                oracle.running.remove(self)

        self.running.append(Trial())
        return self.running[-1]


def walked(needed, jobs, limit=None):
    oracle = TimedOracle(lambda trace: needed <= ids_of(trace), jobs)
    reducer = plain_reducer(plain_trace(45, 0), oracle)
    reducer.offer(at_most(limit, deletions(DELETABLE)) if limit else deletions(DELETABLE))
    assert not oracle.running
    return ids_of(reducer.best) & set(DELETABLE), oracle.now


@pytest.mark.parametrize("seed", range(6))
def test_the_result_is_the_same_at_any_width(seed):
    needed = set(random.Random(seed).sample(DELETABLE, 20))
    assert [walked(needed, jobs)[0] for jobs in (1, 2, 7)] == [needed] * 3


@pytest.mark.parametrize(
    "needed", [set(), set(DELETABLE), set(DELETABLE[20:])], ids=["wins", "losses", "both"]
)
def test_a_second_worker_follows_a_streak_either_way(needed):
    assert walked(needed, 2)[1] <= 0.6 * walked(needed, 1)[1]


def test_a_limit_counts_wins_and_losses_alike():
    assert set(DELETABLE) - walked({5}, 3, limit=3)[0] == {4, 6}


def test_nothing_is_left_running_when_the_time_is_up():
    def progressed(current_pass):
        if reducer.tester.runs == 6:
            raise OutOfTime

    oracle = TimedOracle(lambda trace: True, 4)
    reducer = plain_reducer(plain_trace(45, 0), oracle)
    reducer.hooks = Hooks(progressed=progressed)
    with pytest.raises(OutOfTime):
        reducer.offer(deletions(DELETABLE))
    assert not oracle.running
    assert reducer.best.call_count < 45


def test_a_flaky_failure_is_judged_by_many_runs():
    needed = set(DELETABLE[::4])
    reducer = plain_reducer(plain_trace(45, 0), FakeOracle(lambda c: 0.5 * (needed <= ids_of(c)), jobs=2))
    reducer.tester.estimate(reducer.best)
    reducer.offer(deletions(DELETABLE))
    assert needed <= ids_of(reducer.best)
    assert len(ids_of(reducer.best) & set(DELETABLE)) <= len(needed) + 5


def test_parameters_dropped_ahead_of_time_keep_their_arguments_in_step():
    text = "kernel void f(global int *x, global int *y, global int *z) { x[0] = 1; y[0] = 77; z[0] = 2; }"
    trace = t.trace_of([t.kernel(text), t.argument("a"), t.argument("b", 1), t.argument("a", 2), t.launch()])
    results = []
    for jobs in (1, 6):
        reducer = reducer_for(trace, lambda c: "y[0] = 77" in source_text(named(c, "Source")[0]), jobs=jobs)
        reducer.run(source.reduce_source)
        assert [(c["arg_index"], c.uses) for c in named(reducer.best, "SetKernelArg")] == [(0, ("k", "b"))]
        results.append(source_text(named(reducer.best, "Source")[0]))
    assert results == ["kernel void f(global int *y) {\n    y[0] = 77;\n}\n"] * 2
