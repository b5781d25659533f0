"""Properties of the whole search, on seeded traces and oracles. The harness checks every candidate."""

import math
import random
import zlib

import pytest

from clmin.api.table import FUNCTIONS
from clmin.errors import DidNotFail
from clmin.reduce.order import is_simpler
from clmin.reduce.reducer import Backtracked
from clmin.reduce.search import DELETING_PASSES, DELETION_ALONE, search
from clmin.trace.dependencies import without
from clmin.trace.model import new_call
from tests.check import traces as t
from tests.reduce import flaky
from tests.reduce.fakes import FakeOracle, hidden_causes, ids_of, plain_reducer, plain_trace, with_setup
from tests.reduce.harness import ON_DRIVER_THREAD, reducer_for


def random_trace(rng):
    lines = t.kernel()
    for i in range(rng.randrange(5, 20)):
        q, (mem, other) = rng.choice(["q", "q2", "ooo"]), rng.sample(["a", "b"], 2)
        on_q = {"command_queue": q}
        steps = [
            [t.write(mem, q), t.finish(q)],
            [t.read(mem, q)],
            [t.copy(mem, other, signal=f"e{i}", **on_q), t.wait_for(f"e{i}")],
            [t.empty(f"m{i}"), t.write(f"m{i}", q, blocking=1), t.read(f"m{i}"), t.release(f"m{i}")],
            [
                t.map_buffer(f"p{i}", mem=mem, **on_q),
                t.store(f"p{i}"),
                t.unmap(f"p{i}", mem, **on_q),
                t.finish(q),
            ],
            [t.argument(mem), t.launch(q), t.finish(q)],
            [t.call("clRetainMemObject", memobj=mem), t.release(mem)],
            [t.user_event(f"u{i}"), t.marker(q, wait=[f"u{i}"]), t.set_status(f"u{i}"), t.finish(q)],
        ]
        lines += rng.choice(steps)
    return t.trace_of([*lines, t.call("clFlush")])


def random_predicate(rng, trace, is_monotone):
    """Unless monotone, a third of the traces that hold the needed calls pass all the same."""
    needed = {call.id for call in [*rng.sample(trace.calls, rng.randrange(4)), trace.calls[-1]]}

    def bucket(candidate):
        return zlib.crc32(repr(sorted(ids_of(candidate) & ids_of(trace))).encode()) % 3

    unlucky = None if is_monotone else (bucket(trace) + 1) % 3
    return lambda candidate: needed <= ids_of(candidate) and bucket(candidate) != unlucky


def assert_one_minimal(reducer, fails):
    best = reducer.best
    assert fails(best)
    for call in best.calls:
        smaller = reducer.guard.admit(without(best, {call.id}), best)
        assert not (smaller and is_simpler(smaller, best) and fails(smaller)), call


@pytest.mark.parametrize("seed", range(40))
def test_deletion_ends_one_minimal_and_the_same_at_any_width(seed):
    rng = random.Random(seed)
    trace = random_trace(rng)
    fails = random_predicate(rng, trace, is_monotone=seed % 2)
    results = []
    for jobs in (1, 2, 5):
        reducer = reducer_for(trace, fails, ON_DRIVER_THREAD if seed % 4 > 1 else None, jobs)
        search(reducer, DELETION_ALONE)
        assert_one_minimal(reducer, fails)
        results.append([(call.name, call.args, call.loop) for call in reducer.best.calls])
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("seed", range(100, 120))
def test_the_whole_search_ends_one_minimal_and_the_same_at_any_width(seed):
    rng = random.Random(seed)
    trace = random_trace(rng)
    fails = random_predicate(rng, trace, is_monotone=seed % 2)
    results = []
    for jobs in (1, 3):
        reducer = reducer_for(trace, fails, ON_DRIVER_THREAD if seed % 4 > 1 else None, jobs)
        search(reducer)
        assert_one_minimal(reducer, fails)
        results.append([(call.name, call.args, call.loop) for call in reducer.best.calls])
    assert results[0] == results[1]


@pytest.mark.parametrize("causes", [1, 3, 8])
def test_hidden_causes_cost_little_more_than_the_least_possible(causes):
    trace = plain_trace(2000, causes)
    needed = with_setup(trace, hidden_causes(trace, causes, causes))
    reducer = plain_reducer(trace, FakeOracle(lambda candidate: needed <= ids_of(candidate)))
    search(reducer, DELETION_ALONE)
    assert ids_of(reducer.best) == needed
    attempts = {name: statistics.attempts for name, statistics in reducer.statistics.items()}
    deleting = sum(attempts.get(shrink_pass.__name__, 0) for shrink_pass in DELETING_PASSES)
    assert deleting <= 1.5 * math.log2(math.comb(2000, causes))
    assert attempts["roll_repeats"] == 0


@pytest.mark.parametrize("place", [10, 700, 1990])
def test_a_rare_call_is_suspected_first(place):
    trace = plain_trace(2000, 0)
    trace = trace.with_changes({place: new_call(place, FUNCTIONS["clUnloadCompiler"])})
    needed = with_setup(trace, [place])
    reducer = plain_reducer(trace, FakeOracle(lambda candidate: needed <= ids_of(candidate)))
    search(reducer, DELETION_ALONE)
    assert ids_of(reducer.best) == needed
    assert reducer.statistics["bisect_calls"].attempts < math.log2(2000) - 2


@pytest.mark.parametrize("scenario", flaky.SCENARIOS, ids=str)
def test_a_flaky_failure_is_kept_and_its_rate_does_not_decay(scenario):
    for seed in range(4):
        outcome = flaky.shrink(scenario, plain_trace(200, seed), causes=2, seed=seed, jobs=1 + seed % 2)
        assert outcome.rate >= scenario.rate
        assert outcome.calls <= 12  # of 200; 7 or 8 are needed, and a test of chance may keep a few more


def test_it_goes_back_when_the_best_trace_stops_failing():
    trace = plain_trace(100, 0)
    needed = with_setup(trace, [50])
    stray = [True]

    def chance(candidate):
        return needed <= ids_of(candidate)

    oracle = FakeOracle(chance)
    honest, lucky = oracle.start, FakeOracle(lambda candidate: 1).start
    oracle.start = lambda c: lucky(c) if not chance(c) and stray and stray.pop() else honest(c)
    reducer = plain_reducer(trace, oracle)
    search(reducer, DELETION_ALONE)
    assert not stray
    assert ids_of(reducer.best) == needed


def test_a_rate_that_was_set_too_high_is_measured_again():
    reducer = plain_reducer(plain_trace(20, 0), FakeOracle(lambda candidate: 0.05))
    reducer.tester.estimate(reducer.best)
    reducer.rate.bound = 0.8
    with pytest.raises(Backtracked):
        reducer.audit(1)
    assert reducer.rate.bound < 0.1


def test_a_failure_that_never_returns_is_reported():
    with pytest.raises(DidNotFail, match="too rare"):
        search(plain_reducer(plain_trace(20, 0), FakeOracle(lambda candidate: 0)))


@pytest.mark.parametrize("seed", range(10))
def test_a_certain_failure_is_not_traded_for_a_flaky_one(seed):
    trace = plain_trace(100, seed)
    cause, wait = hidden_causes(trace, 2, seed)
    needed = with_setup(trace, [cause])

    def chance(candidate):
        return (needed <= ids_of(candidate)) * (1 if wait in ids_of(candidate) else 0.5)

    reducer = plain_reducer(trace, FakeOracle(chance, seed))
    search(reducer)
    assert ids_of(reducer.best) == {*needed, wait}
    assert not reducer.rate.is_flaky


@pytest.mark.parametrize("seed", range(4))
def test_a_failure_made_certain_by_many_chances_stays_likely(seed):
    outcome = flaky.shrink(flaky.Scenario(0.9999, repeats=60), plain_trace(300, seed), causes=1, seed=seed)
    assert outcome.is_exact
    assert outcome.rate > 0.9
