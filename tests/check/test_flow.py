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
        (
            "typedef struct v { float x, y[3]; } v; struct w { v a; float b; };",
            "struct w",
            "",
            "float",
            "float",
        ),
        ("typedef struct { float4 a; float b; } padded;", "padded", "", "byte", "float"),
        ("typedef struct { int a; int b : 3; } bits;", "bits", "", "byte", ""),
        ("typedef struct { int a, *b; } link;", "link", "", "byte", ""),
        ("typedef struct loop loop;", "loop", "", "byte", ""),
        ("", "volatile atomic_uint", "", "uint", ""),
        ("typedef float unused;", "int2", "p[0].x = 0x1e;", "int", ""),
        ("int twice(int x) { return x * 2e0f; }", "int", "*p = twice(*p);", "int", "float"),
        ("", "int", "*p = convert_int(convert_double_rtz(*p));", "int", "double"),
        ("", "half", "vstore_half(1, 0, p);", "half", "float"),
        ("#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n", "half", "*p += *p;", "half", "half"),
        ("void other(global char *p) { *(global int *)p = 1; }", "char", "", "char", ""),
        ("void put(global char *p) { *(global int *)&p[4] = 1; }", "char", "put(p);", "int", ""),
        ("", "uchar", "*(global float *)(p + 4) = 1;", "float", "float"),
        ("", "uchar", "*(global float *)p = *(global int *)p;", "byte", "float"),
    ],
)
def test_the_type_comes_from_the_signature(before, pointee, body, kind, arithmetic):
    found = content(f"{before} kernel void f(global {pointee} *p) {{ {body} }}", options="-DREAL=long")
    assert (found.element.type, found.arithmetic, found.kernel) == (kind, arithmetic, "f")


@pytest.mark.parametrize(("pointee", "arithmetic"), [("float", "half"), ("int", "")])
def test_relaxed_math_counts_as_half(pointee, arithmetic):
    found = content(f"kernel void f(global {pointee} *p) {{}}", options="-cl-fast-relaxed-math")
    assert found.arithmetic == arithmetic


def test_a_kernel_that_only_reads_the_data_has_not_computed_it():
    found = content("kernel void f(global const float *p) {}")
    assert (found.element.type, found.kernel, found.arithmetic) == ("float", "", "")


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
