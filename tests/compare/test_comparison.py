import math
import random
import struct
from dataclasses import replace

import numpy as np
import pytest

from clmin.api.answers import ELEMENTS
from clmin.compare.answers import Answers, WrongData
from clmin.compare.comparison import Movement, Tolerance, missing_lines, nudged, printed_instead, typical_size
from clmin.failure.classify import Observation
from clmin.failure.messages import diagnostic
from clmin.replay.outcome import Outcome
from clmin.trace.failure import PASS

FLOAT = Tolerance("float", 1e-4, 1e-4)
NAN, INF = math.nan, math.inf


def packed(tolerance, values):
    return np.array(values, ELEMENTS[tolerance.type]).tobytes()


def wrong(tolerance, got, expected, *others):
    data = [packed(tolerance, values) for values in (got, expected, *others)]
    return np.flatnonzero(
        tolerance.errors(data[0], data[1], [Movement(data[1], other) for other in data[2:]])
    ).tolist()


@pytest.mark.parametrize(
    ("tolerance", "got", "expected", "places"),
    [
        (FLOAT, [999, 1], [1, 1], [0]),
        (FLOAT, [1.00001, 1.001, 1e-5], [1, 1, 0], [1]),
        (FLOAT, [NAN, NAN, 1, INF, 1, -INF, -0.0], [-NAN, 1, NAN, INF, INF, INF, 0], [1, 2, 4, 5]),
        (Tolerance("float", 1e-4, 1e-10), [2e-6], [1e-6], [0]),
        (Tolerance("double", 1e-12, 1e-12), [1 + 1e-9, 1 + 1e-14], [1, 1], [0]),
        (Tolerance("half", 1e-2, 1e-2), [1.001, 1.5], [1, 1], [1]),
        (Tolerance("int"), [0, 5], [-(2**31), 5], [0]),
        (Tolerance("ulong"), [2**63 + 1], [2**63], [0]),
        (Tolerance("uchar", 0, 1), [4, 5, 255], [3, 3, 0], [1, 2]),
        (Tolerance("int", is_padded=True), [1, 1, 2, 9] * 2, [1, 1, 1, 0] * 2, [2, 6]),
    ],
)
def test_values_are_compared_in_their_own_type(tolerance, got, expected, places):
    assert wrong(tolerance, got, expected) == places


def test_zeroing_any_one_of_many_floats_is_noticed():
    chance = random.Random(0)
    values = [chance.uniform(0.01, 100) for _ in range(1024)]
    for at in range(len(values)):
        assert wrong(FLOAT, [*values[:at], 0, *values[at + 1 :]], values) == [at]


def test_what_the_reference_itself_varies_in_decides_nothing():
    assert wrong(Tolerance("int"), [9, 9], [1, 1], [2, 1]) == [1]
    assert wrong(FLOAT, [1.01, 1.01, 5], [1, 1, 1], [1.005, 1, 1.005]) == [1, 2]


def test_where_many_values_are_rounding_noise_the_rest_are_too():
    got, expected, after = (packed(FLOAT, values) for values in ([1, 1, 2, 99], [0, 1, 2, 0], [0, 0, 1, 0]))
    for is_rounding, places in ((False, [0, 3]), (True, [3])):
        errors = FLOAT.errors(got, expected, [Movement(expected, after, is_rounding)])
        assert np.flatnonzero(errors).tolist() == places


def test_only_inexact_floats_are_nudged():
    before = np.array([2.5, 0, INF, 0.1], "f4")
    after = np.frombuffer(nudged(before.tobytes(), "float"), "f4")
    assert (before != after).tolist() == [False, False, False, True] and abs(after[3] - 0.1) < 1e-7


def test_a_half_is_round_by_its_own_measure():
    before = np.array([0x3C10, 0x3C11, 0x3C12], "u2").tobytes()
    assert np.frombuffer(nudged(before, "half"), "u2").tolist() == [0x3C10, 0x3C10, 0x3C13]
    assert nudged(b"\x10\0\0\x3f\x10", "float") == b"\x11\0\0\x3f\x11"  # a trace omits last zeros


@pytest.mark.parametrize(("values", "size"), [([0, 0, 0, INF, NAN, -0.5, 0.25, 4], 0.5), ([0, INF], 0)])
def test_the_typical_size_is_the_median_of_what_is_finite_and_not_zero(values, size):
    assert typical_size(packed(FLOAT, values), "float") == size


def test_the_line_printed_instead_is_the_most_alike():
    assert printed_instead("sum 10", ["other", "sum 11", "sum 1"], ["sum 10", "sum 1"]) == "sum 11"


def answers(*values):
    return Answers(Observation(PASS), {1: 0}, {1: [packed(FLOAT, values)]}, [])


def test_the_failure_stays_the_same_value_and_stays_gross():
    right = answers(1, 1, 1)
    focus = WrongData(1, FLOAT).narrowed(answers(1.001, 3, 3), right, [])
    found = focus.find(answers(1, 2, 3), right)
    assert (found.index, found.got, found.expected, found.differing) == (1, 2, 1, 2)
    for drifted in (answers(1, 1, 3), answers(1, 1.001, 3), answers(1, NAN, 3)):
        assert focus.find(drifted, right) is None


@pytest.mark.parametrize(
    ("got", "expected", "missing"),
    [
        (["b", "a"], ["a", "b"], []),
        (["x 0.333334", "-nan"], ["x 0.333333", "nan"], []),
        (["x 0.433333"], ["x 0.333333"], ["x 0.333333"]),
        (["nan"], ["1.0"], ["1.0"]),
        (["1.5 2.5 3.5"], ["1.5 9.5 3.5"], ["1.5 9.5 3.5"]),
        (["1.5 2.6", "1.3E+02", "10000.9", "10.0"], ["1.5 2.5", "1.2E+02", "10000.1", "9.9"], []),
        (["0.5", "1.4e-02"], ["0.3", "1.2e-02"], ["0.3", "1.2e-02"]),
        (["1.0000"], ["1.00"], ["1.00"]),
        (["2,1"], ["1,2"], ["1,2"]),
        (["1.000000"], ["1.00"], ["1.00"]),
    ],
)
def test_printed_lines(got, expected, missing):
    assert missing_lines(got, expected) == missing


def test_a_build_error_is_the_same_whatever_its_place_and_names():
    one = "warning: x\nerror: tempfile_a1.cl:10:2: use of undeclared identifier 'secret'"
    assert diagnostic(one) == diagnostic("error: tempfile_Zq.cl:1:7: use of undeclared identifier 'a'")
    assert diagnostic(one) != diagnostic("error: tempfile_Zq.cl:1:7: 'a' file not found")


@pytest.mark.parametrize(("got", "expected"), [(INF, 1), (1, NAN)])
def test_what_was_no_number_at_the_start_may_stay_so(got, expected):
    wrong, right = answers(got), answers(expected)
    found = WrongData(1, FLOAT).narrowed(wrong, right, []).find(wrong, right)
    assert {found.got, found.expected} in ({"inf", 1}, {"nan", 1})


def test_any_error_in_an_integer_is_gross():
    got, right = (Answers(Observation(PASS), {}, {1: [bytes(each)]}, []) for each in ([201, 0], [200, 200]))
    assert WrongData(1, Tolerance()).narrowed(got, right, []).index == 0


def test_a_value_that_is_not_defined_is_passed_over_for_the_next():
    assert WrongData(1, FLOAT).narrowed(answers(3, 3), answers(1, 1), [answers(2, 1)]).index == 1


def test_a_loop_gives_its_first_error_and_the_data_of_each_round():
    zero, error = bytes(4), struct.pack("<i", -5)
    records = [("S", 1, zero), ("D", 1, b"a"), ("S", 2, error), ("D", 2, b"x"), ("P", 0, b"a b\0\n\nc\xff")]
    records += [("S", 1, zero), ("D", 1, b"b"), ("S", 2, zero)]
    results = b"".join(struct.pack("<III", ord(kind), at, len(data)) + data for kind, at, data in records)
    found = Answers.of(Observation(PASS, Outcome(results=results)))
    assert (found.statuses, found.data) == ({1: 0, 2: -5}, {1: [b"a", b"b"], 2: []})
    assert found.lines == ["a b", "c\ufffd"]


def test_a_value_that_the_reference_changes_from_round_to_round_decides_nothing():
    rounds = replace(answers(), data={1: [packed(FLOAT, [1, 1]), packed(FLOAT, [2, 1])]})
    assert WrongData(1, FLOAT).find(answers(3, 3), rounds).index == 1


def test_an_integer_that_moves_at_all_decides_nothing_however_wrong():
    assert wrong(Tolerance("int"), [1000], [1], [2]) == []


def test_an_error_near_zero_is_measured_by_the_size_of_the_operands():
    errors = Tolerance("float", 0.01, 0.02).errors(
        packed(FLOAT, [0.5, 5, 99]), packed(FLOAT, [0, 4, 1]) + b"x"
    )
    assert errors.tolist() == [0.25, 0.25, 1]
