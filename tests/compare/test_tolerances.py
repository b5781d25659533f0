"""The type and the tolerance with which a call's data is compared."""

from dataclasses import replace

import numpy as np
import pytest

from clmin.check.flow import Flow
from clmin.compare.comparison import Tolerance
from clmin.compare.tolerances import may_be_rounding, query_tolerance, tolerance_for
from clmin.failure.mismatch import Mismatch
from clmin.kernel.elements import Content
from tests.check import traces as t


@pytest.mark.parametrize(
    ("kind", "got", "expected", "is_possible"),
    [
        ("int", 8, 7, True),
        ("int", 9, 7, False),
        ("int", -9, 7, False),
        ("uint", 1_401_766_400, 1_401_766_272, True),
        ("uint", 0x7F800005, 0x7FC00000, True),
        ("uint", 0x80000000, 0, True),
        ("uint", 0x7FC00000, 0x3F800000, False),
        ("char", -128, 0, False),
        ("ushort", 0x8000, 0, True),
        ("byte", 200, 0, True),
        ("float", "nan", 0, False),
    ],
)
def test_rounding(kind, got, expected, is_possible):
    wrong = Mismatch("data", got, expected, type=kind)
    assert may_be_rounding(wrong, Content(arithmetic="float")) == is_possible
    assert not may_be_rounding(wrong, Content())


@pytest.mark.parametrize(
    ("name", "width", "kind"),
    [("CL_MEM_TYPE", 64, "uint"), ("CL_MEM_SIZE", 64, "ulong"), ("CL_MEM_SIZE", 32, "uint")],
)
def test_a_query_has_the_type_that_it_has_on_the_recorded_machine(name, width, kind):
    trace = replace(
        t.trace_of([t.call("clGetMemObjectInfo", memobj="a", param_name=name)]), pointer_width=width
    )
    assert query_tolerance(trace.calls[-1], trace) == Tolerance(kind)


@pytest.mark.parametrize(
    ("pointee", "body", "given", "result", "offset", "wanted"),
    [
        ("float", "", 0, 0.5, 0, Tolerance("float", 1e-4, 1e-4)),
        ("float", "", 0.125, 0.25, 0, Tolerance("float", 1e-4, 2.5e-5)),
        ("float", "", 0.5, 0.25, 0, Tolerance("float", 1e-4, 5e-5)),
        ("float", "", 1.5, 9, 0, Tolerance("float", 1e-4, 1e-4)),
        ("float3", "", 0, 1, 0, Tolerance("float", 1e-4, 1e-4, True)),
        ("double", "", 0, 0, 0, Tolerance("double", 1e-12, 1e-12)),
        ("double", "*p = (float)*p;", 0, 0, 0, Tolerance("double", 1e-4, 1e-4)),
        ("const float", "", 0, 1, 0, Tolerance("float")),
        ("int3", "*p *= 0.5f;", 0, 1, 0, Tolerance("int", is_padded=True)),
        ("float", "", 0, 1, 2, Tolerance("byte")),
    ],
)
def test_only_computed_floats_get_a_tolerance_and_slack_by_their_size(
    pointee, body, given, result, offset, wanted
):
    data = t.write(size=8, ptr={"size": 8, "hex": np.full(2, given, "f4").tobytes().hex()})
    kernel = t.kernel(f"kernel void f(global {pointee} *p) {{ {body} }}")
    trace = t.trace_of([data, kernel, t.argument("a"), t.launch(), t.read(offset=offset, size=8)])
    assert (
        tolerance_for(trace.calls[-1], trace, Flow(trace), np.full(2, result, "f4").tobytes(), None) == wanted
    )


def test_a_normalised_channel_may_be_one_step_off():
    read = t.call(
        "clEnqueueReadImage", image="i", blocking_read=1, origin=[0] * 3, region=[1] * 3, ptr={"size": 4}
    )
    trace = t.trace_of([t.image("i"), read])
    assert tolerance_for(trace.calls[-1], trace, Flow(trace), bytes(4), None) == Tolerance("uchar", slack=1)
