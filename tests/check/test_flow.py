"""The type of what is read back, and what it comes from."""

import pytest

from clmin.check.flow import Flow
from tests.check import traces as t


def content(text, *after, options="", memory="a"):
    trace = t.trace_of([t.kernel(text, options=options), t.argument(memory), t.launch(), after or t.read()])
    return Flow(trace).read_by(trace.calls[-1].id)


@pytest.mark.parametrize(
    ("before", "pointee", "body", "kind", "arithmetic"),
    [
        ("", "unsigned short", "", "ushort", ""),
        ("", "double4", "p[0] = 0.5;", "double", "double"),
        ("", "double", "p[0] = (float)p[1];", "double", "float"),
        ("", "float", "p[0] = native_sin(p[0]);", "float", "half"),
        ("void other(global float *x) { *x = native_sin(*x); }", "double", "", "double", "double"),
        ("typedef float real; typedef real number;", "number", "", "float", "float"),
        ("#define T REAL\n", "T", "", "long", ""),
        ("typedef struct { double re, im; } pair;", "pair", "", "double", "double"),
        ("struct mixed { char tag; float value; };", "struct mixed", "", "byte", "float"),
        ("", "uchar", "*(global float *)(p + 4) = 1;", "float", "float"),
        ("", "uchar", "*(global float *)p = *(global int *)p;", "byte", "float"),
    ],
)
def test_the_type_comes_from_the_signature(before, pointee, body, kind, arithmetic):
    found = content(f"{before} kernel void f(global {pointee} *p) {{ {body} }}", options="-DREAL=long")
    assert (found.element.type, found.arithmetic, found.kernel) == (kind, arithmetic, "f")


def test_the_type_follows_copies_views_and_maps():
    text = "kernel void f(global float3 *p) {}"
    after = (t.copy("a", "b"), t.sub_buffer("s", 0, 64, "b"), t.map_buffer("m", "CL_MAP_READ", "s", size=64))
    assert content(text, *after).element == ("float", True)
    assert content(text, t.read("b")).element.type == "byte"


def test_an_image_has_the_type_of_its_format():
    read = t.call(
        "clEnqueueReadImage", image="i", blocking_read=1, origin=[0] * 3, region=[1] * 3, ptr={"size": 4}
    )
    trace = t.trace_of([t.image("i"), read])
    found = Flow(trace).read_by(trace.calls[-1].id)
    assert (found.element.type, found.is_rounded) == ("uchar", True)


def test_a_slice_has_all_that_leads_to_the_data_and_no_more():
    lines = [
        t.buffer("c"),
        t.write("c"),
        t.write("b"),
        t.kernel(),
        t.argument("b"),
        t.launch(),
        t.copy("b", "a"),
    ]
    trace = t.trace_of([*lines, t.read("c"), t.read("a")])
    kept = Flow(trace).slice_for(trace.calls[-1].id).calls
    commands = [(call.name[9:13], call.uses[1:]) for call in kept if "Enqueue" in call.name]
    assert commands == [("Writ", ("b",)), ("NDRa", ("k",)), ("Copy", ("b", "a")), ("Read", ("a",))]
