"""Which difference between drivers is followed, and against which reference."""

from dataclasses import replace

import numpy as np
import pytest

from clmin.api.constants import CL
from clmin.compare.answers import WrongData, WrongOutput, WrongStatus
from clmin.compare.disagreement import Comparer
from clmin.replay.encoding import Mode
from clmin.replay.outcome import Stop
from clmin.run.budget import Budget
from clmin.run.options import GoalOptions
from clmin.trace.failure import PASS
from tests.check import traces as t
from tests.compare.fakes import (
    FAILED_ITS_TEST,
    FLOATS,
    INTS,
    ONE_LAUNCH,
    Driver,
    Drivers,
    last,
    on,
    recorded,
    role,
)

RIGHT, WRONG = Driver(1), Driver(7)
LOST = Driver(dies=on("NDRange", True))
PRINTING = [t.kernel('kernel void f(global int *p) { printf("x"); }'), t.argument("a"), t.launch(group=(8,))]
TO_INTS = "kernel void f(global int *p) { p[0] *= 1.5f; }"


class Comparison:
    def __init__(self, suspect, witnesses, lines=ONE_LAUNCH, ending=FAILED_ITS_TEST, budget=None, **options):
        self.drivers, self.trace = Drivers(suspect), recorded(lines, ending=ending)
        for name, driver in witnesses.items():
            self.drivers.add(name, driver)
        runner, others = self.drivers.runner, self.drivers.witnesses
        self.comparer = Comparer(self.trace, runner, others, GoalOptions(**options), budget or Budget())
        self.found = self.comparer.find()
        self.notes = " ".join([*self.comparer.undefined.values(), *self.comparer.notes])
        self.reference = self.found and role(self.found.goal.reference)
        self.focus = self.found and self.found.goal.focus


def at(index, value, rest=1):
    return np.where(np.arange(256) == index, value, rest)


def launched(text, **how):
    return [t.kernel(text), t.argument("a"), t.launch(**{"group": (8,)} | how), t.read()]


@pytest.mark.parametrize(
    ("witnesses", "followed"),
    [
        ({"one": RIGHT}, "one"),
        ({"one": WRONG}, None),
        ({"one": RIGHT, "two": RIGHT}, "one"),
        ({"one": WRONG, "two": RIGHT}, "two"),
        ({"one": RIGHT, "two": WRONG, "three": WRONG}, None),
        ({"one": RIGHT, "two": WRONG, "three": WRONG, "four": RIGHT}, "one"),
        ({"one": RIGHT, "two 1": WRONG, "two 2": WRONG}, "one"),
        ({"one": RIGHT, "two": LOST, "three": LOST}, "one"),
        ({"one": Driver(2), "two": RIGHT, "three": RIGHT}, "two"),
        ({"oclgrind": RIGHT, "one": WRONG}, None),
        ({"oclgrind": RIGHT, "relative": WRONG}, "oclgrind"),
        ({"relative": RIGHT}, "relative"),
        ({"relative": RIGHT, "one": WRONG}, None),
        ({"relative": RIGHT, "oclgrind": WRONG}, "relative"),
        ({"unoptimised": RIGHT}, "unoptimised"),
        ({"unoptimised": RIGHT, "oclgrind": WRONG}, None),
    ],
)
def test_a_reference_is_followed_unless_it_is_outvoted_or_a_relative_that_ties(witnesses, followed):
    assert Comparison(WRONG, witnesses).reference == followed


@pytest.mark.parametrize(
    ("witnesses", "followed"),
    [
        ({"one": RIGHT}, None),
        ({"one 1": RIGHT, "one 2": RIGHT}, None),
        ({"one": RIGHT, "two": RIGHT}, "one"),
        ({"one": RIGHT, "oclgrind": RIGHT}, "one"),
        ({"oclgrind": RIGHT, "unoptimised": RIGHT}, None),
        ({"one": RIGHT, "two": RIGHT, "oclgrind": WRONG}, None),
        ({"one": RIGHT, "two": RIGHT, "relative": WRONG}, "one"),
        ({"relative": WRONG, "one": RIGHT, "two": RIGHT}, "one"),
        ({"unoptimised": RIGHT, "one": RIGHT}, "one"),
        ({"lost": LOST, "one": RIGHT, "two": RIGHT}, "one"),
    ],
)
def test_an_application_that_exited_0_takes_two_witnesses_and_no_dissent(witnesses, followed):
    assert Comparison(WRONG, witnesses, ending=PASS).reference == followed


def test_an_application_that_exited_0_costs_one_run_of_one_witness_that_agrees():
    runs = Comparison(RIGHT, {"one": RIGHT, "two": RIGHT}, ending=PASS).drivers.runs
    assert runs == {"suspect": 1, "one": 1}


@pytest.mark.parametrize("ending", [PASS, FAILED_ITS_TEST])
def test_the_users_reference_alone_is_followed_whatever_the_others_say(ending):
    def followed(**witnesses):
        return Comparison(WRONG, witnesses, ending=ending, reference="given.icd").reference

    assert followed(given=RIGHT, one=WRONG, two=WRONG) == "given"
    assert followed(given=WRONG, one=RIGHT, two=RIGHT) is None


def test_the_notes_name_who_was_asked_and_who_dissents():
    notes = Comparison(WRONG, {"one": RIGHT, "two": WRONG, "three": WRONG}).notes
    assert "comparing with one 1, two 1, three 1." in notes and "two 1 and three 1 cannot" in notes
    assert "no other can" in Comparison(WRONG, {"one": RIGHT}, ending=PASS).notes


def test_with_the_budget_spent_only_the_first_reference_is_asked():
    late = Comparison(WRONG, {"one": WRONG, "two": RIGHT}, budget=Budget(end=0))
    assert "budget" in late.notes and late.drivers.runs == {"suspect": 1, "one": 1}
    assert Comparison(WRONG, {"one": RIGHT}, budget=Budget(end=0)).reference == "one"


@pytest.mark.parametrize(("seconds", "stands_in"), [(0.1, True), (5, False)])
def test_those_that_agree_support_the_reference_and_a_quick_simulator_stands_in(seconds, stands_in):
    witnesses = {
        "one": RIGHT,
        "two": RIGHT,
        "three": WRONG,
        "four": LOST,
        "oclgrind": Driver(seconds=seconds),
    }
    found = Comparison(WRONG, witnesses).found
    assert list(map(role, found.supporters)) == ["two", "oclgrind"] and not found.is_flaky
    assert found.goal.stand_in is (found.supporters[1] if stands_in else None)


def test_the_first_wrong_value_of_the_first_wrong_read_is_followed_in_a_slice():
    lines = [t.write("b"), t.read("b"), *ONE_LAUNCH, t.read(), t.finish()]
    compared = Comparison(Driver(at(5, 7)), {"one": RIGHT}, lines)
    cut, read = compared.found.trace, compared.trace.calls[-3]
    assert (compared.focus.call_id, compared.focus.index) == (read.id, 5) and cut.calls[-1].id == read.id
    assert not any("b" in call.uses for call in cut.calls)


def test_a_slice_that_loses_the_failure_is_not_taken():
    suspect = Driver(lambda step: 7 if any("Write" in call.name for call in step.trace.calls) else 1)
    cut = Comparison(suspect, {"one": RIGHT}, [t.write("b"), *ONE_LAUNCH, t.finish()]).found.trace
    assert last(cut, "Write") and "Read" in cut.calls[-1].name


@pytest.mark.parametrize("needs_a_free_group", [False, True])
def test_the_size_of_a_group_is_given_where_the_failure_allows(needs_a_free_group):
    suspect = Driver(lambda step: 1 if needs_a_free_group and step.call["local_work_size"] else 7)
    cut = Comparison(suspect, {"one": RIGHT}, launched(INTS, group=None)).found.trace
    assert last(cut, "NDRange")["local_work_size"] == (None if needs_a_free_group else (8,))


def test_a_wrong_value_that_moves_from_run_to_run_may_be_any():
    assert Comparison(Driver(lambda step: at(step.run, 7)), {"one": RIGHT}).focus.index is None


@pytest.mark.parametrize("ending", [FAILED_ITS_TEST, PASS])
def test_a_failed_application_gets_more_runs_for_an_answer_that_is_wrong_by_chance(ending):
    suspect = Driver(lambda step: 7 if step.run >= 5 else 1)
    found = Comparison(suspect, {"one": RIGHT, "two": RIGHT}, ending=ending).found
    assert found is None if ending is PASS else found.is_flaky


def test_output_too_can_be_wrong_by_chance():
    suspect = Driver(prints=lambda step: "no\n" if step.run >= 5 else "yes\n")
    found = Comparison(suspect, {"one": Driver(prints="yes\n")}, [*PRINTING, t.read()]).found
    assert found.is_flaky and found.goal.focus == WrongOutput(is_replaced=True)


def inexact(name):
    return t.buffer(name, host_ptr={"size": 1024, "hex": np.full(256, 0.1, "f4").tobytes().hex()})


def is_nudged(step):
    return step.p[0] != np.float32(0.1)


NUDGEABLE = [inexact("c"), t.kernel(FLOATS), t.argument("c"), t.launch(group=(8,)), t.read("c")]


@pytest.mark.parametrize(
    ("lines", "moves", "cause"),
    [
        (ONE_LAUNCH, lambda step: Mode.PERTURB_MEMORY in step.conditions.mode, "memory that nothing wrote"),
        (ONE_LAUNCH, lambda step: "#define get_local_id" in step.source, "the order of the work-items"),
        (launched(INTS, group=None), lambda step: step.call["local_work_size"] == (1,), "the size of a work"),
        (
            launched(INTS, group=None),
            lambda step: step.call["local_work_size"] == (8,),
            "a larger work-group",
        ),
        (
            [t.empty("c"), t.kernel(), t.argument("c"), t.launch(), t.read("c")],
            lambda step: step.p[0] != 0,
            "never filled",
        ),
        (NUDGEABLE, is_nudged, "the last place of the input"),
    ],
)
def test_a_value_that_the_reference_itself_moves_is_not_followed(lines, moves, cause):
    compared = Comparison(WRONG, {"one": Driver(lambda step: 1 + moves(step))}, lines, budget=Budget(end=0))
    assert compared.found is None and cause in compared.notes


@pytest.mark.parametrize("is_steady", [True, False])
def test_a_value_that_the_last_place_moves_on_the_driver_in_doubt_counts_only_if_it_moves_anyway(is_steady):
    suspect = Driver(lambda step: 70 if is_nudged(step) else 7 if is_steady else 7 + step.run)
    assert (Comparison(suspect, {"one": RIGHT}, NUDGEABLE, budget=Budget(end=0)).found is None) == is_steady


def test_work_items_that_know_their_place_otherwise_are_not_reversed():
    reference = Driver(lambda step: 1 + ("#define" in step.source))
    text = "kernel void f(global int *p) { p[0] = get_global_linear_id(); }"
    assert Comparison(WRONG, {"one": reference}, launched(text)).found


@pytest.mark.parametrize(
    ("got", "tolerance", "is_wrong"), [(1.00001, None, False), (1.01, None, True), (1.01, 0.1, False)]
)
def test_floats_are_held_to_the_tolerance(got, tolerance, is_wrong):
    compared = Comparison(
        Driver(got), {"one": RIGHT}, launched(FLOATS), budget=Budget(end=0), tolerance=tolerance
    )
    assert bool(compared.found) == is_wrong


@pytest.mark.parametrize(
    ("got", "ending", "is_followed"), [(2, PASS, False), (7, PASS, True), (2, FAILED_ITS_TEST, True)]
)
def test_an_integer_that_may_be_rounded_is_no_reason_to_doubt_an_exit_with_0(got, ending, is_followed):
    compared = Comparison(Driver(got), {"one": RIGHT, "two": RIGHT}, launched(TO_INTS), ending)
    assert bool(compared.found) == is_followed


@pytest.mark.parametrize(("printed", "is_replaced"), [("a\nc\n", True), ("a\n", False)])
def test_a_line_that_is_not_printed_is_followed(printed, is_replaced):
    compared = Comparison(Driver(prints=printed), {"one": Driver(prints="b\na\n")}, PRINTING)
    assert compared.focus == WrongOutput(is_replaced) and compared.found.trace.calls[-1].name == "clFinish"


def test_what_a_driver_prints_of_its_own_accord_is_not_compared():
    assert Comparison(RIGHT, {"one": Driver(prints="hello\n")}, budget=Budget(end=0)).found is None


def test_a_line_that_the_reference_does_not_always_print_is_not_followed():
    reference = Driver(prints=lambda step: f"{step.run}\n")
    assert (
        "What the kernels print may rightly differ"
        in Comparison(Driver(prints="x\n"), {"one": reference}, PRINTING).notes
    )


def test_wrong_data_comes_before_wrong_output():
    compared = Comparison(Driver(7, prints="a\n"), {"one": Driver(prints="b\n")}, [*PRINTING, t.read()])
    assert isinstance(compared.focus, WrongData)


def test_a_query_that_the_specification_fixes_is_compared_and_no_other():
    def query(function, name, **subject):
        return t.call(function, param_name=name, param_value_size=64, param_value=True, **subject)

    lines = [
        query("clGetDeviceInfo", "CL_DEVICE_NAME"),
        query("clGetMemObjectInfo", "CL_MEM_SIZE", memobj="a"),
    ]
    compared = Comparison(Driver(query=b"\1"), {"one": Driver(query=b"\2")}, lines)
    asked = compared.found.trace.calls[-1]
    assert (asked.name, asked["param_value_size"]) == ("clGetMemObjectInfo", 8)
    assert (compared.focus.call_id, compared.focus.tolerance.type) == (asked.id, "ulong")


def test_a_valid_call_that_is_refused_is_followed_but_after_wrong_data():
    refusing, lines = on("Marker", CL.INVALID_VALUE), [t.marker("q2"), *ONE_LAUNCH]
    compared = Comparison(Driver(status=refusing), {"one": RIGHT}, lines)
    assert compared.focus == WrongStatus(last(compared.trace, "Marker").id, CL.INVALID_VALUE, 0)
    assert compared.comparer.contradicted == []
    assert isinstance(Comparison(Driver(7, refusing), {"one": RIGHT}, lines).focus, WrongData)


def test_a_code_is_no_reason_to_doubt_an_exit_with_0():
    suspect = Driver(status=on("Marker", CL.INVALID_VALUE))
    assert Comparison(suspect, {"one": RIGHT, "two": RIGHT}, [t.marker()], PASS).found is None


def test_what_the_reference_refused_earlier_is_left_out_of_a_wrong_code():
    suspect, reference = (
        Driver(status=on("Marker", CL.INVALID_VALUE)),
        Driver(status=on("Write", CL.OUT_OF_RESOURCES)),
    )
    cut = Comparison(suspect, {"one": reference}, [t.write(signal="e"), t.marker("q2")]).found.trace
    assert "Marker" in cut.calls[-1].name and not any("Write" in call.name for call in cut.calls)


@pytest.mark.parametrize(("theirs", "count"), [(0, 1), (CL.INVALID_VALUE, 0)])
def test_a_refusal_for_want_of_resources_is_only_offered(theirs, count):
    suspect, reference = (Driver(status=on("Marker", code)) for code in (CL.OUT_OF_RESOURCES, theirs))
    compared = Comparison(suspect, {"one": reference}, [t.marker()])
    assert compared.found is None and compared.comparer.contradicted == [compared.trace.calls[-1]] * count


def with_reads(count):
    return [t.kernel(FLOATS), t.argument("a"), [[t.launch(group=(8,)), t.read()]] * count]


def test_data_beyond_what_one_run_reports_is_compared_in_later_windows():
    lines = [t.read("b"), t.read("b"), *ONE_LAUNCH]
    compared = Comparison(Driver(7, room=1), {"one": Driver(room=1)}, lines)
    assert compared.focus.call_id == compared.trace.calls[-1].id


@pytest.mark.parametrize(("reads", "windows", "is_too_much"), [(3, 3, False), (20, 17, True)])
def test_windows_go_on_past_differences_of_rounding_but_not_for_ever(reads, windows, is_too_much):
    suspect, reference = Driver(1.00001, room=1), Driver(room=1)
    compared = Comparison(suspect, {"one": reference}, with_reads(reads), budget=Budget(end=0))
    assert compared.found is None and compared.drivers.runs["one"] == windows
    assert ("too much data" in compared.notes) == is_too_much


def test_the_next_reference_starts_at_the_first_window_again():
    lines = [launched(FLOATS), t.launch(whole=(16,), group=(8,)), t.read()]

    def giving(first, second):
        return Driver(lambda step: first if step.call["global_work_size"] == (8,) else second, room=1)

    assert (
        Comparison(giving(7, 1), {"one": giving(7, 1.00001), "two": giving(1, 1)}, lines).reference == "two"
    )


def chain(*names, pointee="float", body="p[0] += 1;"):
    """Kernels that work on one buffer in turn."""
    text = "".join(f"kernel void {name}(global {pointee} *p) {{ {body} }}" for name in names)
    made = [[t.call("clCreateKernel", n, kernel_name=n), t.argument("a", kernel=n)] for n in names]
    return [t.source(text), t.build(), made, [t.launch(kernel=name, group=(8,)) for name in names], t.read()]


def adding(**amounts):
    return Driver(lambda step: step.p + amounts.get(step.name, 1))


def kernels_in(found):
    return [call.object("kernel") for call in found.trace.calls if "NDRange" in call.name]


@pytest.mark.parametrize("names", [("guilty", "after"), ("before", "guilty", "after")])
def test_wrong_data_is_moved_to_the_launch_that_made_it(names):
    found = Comparison(adding(guilty=9), {"one": adding()}, chain(*names)).found
    assert kernels_in(found) == ["guilty"]


def test_a_launch_that_is_grossly_wrong_comes_before_one_that_may_only_round():
    lines = chain("rounds", "guilty", pointee="int", body="p[0] *= 1.5f;")
    assert kernels_in(Comparison(adding(rounds=2, guilty=9), {"one": adding()}, lines).found) == ["guilty"]


def amplifying(error):
    return Driver(lambda step: 1 + error if step.name == "rounds" else 1 + 100 * (step.p > 1))


def test_rounding_that_grows_over_launches_is_not_followed():
    compared = Comparison(amplifying(1e-5), {"one": amplifying(0)}, chain("rounds", "grows"))
    assert compared.found is None and "rounding that grows" in compared.notes


def test_a_failure_that_goes_with_waits_between_launches_stays_where_it_showed():
    def racing(step):
        return 1.00001 if any(call.name == "clFinish" for call in step.trace.calls) else step.p + 7

    assert kernels_in(Comparison(Driver(racing), {"one": RIGHT}, chain("one", "two")).found) == ["one", "two"]


def test_a_failure_that_no_launch_shows_alone_stays_where_nothing_was_rounded():
    def needing_both(step):
        return 1 if step.name == "one" or any("Write" in call.name for call in step.trace.calls) else 7

    found = Comparison(Driver(needing_both), {"one": RIGHT}, chain("one", "two")).found
    assert kernels_in(found) == ["one", "two"]


def test_a_reference_gets_time_in_proportion_to_the_drivers():
    limits = set()
    reference = Driver(lambda step: limits.add(step.conditions.total_seconds) or 7)
    Comparison(Driver(7, seconds=30), {"one": reference}, budget=Budget(end=0))
    assert limits == {300}


def test_a_window_starts_at_a_read_that_either_driver_had_no_room_for():
    lines = [t.read("b"), *ONE_LAUNCH, t.read("b")]
    assert Comparison(WRONG, {"one": Driver(room=1)}, lines, budget=Budget(end=0)).found


def test_a_launch_is_found_guilty_though_its_results_showed_only_in_a_later_window():
    def with_room(driver):
        return replace(driver, room=3)

    lines = [[t.read("b")] * 9, chain("guilty", "after")]
    compared = Comparison(with_room(adding(guilty=9)), {"one": with_room(adding())}, lines)
    assert kernels_in(compared.found) == ["guilty"]


def test_the_last_place_is_held_against_the_driver_in_doubts_own_answer():
    assert Comparison(WRONG, {"one": RIGHT}, NUDGEABLE).found


def test_where_the_last_place_moves_many_values_those_that_stay_are_not_trusted():
    reference = Driver(lambda step: at(5, 1, 1 + is_nudged(step)))
    assert Comparison(WRONG, {"one": reference}, NUDGEABLE, budget=Budget(end=0)).found is None


def test_the_users_timeout_limits_each_call():
    limits = set()
    suspect = Driver(lambda step: limits.add(step.conditions.stall_seconds) or 7)
    assert Comparison(suspect, {"one": RIGHT}, timeout=3).found and limits == {3}


def test_the_users_reference_makes_a_last_refusal_for_want_of_resources_the_failure():
    suspect = Driver(status=on("Marker", CL.OUT_OF_RESOURCES))
    assert (
        Comparison(suspect, {"one": RIGHT}, [t.marker()], reference="one.icd").focus.got
        == CL.OUT_OF_RESOURCES
    )


def test_of_wrong_data_and_a_code_that_a_rule_contradicts_the_earlier_is_followed():
    invalid, reference = t.write("b", offset=1024, blocking=1), Driver(status=on("Write", CL.INVALID_VALUE))
    assert isinstance(Comparison(WRONG, {"one": reference}, [invalid, ONE_LAUNCH]).focus, WrongStatus)
    assert isinstance(Comparison(WRONG, {"one": reference}, [ONE_LAUNCH, invalid]).focus, WrongData)


def test_a_read_that_only_the_driver_in_doubt_reached_is_not_compared():
    slow = Driver(dies=on("Read", True), stopped=Stop.TIMEOUT)
    assert "one 1 did not get to the end" in Comparison(WRONG, {"one": slow}).notes
