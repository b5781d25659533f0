"""The result must pass where the original does."""

from dataclasses import dataclass

import pytest

from clmin.compare.control import Controls
from clmin.output.work_directory import WorkDirectory
from clmin.pipeline.reduce import reduce
from clmin.reduce import drift
from clmin.reduce.reducer import Hooks
from clmin.reproduce.hosts import reproduce_on_hosts
from clmin.run.budget import Budget
from clmin.run.options import ShrinkOptions
from clmin.search.oracle import ReplayOracle
from tests.check import traces as t
from tests.pipeline.fakes import CRASH, FakeRunner, crashed_trace

TRACE = crashed_trace(*[t.read("b"), t.marker()] * 10, t.call("clUnloadCompiler"), t.write(), t.finish())


def has(trace, name):
    return any(call.name == name for call in trace.calls)


@dataclass(eq=False)
class FakeWitness:
    passes: object
    name: str = "fake"
    runs: int = 0
    is_simulator = False

    def replay(self, runner, trace, conditions):
        self.runs += 1
        return FakeRunner(lambda *_: None if self.passes(trace) else CRASH).replay(trace, conditions)


@pytest.fixture
def shrunk(tmp_path):
    def run(*witnesses):
        runner = FakeRunner(lambda trace, *_: CRASH if has(trace, "clUnloadCompiler") else None)
        with WorkDirectory(tmp_path / "repro") as work:
            baseline, runner = reproduce_on_hosts(TRACE, runner, None, work.save_other)
            controls = Controls(baseline, runner, others=witnesses)
            oracle = ReplayOracle(baseline, runner, runner, work, None, controls)
            return reduce(baseline, oracle, ShrinkOptions(), Hooks(), Budget()).case()

    return run


@pytest.mark.parametrize("first_check", [0, 1000], ids=["on the way", "at the end"])
def test_a_drift_is_undone_and_the_search_goes_on(shrunk, first_check, monkeypatch):
    monkeypatch.setattr(drift, "_FIRST_CHECK_SECONDS", first_check)
    free = shrunk()
    assert not has(free.trace, "clFinish") and free.control is None
    held = shrunk(witness := FakeWitness(lambda trace: has(trace, "clFinish")))
    assert has(held.trace, "clFinish") and held.control is witness
    assert held.trace.call_count == free.trace.call_count + 1


def test_without_a_drift_a_quick_search_costs_two_runs_of_the_control(shrunk, monkeypatch):
    monkeypatch.setattr(drift, "_FIRST_CHECK_SECONDS", 1000)
    assert shrunk(witness := FakeWitness(lambda trace: True)).control is witness and witness.runs == 2


def test_a_driver_on_which_the_original_fails_is_no_control(shrunk):
    wrong, right = FakeWitness(lambda trace: trace.call_count < 10), FakeWitness(lambda trace: True)
    assert shrunk(wrong).control is None and shrunk(wrong, right).control is right


def test_a_control_that_passed_by_luck_is_dropped(shrunk):
    answers = iter([True])
    case = shrunk(FakeWitness(lambda trace: next(answers, False)))
    assert case.control is None and case.trace.call_count == shrunk().trace.call_count
