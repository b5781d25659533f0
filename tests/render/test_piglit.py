"""The header that makes repro.cl a piglit test."""

import struct

import pytest

from clmin.render.piglit import Answer, Inexpressible, piglit_header
from tests.check import traces as t

SOURCE = "kernel void f(global float *out, local int *room, int3 steps) {}"


def launching(*more, source=SOURCE, options="-DN=1", second=None):
    return t.trace_of(
        [
            *t.kernel(source, options=options),
            t.buffer("mem9", size=8),
            *more,
            t.argument("mem9"),
            second or t.argument(None, 1, 64),
            t.argument({"size": 16, "hex": struct.pack("<3i", 1, -2, 3).hex()}, 2, 16),
            t.launch(group=[4]),
        ]
    )


def test_a_launch_with_its_arguments_and_its_answer():
    header = piglit_header(launching(), Answer("mem9", "float", struct.pack("<2f", 0.5, -1), 2**-20))
    assert header.splitlines()[4:] == [
        "build_options: -DN=1",
        "",
        "[test]",
        "name: f",
        "kernel_name: f",
        "dimensions: 1",
        "global_size: 8 0 0",
        "local_size: 4 0 0",
        "arg_in: 0 buffer float[2] repeat 0.0",
        "arg_out: 0 buffer float[2] 0.5 -1.0 tolerance 8 ulp",
        "arg_in: 1 buffer uchar[64] NULL",
        "arg_in: 2 int3 1 -2 3",
        "!*/",
        "",
    ]


@pytest.mark.parametrize(
    "trace",
    [
        launching(options="-DN=!*/"),
        launching(t.launch()),
        launching(source=SOURCE.replace("int3", "struct s")),
        launching(source=SOURCE.replace("local", "global"), second=t.argument("mem9", 1)),
    ],
    ids=["an option that ends the comment", "two launches", "a struct", "one buffer twice"],
)
def test_what_the_tester_cannot_do_is_refused(trace):
    with pytest.raises(Inexpressible):
        piglit_header(trace)
