"""Which candidates are primed, and the keys of a trace by which that and the caches go."""

from dataclasses import replace

import pytest

from clmin.replay.job import PRIMER_MARK
from clmin.run.priming import Priming, can_prime, primer_for, without_surroundings
from clmin.run.runner import Conditions
from clmin.trace.model import Loop, Thread
from tests.check import traces as t
from tests.compare.fakes import ONE_LAUNCH, Driver, Drivers, recorded


def building(options="", *more):
    return t.trace_of([t.kernel(options=options), t.finish(), *more])


@pytest.mark.parametrize(
    "change",
    [{"id": 99}, {"status": -5}, {"expected": 0}, {"thread": 1}, {"until": 99}, {"loop": Loop("a", 2)}],
    ids=lambda change: next(iter(change)),
)
def test_the_key_tells_apart_what_runs_differently(change):
    trace = building()
    changed = trace.with_calls([*trace.calls[:-1], trace.calls[-1].changed(**change)])
    assert changed.key != trace.key and changed.build_key == trace.build_key


def test_the_key_goes_by_content():
    assert building().key == building().key != building("-w").key
    assert replace(building(), threads={1: Thread(4096)}).key != building().key
    assert building().build_key != building("-w").build_key


def test_only_the_first_run_of_something_new_to_build_is_primed():
    priming, first = Priming(is_always_cold=False), building()
    runs = [first, first, building("", t.read()), building("-w"), t.trace_of([])]
    assert list(map(priming.suits, runs)) == [True, False, False, True, False]
    assert priming.was_primed(first) and not priming.was_primed(runs[2])


def test_where_no_build_reaches_the_cache_each_candidate_is_primed_once():
    priming, first = Priming(is_always_cold=True), building()
    assert list(map(priming.suits, [first, first, building("", t.read())])) == [True, False, True]


def test_a_primer_builds_only_if_it_is_asked_to():
    assert PRIMER_MARK in primer_for(building(), builds=True)
    only_opening = primer_for(t.trace_of([t.finish()]), builds=False)
    assert only_opening and PRIMER_MARK not in only_opening


def test_a_witness_is_spared_the_state_that_most_traces_have_but_no_other():
    def setting(what, name, value):
        return t.call("host.set", what=what, name=name, value=value)

    usual = [setting("limit", "stack", "8388608"), setting("ignore_signal", "SIGPIPE", "")]
    ending = [t.call("host.exit"), t.call("host.teardown")]
    assert can_prime(without_surroundings(building("", *usual, *ending)))
    for needed in ([setting("limit", "as", "1000000")], [*ending, t.finish()]):
        assert without_surroundings(trace := building("", *needed)).calls == trace.calls


@pytest.mark.parametrize(
    ("dies", "primed"),
    [
        (False, [True, True]),
        (lambda step: step.conditions.primed, [True, False, False]),
        (True, [True, False, True]),
    ],
)
def test_a_witness_is_primed_unless_only_that_makes_it_fail(dies, primed):
    runs = {}

    def noting(step):
        runs[step.run] = step.conditions.primed
        return dies(step) if callable(dies) else dies

    drivers = Drivers(Driver())
    drivers.runner.primes = True
    witness = drivers.add("other", Driver(dies=noting))
    endings = [witness.replay(drivers.runner, recorded(*ONE_LAUNCH), Conditions()).result() for _ in range(2)]
    assert list(runs.values()) == primed
    assert [seen.passed for seen in endings] == [dies is not True] * 2
