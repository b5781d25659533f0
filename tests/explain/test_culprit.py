"""Which part of a driver a failure is put down to, on drivers that are plain functions."""

from functools import partial

import pytest

from clmin.api.drivers import Driver, Switch
from clmin.explain.culprit import CulpritSearch
from clmin.failure.classify import Observation
from clmin.pending import Pending
from clmin.replay.outcome import Outcome
from clmin.run.experiment import Ending
from clmin.trace.failure import PASS, Failure, FailureKind
from tests.pipeline.fakes import CRASH

HANG = Failure(FailureKind.HANG)
OLD, NEW, WIDE = Switch("OLD=0", "the old part"), Switch("NEW=0", "the new", 7), Switch("ALL=0", "all")
DRIVER = Driver("d", switches=(Switch("STIR=4"), OLD, NEW, WIDE), llvm_options="LLVM")
PASSES = [f"Pass {number}" for number in range(1, 201)]


def found(ends, version="7.1", needed=None, rule_out=lambda switch: None, says=True):
    """`ends` takes the variables and the passes that run."""

    def start(variables):
        run = PASSES[: int(variables.get("LLVM", "=999").partition("=")[2])]
        lines = (f"BISECT: running pass ({i}) {name} on function (secret)\n" for i, name in enumerate(run, 1))
        seen = Observation(ends(variables, run) or PASS, Outcome(output="".join(lines) * says))
        return Pending(lambda: seen)

    search = CulpritSearch(start, partial(Ending.of, is_target=CRASH.__eq__), 2, rule_out)
    return search.find(DRIVER, version, needed or {})


def without(*names):
    return lambda variables, run: variables.keys().isdisjoint(names) and CRASH


def test_the_narrowest_switch_is_named_and_those_before_it_are_ruled_out():
    useless = []
    culprit = found(without("STIR", "NEW", "ALL"), rule_out=useless.append)
    assert (culprit.kind, culprit.name, useless) == ("switch", "NEW=0", [OLD])
    assert culprit.evidence == "repro.c passes with NEW=0, which turns off the new."


@pytest.mark.parametrize("given", [{"version": "6.0"}, {"version": "main"}, {"needed": {"NEW": "2"}}])
def test_a_switch_that_may_mean_something_else_here_is_not_named(given):
    assert found(without("NEW"), **given) is None


def test_one_lucky_run_or_another_failure_names_nothing():
    luck = iter([None])
    assert found(lambda variables, run: next(luck, CRASH)) is None
    assert found(lambda variables, run: HANG if "OLD" in variables else CRASH) is None


@pytest.mark.parametrize("name", ["Pass 1", "Pass 77", "Pass 200"])
def test_bisection_finds_the_first_pass_that_brings_the_failure(name):
    culprit, number = found(lambda variables, run: name in run and CRASH), int(name.split()[1])
    assert (culprit.kind, culprit.name) == ("pass", name)
    assert f"LLVM=-opt-bisect-limit={number - 1}, and fails with {number}," in culprit.evidence
    assert "secret" not in culprit.evidence


def test_no_pass_is_named_without_a_clean_edge():
    assert found(lambda variables, run: CRASH) is None
    assert found(lambda variables, run: CRASH if len(run) > 150 else len(run) > 50 and HANG) is None
    assert found(lambda variables, run: len(run) > 50 and CRASH, says=False) is None
