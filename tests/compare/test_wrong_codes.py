"""Which differences in a return code may be the application's failure."""

import pytest

from clmin.api.constants import CL
from clmin.compare.wrong_codes import Rank, rank_of
from clmin.trace.failure import PASS
from tests.check import traces as t
from tests.compare.fakes import last, recorded

ODD, DUE, LIMIT = CL.INVALID_OPERATION, CL.INVALID_VALUE, CL.OUT_OF_RESOURCES
VALID, INVALID = t.write(blocking=1), t.write(offset=1024, blocking=1)
MADE = t.sub_buffer("s", 0, 64)
BINARY = t.call("clCreateProgramWithBinary", "p", device_list=["device"], lengths=[1], binaries=[{"size": 1}])


def query(function, name, **subject):
    return t.call(function, param_name=name, param_value_size=64, param_value=True, **subject)


def rank(line, got, expected, *after, is_trusted=False, **ending):
    trace = recorded(line, *after, **ending)
    return rank_of(trace, trace.calls[-1 - len(after)], got, expected, is_trusted)


@pytest.mark.parametrize(
    ("line", "got", "expected", "after", "wanted"),
    [
        (INVALID, 0, DUE, (), Rank.WRONG_ANSWER),
        (INVALID, ODD, DUE, (), Rank.WRONG_ANSWER),
        (INVALID, 0, ODD, (), None),
        (INVALID, DUE, ODD, (), None),
        (INVALID, DUE, 0, (t.release("a"),), Rank.INVALID_CALL_REFUSED),
        (INVALID, DUE, 0, (t.marker(),), None),
        (VALID, ODD, 0, (), Rank.VALID_CALL_REFUSED),
        (VALID, LIMIT, 0, (), None),
        (VALID, 0, ODD, (), Rank.OTHER_CODE),
        (VALID, 0, LIMIT, (), None),
        (VALID, LIMIT, ODD, (), None),
        (MADE, 0, ODD, (t.release("s"),), Rank.OTHER_CODE),
        (MADE, 0, ODD, (t.read("s", size=64),), None),
        (BINARY, ODD, 0, (), None),
        (query("clGetDeviceInfo", "CL_DEVICE_NAME"), ODD, 0, (), None),
        (query("clGetMemObjectInfo", "CL_MEM_SIZE", memobj="a"), ODD, 0, (), Rank.VALID_CALL_REFUSED),
    ],
)
def test_rank(line, got, expected, after, wanted):
    assert rank(line, got, expected, *after) is wanted


def test_a_limit_counts_only_by_the_users_reference_and_just_before_the_exit():
    assert rank(VALID, LIMIT, 0, is_trusted=True) is Rank.VALID_CALL_REFUSED
    assert rank(VALID, LIMIT, 0, t.marker(), is_trusted=True) is None


def test_what_only_the_reference_refuses_did_no_harm_to_an_application_that_exited_0():
    assert rank(VALID, 0, ODD, ending=PASS) is None


def test_a_program_that_the_reference_cannot_build_is_its_own_lack():
    trace = recorded(t.source(), t.build())
    assert rank_of(trace, last(trace, "Build"), 0, CL.BUILD_PROGRAM_FAILURE, False) is None
    assert rank_of(trace, last(trace, "Build"), CL.BUILD_PROGRAM_FAILURE, 0, False) is Rank.VALID_CALL_REFUSED
