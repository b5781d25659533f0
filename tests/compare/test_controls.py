"""Which witnesses become controls, and when one may refuse a candidate."""

import pytest

from clmin.compare.control import Controls
from clmin.failure.classify import Observation
from clmin.failure.target import Target
from clmin.replay.outcome import Outcome
from clmin.run.baseline import Baseline
from clmin.run.runner import Conditions
from tests.check import traces as t
from tests.compare.fakes import Driver, Drivers, on, recorded, role
from tests.pipeline.fakes import CRASH

ORIGINAL, CANDIDATE = recorded(t.finish()), recorded(t.marker())
PASSES, FAILS, REFUSES_CANDIDATE = Driver(), Driver(dies=True), Driver(dies=on("Marker", True))


def controls_of(scripts, asked=(), known=None, seconds=0, runs_elsewhere=True):
    drivers = Drivers(FAILS)
    drivers.runner.goal.runs_elsewhere = runs_elsewhere
    added = {name: drivers.add(name, script) for name, script in scripts.items()}
    seen, conditions = Observation(CRASH, Outcome(seconds=seconds)), Conditions(fresh=True, cold=True)
    baseline = Baseline(ORIGINAL, Target(CRASH), seen, conditions, None, None)
    given = None if known is None else [added[name] for name in known]
    return Controls(
        baseline, drivers.runner, [added[n] for n in asked], drivers.witnesses, given
    ), drivers.runs


@pytest.mark.parametrize(
    ("scripts", "asked", "chosen"),
    [
        ({"a": PASSES, "b": PASSES}, "", "a"),
        ({"a": FAILS, "b": PASSES, "c": PASSES}, "", "b"),
        ({"a": PASSES, "b": PASSES, "c": FAILS, "d": PASSES}, "bcd", "bd"),
        ({"a": FAILS, "b": PASSES}, "a", "b"),
        ({"a": FAILS, "b": Driver(status=-5)}, "", ""),
    ],
)
def test_all_that_were_asked_for_and_pass_or_else_the_first_other(scripts, asked, chosen):
    controls, runs = controls_of(scripts, asked)
    assert controls.found == []
    assert "".join(map(role, controls.witnesses)) == chosen and controls.found == controls.witnesses
    assert set(runs.values()) == {1}


@pytest.mark.parametrize("known", ["", "b"])
def test_those_that_are_known_are_not_tried(known):
    controls, runs = controls_of({"a": PASSES, "b": PASSES}, "a", known)
    assert "".join(map(role, controls.found)) == "".join(map(role, controls.witnesses)) == known and not runs


def test_a_goal_that_only_the_driver_in_doubt_can_meet_has_none():
    controls, runs = controls_of({"a": PASSES, "b": PASSES}, "a", runs_elsewhere=False)
    assert controls.witnesses == [] and controls.accept(CANDIDATE) and not runs


@pytest.mark.parametrize(
    ("name", "is_asked", "seconds", "limit"),
    [("a", 0, 0, 10), ("a", 0, 3, 30), ("oclgrind", 1, 0, 10), ("oclgrind", 0, 0, 2), ("oclgrind", 0, 3, 3)],
)
def test_a_simulator_that_nobody_asked_for_must_be_quick(name, is_asked, seconds, limit):
    given = set()

    def noting(step):
        how = step.conditions
        given.add((how.total_seconds, how.cold, how.fresh, how.primed))

    assert controls_of({name: Driver(dies=noting)}, [name] * is_asked, seconds=seconds)[0].witnesses
    assert given == {(limit, False, False, name != "oclgrind")}


@pytest.mark.parametrize("refusing", ["a", "b"])
def test_a_candidate_must_pass_on_every_control(refusing):
    controls, _ = controls_of({"a": PASSES, "b": PASSES, refusing: REFUSES_CANDIDATE}, "ab")
    assert controls.accept(ORIGINAL) and not controls.accept(CANDIDATE) and len(controls.witnesses) == 2


def test_a_candidate_that_cannot_run_there_has_not_passed():
    assert not controls_of({"a": Driver(status=on("Marker", -5))})[0].accept(CANDIDATE)


def test_a_control_earns_its_trust_once():
    controls, runs = controls_of({"a": REFUSES_CANDIDATE}, known="a")
    assert not controls.accept(CANDIDATE) and runs["a"] == 1 + 3
    assert not controls.accept(CANDIDATE) and runs["a"] == 1 + 3 + 1


@pytest.mark.parametrize("unlucky", [1, 3])
def test_a_control_on_which_the_original_does_not_always_pass_is_dropped(unlucky):
    controls, _ = controls_of({"a": Driver(dies=lambda step: step.run in (0, unlucky))}, known="a")
    assert controls.accept(CANDIDATE) and controls.witnesses == []


def test_a_control_is_dropped_rather_than_refuse_an_invalid_program():
    controls, _ = controls_of({"a": REFUSES_CANDIDATE})
    assert controls.accept(recorded(t.marker(), t.release("a"), t.read("a"))) and controls.witnesses == []
