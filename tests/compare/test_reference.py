"""The goal that one answer differs from the reference's."""

from dataclasses import replace

import numpy as np
import pytest

from clmin.api import host
from clmin.api.constants import CL
from clmin.compare.answers import WrongData, WrongOutput, WrongStatus
from clmin.compare.comparable import observable
from clmin.compare.comparison import Tolerance
from clmin.compare.reference import DiffersFromReference
from clmin.errors import DidNotFail
from clmin.pending import Pending
from clmin.replay.encoding import Mode
from clmin.run.experiment import Ending
from clmin.run.runner import Conditions
from clmin.trace.dependencies import without
from clmin.trace.failure import Failure, FailureKind
from tests.check import traces as t
from tests.compare.fakes import FLOATS, ONE_LAUNCH, Driver, Drivers, on, recorded

TRACE, USUAL, NEW_ID = recorded(ONE_LAUNCH), Conditions(), 1000
READ = TRACE.calls[-1].id
FIFTH = WrongData(READ, Tolerance("int"), 5)
RIGHT, WRONG = Driver(1), Driver(7)
ODD = CL.INVALID_OPERATION


class Pursuit:
    def __init__(self, suspect, reference=RIGHT, focus=FIFTH, trace=TRACE):
        self.drivers, self._trace = Drivers(suspect), trace
        self.goal = DiffersFromReference(self.drivers.add("one", reference), focus, trace)

    def test(self, trace=None, conditions=USUAL):
        return self.goal.test(self.drivers.runner, trace or self._trace, conditions).result()

    def ending_on(self, driver):
        witness = self.drivers.add("other", driver)
        return Ending.of(self.goal.test_on(self.drivers.runner, witness, self._trace, USUAL).result())

    def conclude(self):
        return self.goal.conclude(self.drivers.runner, self._trace, USUAL, NEW_ID)


def at(index, value):
    return Driver(np.where(np.arange(256) == index, value, 1))


def refusing(code, part="Read"):
    return Driver(status=on(part, code))


def test_the_wrong_value_is_a_failure_in_its_read_and_is_remembered():
    pursuit = Pursuit(WRONG)
    assert pursuit.goal.mismatch_in(TRACE) is None
    seen, wrong = pursuit.test(), pursuit.goal.mismatch_in(TRACE)
    assert (seen.failure, seen.call_ids) == (
        Failure(FailureKind.MISMATCH, call="clEnqueueReadBuffer"),
        (READ,),
    )
    assert (wrong.of, wrong.got, wrong.expected, wrong.index, wrong.type) == ("data", 7, 1, 5, "int")
    assert (wrong.differing, wrong.compared, wrong.kernel, wrong.reference) == (256, 256, "f", "one 1")


@pytest.mark.parametrize("suspect", [RIGHT, at(4, 7)], ids=["right", "another value"])
def test_nothing_else_is_the_failure(suspect):
    pursuit = Pursuit(suspect)
    assert pursuit.test().passed and pursuit.goal.mismatch_in(TRACE) is None


def test_a_candidate_without_the_read_passes_unrun():
    pursuit = Pursuit(WRONG)
    assert pursuit.test(without(TRACE, {READ})).passed and not pursuit.drivers.runs


@pytest.mark.parametrize("part", ["NDRange", "Flush"], ids=["before", "after"])
def test_a_crash_stays_a_crash_and_on_the_reference_it_decides_nothing(part):
    trace, dying = recorded(ONE_LAUNCH, t.call("clFlush")), on(part, True)
    assert Pursuit(Driver(7, dies=dying)).test(trace).failure.kind is FailureKind.SIGNAL
    seen = Pursuit(WRONG, Driver(dies=dying)).test(trace)
    assert not seen.failed and seen.problem.startswith("on one 1: SIGSEGV")


def test_a_read_that_is_refused_decides_nothing():
    assert Ending.of(Pursuit(refusing(ODD)).test()) is Ending.OTHER
    assert Ending.of(Pursuit(WRONG, refusing(ODD)).test()) is Ending.OTHER


def test_an_edit_that_leaves_the_value_undefined_loses_the_failure():
    assert (
        Pursuit(WRONG, Driver(lambda step: 1 + (Mode.PERTURB_MEMORY in step.conditions.mode))).test().passed
    )


@pytest.mark.parametrize(("call", "passes"), [("atomic_inc(p)", True), ("p[0]++", False)])
def test_only_a_candidate_with_atomics_is_run_in_reverse(call, passes):
    trace = recorded(t.kernel(f"kernel void f(global int *p) {{ {call}; }}"), ONE_LAUNCH[1:])
    assert Pursuit(WRONG, Driver(lambda step: 1 + ("#define" in step.source))).test(trace).passed == passes


def test_earlier_reads_do_not_take_the_room_of_the_wrong_one():
    trace = recorded(t.read("b"), ONE_LAUNCH)
    focus = WrongData(trace.calls[-1].id, Tolerance("int"))
    assert Pursuit(Driver(7, room=1), Driver(room=1), focus, trace).test().failed


def test_only_the_driver_in_doubt_gets_a_cold_cache_and_a_limit_on_spinning():
    given = []

    def noting(value):
        return Driver(
            lambda step: given.append((step.conditions.cold, step.conditions.spin_seconds)) or value
        )

    Pursuit(noting(7), noting(1)).test(conditions=Conditions(cold=True, spin_seconds=2))
    assert given == [(True, 2), (False, 0), (False, 0)]


@pytest.mark.parametrize(
    ("simulator", "reference", "fails", "is_asked"),
    [
        (WRONG, RIGHT, False, False),
        (RIGHT, RIGHT, True, True),
        (RIGHT, WRONG, False, True),
        (Driver(dies=True), RIGHT, True, True),
    ],
)
def test_a_stand_in_can_refuse_a_candidate_but_not_accept_it(simulator, reference, fails, is_asked):
    pursuit = Pursuit(WRONG, reference)
    pursuit.goal.stand_in = pursuit.drivers.add("oclgrind", simulator)
    assert pursuit.test(conditions=Conditions(primed=True)).failed == fails
    assert ("one" in pursuit.drivers.runs) == is_asked


def test_a_stand_in_is_asked_only_for_a_new_build_in_the_search():
    for conditions, runs in ((USUAL, 0), (Conditions(primed=True), 1)):
        pursuit = Pursuit(WRONG)
        pursuit.goal.stand_in = pursuit.drivers.add("oclgrind", RIGHT)
        assert pursuit.test(conditions=conditions).failed and pursuit.test(conditions=conditions).failed
        assert pursuit.drivers.runs["oclgrind"] == runs


@pytest.mark.parametrize(
    ("mine", "theirs", "fails"),
    [(ODD, 0, True), (CL.INVALID_VALUE, 0, False), (ODD, ODD, False), (0, 0, False)],
)
def test_a_wrong_code_stays_the_same_pair(mine, theirs, fails):
    seen = Pursuit(refusing(mine), refusing(theirs), WrongStatus(READ, ODD, 0)).test()
    assert seen.failed == fails and not (fails and seen.problem)


def test_a_valid_call_that_is_refused_may_not_become_an_invalid_one():
    invalid = TRACE.with_changes({READ: TRACE.calls[-1].with_args(offset=1024)})
    assert not Pursuit(refusing(ODD), focus=WrongStatus(READ, ODD, 0)).test(invalid).failed


@pytest.mark.parametrize(
    ("is_replaced", "printed", "fails"), [(True, "b", True), (True, "", False), (False, "", True)]
)
def test_a_wrong_line_may_not_become_a_missing_one(is_replaced, printed, fails):
    seen = Pursuit(Driver(prints=printed), Driver(prints="a"), WrongOutput(is_replaced)).test()
    assert (seen.failed, seen.call_ids) == (fails, ())


@pytest.mark.parametrize(
    ("focus", "witness", "ending"),
    [
        (FIFTH, RIGHT, Ending.PASSES),
        (FIFTH, at(4, 7), Ending.PASSES),
        (FIFTH, at(5, 2), Ending.FAILS),
        (FIFTH, Driver(dies=True), Ending.OTHER),
        (WrongData(READ, Tolerance("int", slack=1), 5), at(5, 2), Ending.PASSES),
        (WrongData(READ, Tolerance("int"), 5, least_error=1), at(5, 2), Ending.FAILS),
        (WrongStatus(READ, ODD, 0), RIGHT, Ending.PASSES),
        (WrongStatus(READ, ODD, 0), refusing(CL.INVALID_VALUE), Ending.FAILS),
        (WrongOutput(True), Driver(prints="a"), Ending.PASSES),
        (WrongOutput(True), Driver(prints=""), Ending.FAILS),
    ],
)
def test_a_witness_passes_only_with_the_references_answer(focus, witness, ending):
    assert Pursuit(WRONG, Driver(prints="a"), focus).ending_on(witness) is ending


def test_a_witness_cannot_agree_with_a_reference_that_gave_no_answer():
    assert Pursuit(WRONG, Driver(dies=True)).ending_on(RIGHT) is Ending.OTHER


def test_the_reference_passes_unrun():
    pursuit = Pursuit(WRONG)
    seen = pursuit.goal.test_on(pursuit.drivers.runner, pursuit.goal.reference, TRACE, USUAL).result()
    assert seen.passed and not pursuit.drivers.runs


@pytest.mark.parametrize(
    ("index", "is_padded", "first", "count"),
    [(0, False, 0, 1), (5, False, 5, 1), (None, False, 0, 256), (None, True, 5, 1)],
)
def test_the_repro_checks_the_one_value_unless_that_moves(index, is_padded, first, count):
    trace, right = recorded(t.kernel(FLOATS), ONE_LAUNCH[1:], t.finish()), np.arange(1, 257, dtype="f4")
    focus, first_wrong = (
        WrongData(READ, Tolerance("float", 0.01, 0.5, is_padded), index),
        1 if index == 0 else 6,
    )
    concluded = Pursuit(Driver(right + 9 * (right == first_wrong)), Driver(right), focus, trace).conclude()
    *_, read, check = concluded.trace.calls
    assert (read.id, check.id, check.function) == (READ, NEW_ID, host.EXPECT)
    assert (check["from"].name, check["from"].offset) == (read["ptr"].name, 4 * first) and read["ptr"].name
    assert check["data"].content() == right[first : first + count].tobytes()
    assert list(map(check.text, ("type", "tolerance", "slack", "constants"))) == ["float", "0.01", "0.5", ""]
    wrong = concluded.mismatch
    assert (wrong.got, wrong.expected, wrong.tolerance, wrong.slack) == (
        first_wrong + 9,
        first_wrong,
        0.01,
        0.5,
    )


def test_the_answer_to_a_query_is_spelled():
    asked = t.call(
        "clGetMemObjectInfo", memobj="a", param_name="CL_MEM_TYPE", param_value_size=4, param_value=True
    )
    trace = observable(recorded(asked), None)
    wrong, right = (Driver(query=n.to_bytes(4, "little")) for n in (7, CL.MEM_OBJECT_BUFFER))
    concluded = Pursuit(wrong, right, WrongData(trace.calls[-1].id, Tolerance("uint"), 0), trace).conclude()
    found = concluded.mismatch
    assert (found.query, found.got, found.expected) == ("CL_MEM_TYPE", 7, "CL_MEM_OBJECT_BUFFER")
    assert concluded.trace.calls[-1].text("constants")


def test_the_repro_ends_by_demanding_the_references_code():
    trace = recorded(ONE_LAUNCH, t.finish())
    concluded = Pursuit(refusing(ODD), focus=WrongStatus(READ, ODD, 0), trace=trace).conclude()
    demanded, wrong = concluded.trace.calls[-1], concluded.mismatch
    assert (demanded.id, demanded.status, demanded.expected) == (READ, ODD, 0)
    assert (wrong.of, wrong.got, wrong.expected) == ("status", "CL_INVALID_OPERATION", "CL_SUCCESS")


def test_a_refused_build_is_known_by_its_first_error_and_keeps_its_log():
    trace, code = recorded(t.source(), t.build()), CL.BUILD_PROGRAM_FAILURE
    build, refusing_it = trace.calls[-1].id, Driver(status=on("Build", code), log="error: no luck")
    pursuit = Pursuit(refusing_it, RIGHT, WrongStatus(build, code, 0), trace)
    assert "no luck" in pursuit.test().failure.diagnostic and pursuit.conclude().build_log == "error: no luck"
    accepting = Pursuit(Driver(log="fine"), refusing_it, WrongStatus(build, 0, code), trace)
    assert accepting.conclude().build_log is None


def test_the_check_is_made_where_and_as_often_as_the_read():
    trace = recorded(ONE_LAUNCH[:-1], t.read(thread=1, loop="rounds", times=3))
    *_, read, check = (
        Pursuit(WRONG, focus=WrongData(READ, Tolerance("int")), trace=trace).conclude().trace.calls
    )
    assert read.loop and (check.thread, check.loop) == (read.thread, read.loop)
    assert len(check["data"].content()) > 4


def test_a_run_that_did_not_end_does_not_make_a_line_undefined():
    reference = Driver(prints="a", dies=lambda step: Mode.PERTURB_MEMORY in step.conditions.mode)
    assert Pursuit(Driver(prints="b"), reference, WrongOutput()).test().failed


def test_the_repro_demands_the_line():
    concluded = Pursuit(Driver(prints="b"), Driver(prints="a"), WrongOutput()).conclude()
    check, wrong = concluded.trace.calls[-1], concluded.mismatch
    assert (check.id, check.function, check.text("line")) == (NEW_ID, host.EXPECT_OUTPUT, "a")
    assert (wrong.of, wrong.got, wrong.expected) == ("output", "b", "a")


def test_a_conclusion_waits_for_an_answer_that_is_wrong_by_chance_but_not_for_ever():
    assert Pursuit(Driver(lambda step: 7 if step.run == 9 else 1)).conclude().mismatch.got == 7
    with pytest.raises(DidNotFail, match="no longer disagree"):
        Pursuit(RIGHT).conclude()


def test_a_cancelled_candidate_stops_both_its_runs():
    pursuit, stopped = Pursuit(WRONG), []
    runner = pursuit.drivers.runner
    runner.replay = lambda trace, given: Pending(
        None, lambda: stopped.append(given.environment.get("DRIVER"))
    )
    pursuit.goal.test(runner, TRACE, USUAL).cancel()
    assert stopped == [None, "one"]


def test_an_invalid_call_stays_the_failure_while_it_breaks_the_same_rule():
    invalid = TRACE.with_changes({READ: TRACE.calls[-1].with_args(offset=1024)})
    pursuit = Pursuit(RIGHT, refusing(CL.INVALID_VALUE), WrongStatus(READ, 0, CL.INVALID_VALUE), invalid)
    assert pursuit.test().failed and not pursuit.test(TRACE).failed


def test_a_stand_in_gets_only_a_moment():
    pursuit, limits = Pursuit(WRONG), []
    simulator = Driver(lambda step: limits.append(step.conditions.total_seconds) or 1)
    pursuit.goal.stand_in = pursuit.drivers.add("oclgrind", simulator)
    assert pursuit.test(conditions=replace(USUAL, primed=True)).failed and limits == [1]
