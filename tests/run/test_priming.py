"""Which candidates are primed, and the keys of a trace by which that and the caches go."""

from dataclasses import replace

import pytest

from clmin.replay.job import PRIMER_MARK
from clmin.run.priming import Priming, primer_for
from clmin.trace.model import Loop, Thread
from tests.check import traces as t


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


def test_a_trace_that_builds_nothing_has_no_primer():
    assert PRIMER_MARK in primer_for(building())
    assert not primer_for(t.trace_of([t.finish()]))
