"""When a workaround, an edge or a regression is claimed, with a fake driver."""

import random
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from clmin.compare.witnesses import Witness
from clmin.explain.explainer import Recording
from clmin.explain.regression import History, history
from clmin.failure.rate import Rate
from clmin.hosts.other_drivers import OtherListing
from clmin.output.workaround import things_to_do, write_workaround
from clmin.pending import Pending
from clmin.pipeline.explain import explain, marked
from clmin.pipeline.render import Case, render
from clmin.pipeline.verify import Verification, verify
from clmin.render.result import Edge, Regression
from clmin.replay.devices import Device, Platform
from clmin.replay.pool import HostGone
from clmin.run.budget import Budget
from clmin.run.experiment import Ending, Experiment
from clmin.run.runner import Conditions
from clmin.run.surroundings import Surroundings
from clmin.trace.failure import Failure, FailureKind
from clmin.trace.model import Description
from tests.check import traces as t
from tests.pipeline.fakes import CRASH, FakeRunner, crashed_trace

SHRUNK = crashed_trace(t.write())
RECORDING = crashed_trace(t.write("b"), t.finish(), t.marker("q2"), t.write())
BLOCKING, FINISH = "Make each clEnqueueWriteBuffer blocking", "Call clFinish after each clEnqueueWriteBuffer"


def rules_in(trace):
    return tomllib.loads(setting.text("value")) if (setting := trace.setting("workaround")) else {}


def has_open_write(trace):
    rules = rules_in(trace)
    return "clEnqueueWriteBuffer" not in (*rules.get("finish_after", ()), *rules.get("blocking", ()))


def is_recording(trace):
    return any(call.name == "clEnqueueMarkerWithWaitList" for call in trace.calls)


class FakeApplication:
    obstacle, seconds = "", 1

    def __init__(self, passes):
        self._passes = passes

    def experiment(self, is_flaky):
        return Experiment()

    def trial(self, rules):
        return Pending(lambda: Ending.PASSES if self._passes(rules) else Ending.FAILS)


def explained(driver, shrunk=SHRUNK, is_flaky=False, budget=None, passes=None, failure=CRASH, others=()):
    runner = FakeRunner(lambda trace, conditions, host: driver(trace, conditions))
    recording = Recording(
        RECORDING, lambda: RECORDING, Conditions(), None, passes and FakeApplication(passes)
    )
    case = Case(shrunk, failure, rate=Rate(is_flaky))
    return explain(case, recording, runner, Conditions(), budget or Budget(), others=others)


def held(explanation):
    return {each.change: each.on_recording for each in explanation.workarounds}


def test_only_what_avoids_the_failure_is_kept():
    found = explained(lambda trace, _: has_open_write(trace) and CRASH)
    assert (held(found), found.extent) == ({BLOCKING: True, FINISH: True}, "fully")


@pytest.mark.parametrize(("on_recording", "listed"), [(CRASH, {}), (None, {BLOCKING: False, FINISH: False})])
def test_the_recording_must_fail_without_the_change_and_pass_with_it(on_recording, listed):
    found = explained(
        lambda trace, _: on_recording if is_recording(trace) else has_open_write(trace) and CRASH
    )
    assert held(found) == listed
    assert all("did not fail" in each.note for each in found.workarounds)


def test_the_application_has_the_last_word(tmp_path):
    found = explained(
        lambda trace, _: has_open_write(trace) and CRASH, passes=lambda rules: rules.finish_after
    )
    assert [(each.change, each.on_application) for each in found.workarounds] == [
        (FINISH, True),
        (BLOCKING, False),
    ]
    (tmp_path / "workaround.toml").write_text("mine")
    written = write_workaround(tmp_path, found, CRASH, (Description("d"), Description(driver_version="1")))
    assert tomllib.loads((tmp_path / "workaround.toml").read_text()) == {
        "platform": "d",
        "versions": ["1"],
        "finish_after": ["clEnqueueWriteBuffer"],
    }
    assert (tmp_path / "workaround-1.toml").read_text() == "mine"
    said = "\n".join(map("\n".join, things_to_do(found, written, tmp_path, ["./app", "a b"])))
    assert said.endswith("workaround.toml -- ./app 'a b'") and BLOCKING not in said


def test_with_no_workaround_it_says_so_and_names_a_driver_that_the_application_passes_on(tmp_path):
    def driver(name):
        how = OtherListing(Pending(list), icd=Path(f"/{name}.icd"))
        return Witness(how, Platform(name, "1", [Device(2, "cpu", "1", "1")]))

    others = [driver("bad"), driver("good")]
    found = explained(lambda *_: CRASH, passes=lambda rules: "good" in str(rules.environment), others=others)
    ((first, second, third),) = things_to_do(found, None, tmp_path, [])
    assert "No workaround was found" in first and "Use good 1" in second
    assert third == "  Set OCL_ICD_VENDORS=/good.icd."


def test_a_change_that_passes_on_one_layout_of_a_damaged_heap_is_none():
    damage = Failure(FailureKind.SIGNAL, "SIGABRT", heap_corruption=True)

    def driver(trace, conditions):
        is_hidden = rules_in(trace).get("blocking") and "MALLOC_MMAP_THRESHOLD_" not in conditions.environment
        return None if is_hidden or rules_in(trace).get("finish_after") else damage

    assert held(explained(driver, failure=damage)) == {FINISH: True}


def test_another_failure_is_no_way_round():
    assert not held(explained(lambda trace, _: CRASH if has_open_write(trace) else Failure(FailureKind.HANG)))


def test_a_second_failure_that_only_the_shrunk_trace_has_hides_no_workaround():
    def driver(trace, _):
        return CRASH if has_open_write(trace) else None if is_recording(trace) else Failure(FailureKind.HANG)

    assert held(explained(driver)) == {BLOCKING: True, FINISH: True}


def test_a_cache_that_one_pass_fills_makes_no_other_change_a_workaround():
    warm = set()

    def driver(trace, conditions):
        if has_open_write(trace) and (conditions.cold or is_recording(trace) not in warm):
            return CRASH
        return warm.add(is_recording(trace))

    assert held(explained(driver)) == {BLOCKING: True, FINISH: True}


@pytest.mark.parametrize("seed", range(20))
def test_a_flaky_failure_is_not_avoided_by_luck(seed):
    chance = random.Random(seed).random
    found = explained(lambda trace, _: has_open_write(trace) and chance() < 0.3 and CRASH, is_flaky=True)
    assert held(found) == {BLOCKING: True, FINISH: True} and not found.edges


def test_with_no_time_nothing_is_claimed():
    found = explained(lambda trace, _: None, budget=Budget(end=0))
    assert (found.workarounds, found.edges, found.extent) == ((), {}, "partly")


def test_a_lost_host_does_not_cost_the_result():
    def driver(trace, _):
        if is_recording(trace):
            raise HostGone("lost")
        return has_open_write(trace) and CRASH

    found = explained(driver)
    assert (held(found), found.extent) == ({BLOCKING: False}, "partly")


def test_an_edge_is_found_and_marked():
    def driver(trace, _):
        return any(c.name == "clEnqueueWriteBuffer" and c.number("size") > 600 for c in trace.calls) and CRASH

    shrunk = crashed_trace(t.write(size=1000, offset=8))
    found = explained(driver, shrunk)
    assert list(found.edges.values()) == [Edge("clEnqueueWriteBuffer", "size", 601, 600)]
    before = Verification(render(Case(shrunk, CRASH)))
    text = marked(before, found).repros.c.text
    (remark,) = set(text.splitlines()) - set(before.repros.c.text.splitlines())
    assert remark.strip().endswith("/* size fails from 601; 600 passes */")


@pytest.mark.parametrize(
    ("own", "passes", "expected"),
    [
        ("7.1", {"6.0": True, "5.0": True}, History(Regression("6.0", "7.1"))),
        ("7.1", {"3.1+debian": True, "6.0": False, "5.0": False}, History(Regression("3.1+debian", "5.0"))),
        ("22.3.6", {"22.10.1": True, "9.0": False}, History(fixed_in="22.10.1")),
        ("3.1", {"5.0": True, "6.0": False, "7.1": True}, History(fixed_in="7.1")),
        ("6.0", {"5.0": True, "7.1": True}, History(Regression("5.0", "6.0"), "7.1")),
        ("6.0", {"6.0.0+debian": True, "main": True}, History()),
        ("main", {"6.0": True}, History()),
    ],
)
def test_versions_are_put_in_order(own, passes, expected):
    assert history(own, passes) == expected


@pytest.mark.parametrize(
    ("has_same_code_base", "rate", "there", "expected"),
    [
        (True, 1, 0, True),
        (False, 1, 0, False),
        (True, 0.7, 0, True),
        (True, 0.7, 0.5, False),
        (True, 0.1, 0, False),
    ],
)
def test_a_regression_takes_the_same_driver_and_more_than_luck(has_same_code_base, rate, there, expected):
    about = {"platform": Description("d", "2"), "device": Description("cpu", "2", "2", "platform", 2)}
    case = Case(replace(SHRUNK, descriptions=about), CRASH, rate=Rate(rate < 1))
    how = OtherListing(Pending(list), {"OLD": "1"})
    older = Witness(how, Platform("d", "1", [Device(2, "cpu", "1", "1")]), has_same_code_base)
    chance = random.Random(0).random
    runner = FakeRunner(
        programs=lambda job: chance() < (there if "OLD" in job.environment else rate) and CRASH
    )
    found = verify(render(case), runner, Surroundings({}, {}), [older]).history
    assert found == History(Regression("1", "2") if expected else None)


@pytest.mark.parametrize(
    ("there", "device_type", "fixed_in"),
    [
        (None, 2, "3"),
        (Failure(FailureKind.HANG), 2, "3"),
        (CRASH, 2, None),
        (None, 4, None),
    ],
    ids=["passes", "fails otherwise", "fails again", "on a GPU"],
)
def test_a_fix_is_claimed_only_from_runs_that_compare(there, device_type, fixed_in):
    def version(number):
        how = OtherListing(Pending(list), {"VERSION": number})
        return Witness(how, Platform("d", number, [Device(device_type, "other", number, number)]), True)

    def programs(job):
        return {"3": None, "4": there}.get(job.environment.get("VERSION"), CRASH)

    about = {"platform": Description("d", "2"), "device": Description("cpu", "2", "2", "platform", 2)}
    repros = render(Case(replace(SHRUNK, descriptions=about), CRASH))
    found = verify(repros, FakeRunner(programs=programs), Surroundings({}, {}), [version("3"), version("4")])
    assert found.history.fixed_in == fixed_in
