"""The verdict on a wrong answer."""

from dataclasses import replace

import pytest

from clmin.api.constants import CL
from clmin.check import testimony
from clmin.check.checker import check_trace
from clmin.check.evidence import Evidence, Simulation
from clmin.check.verdict import judge
from clmin.trace.failure import Failure, FailureKind
from tests.check import traces as t

TWO_PASS = testimony.Testimony(passing=("one", "two"), passing_weight=2)
ONE_PASSES = testimony.Testimony(passing=("one",), passing_weight=1)
HEADER = t.call("host.file", path="/include/h.h", cwd="/", data={"size": 0})
NOT_FOUND = "error: a.cl:1:10: 'h.h' file not found"


def fault(lines, said, **status):
    trace = t.trace_of(lines)
    said = replace(said, call_id=trace.calls[-1].id, **status) if status else said
    failure = Failure(FailureKind.MISMATCH, call=trace.calls[-1].name)
    return judge(trace, check_trace(trace), failure, Evidence(True, Simulation(), testimony=said)).fault


@pytest.mark.parametrize(
    ("lines", "said", "got", "expected", "verdict"),
    [
        ([t.read(size=4096)], ONE_PASSES, 0, CL.INVALID_VALUE, "driver"),
        ([t.read(size=4096)], TWO_PASS, CL.INVALID_VALUE, 0, "application"),
        ([t.read()], TWO_PASS, 0, CL.INVALID_VALUE, "unknown"),
        ([t.read()], TWO_PASS, CL.INVALID_VALUE, 0, "driver"),
        ([t.read()], ONE_PASSES, CL.INVALID_VALUE, 0, "unknown"),
        ([t.read(size=4096), t.read()], TWO_PASS, CL.INVALID_VALUE, 0, "unknown"),
        ([t.read(size=4096, errcode=-30), t.read()], TWO_PASS, CL.INVALID_VALUE, 0, "driver"),
        ([t.read()], TWO_PASS, CL.OUT_OF_RESOURCES, 0, "unknown"),
    ],
)
def test_a_return_code(lines, said, got, expected, verdict):
    assert fault(lines, said, got=got, expected=expected) == verdict


@pytest.mark.parametrize(
    ("lines", "log", "verdict"),
    [
        ([HEADER, t.source('#include "h.h"'), t.build("-I include")], NOT_FOUND, "driver"),
        ([HEADER, t.source('#include "h.h"'), t.build()], NOT_FOUND, "unknown"),
        ([t.source(""), t.build()], "error: the linker found nothing", "driver"),
        (
            [t.source("int x;"), t.build()],
            "a.cl:1:5: error: must be in the constant address space",
            "unknown",
        ),
        ([t.source("void f() { double d; }"), t.build()], "", "unknown"),
        ([t.source(""), t.build("-cl-std=CL2.0")], "", "unknown"),
    ],
)
def test_a_build_that_others_accept(lines, log, verdict):
    assert fault(lines, ONE_PASSES, got=CL.BUILD_PROGRAM_FAILURE, build_log=log) == verdict


@pytest.mark.parametrize(
    ("body", "said", "verdict"),
    [
        ("1", ONE_PASSES, "driver"),
        ("1", replace(ONE_PASSES, failing=("other",), failing_weight=1), "unknown"),
        ("1", replace(TWO_PASS, may_be_rounding=True), "unknown"),
        ("native_sin(1.f)", TWO_PASS, "unknown"),
    ],
)
def test_wrong_data(body, said, verdict):
    launch = [t.kernel(f"kernel void f(global int *p) {{ *p = {body}; }}"), t.argument("a"), t.launch()]
    assert fault([launch, t.read()], said) == verdict


@pytest.mark.parametrize(
    ("said", "log", "verdict"),
    [
        (
            replace(ONE_PASSES, failing=("a", "b"), failing_weight=2),
            "error: the linker found nothing",
            "unknown",
        ),
        (
            testimony.Testimony(failing=("a", "b"), failing_weight=2),
            "a.cl:1:5: error: expected ';'",
            "application",
        ),
        (testimony.Testimony(failing=("a",), failing_weight=1), "a.cl:1:5: error: expected ';'", "unknown"),
    ],
)
def test_a_build_that_others_refuse(said, log, verdict):
    assert fault([t.source("int x"), t.build()], said, got=CL.BUILD_PROGRAM_FAILURE, build_log=log) == verdict
