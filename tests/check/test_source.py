"""Rules that read a program's text."""

import pytest

from clmin.check.checker import check_trace
from tests.check import traces as t
from tests.check.traces import call, summary

SURE, UNSURE = "recursion program undefined", "recursion program caution"
USER = "\nkernel void f(global int *p) { p[0] = g(1); }"
SELF = "int g(int n) { return g(n); }"
OVERLOAD = "__attribute__((overloadable)) int"


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (SELF, "", [SURE]),
        ("int h(int); int g(int n) { return h(n); } int h(int n) { return g(n); }", "", [SURE]),
        (f"#define N 4\n{SELF}", "-D M=1", [SURE]),
        ("#define N 4\nint g(int n) { return g(N) + g(n); }", "", [SURE]),
        (SELF, "-D g=h", [UNSURE]),
        (f"#ifdef X\n{SELF}\n#endif", "", [UNSURE]),
        ("#define AGAIN g(1)\nint g(int n) { return AGAIN; }", "", [UNSURE]),
        ("#define DROP(x) 0\nint g(int n) { return DROP(g(n)); }", "", [UNSURE]),
        ("int g(int n) { return n; } int unused(int n) { return unused(n); }", "", [UNSURE]),
        ("int g(int); int g(int n) { int g(int); return sizeof(g(n)); /* g(n) */ }", "", []),
        ("int g(int n) { return n; }\n#define g(n) g(n + 1)", "", []),
        (f"{OVERLOAD} g(float x) {{ return 1; }} {OVERLOAD} g(int n) {{ return g(1.f); }}", "", []),
        ("#define APPLY(f, n) f(n)\nint g(int n) { return APPLY(g, n); }", "", [UNSURE]),
        ("int h(int n) { return n; } int g(int n) { return h(h(n)); }", "", []),
    ],
)
def test_recursion(text, options, expected):
    assert summary([t.source(text + USER), t.build(options)]) == expected


def test_the_driver_owes_a_refusal_of_recursion():
    (finding,) = check_trace(t.trace_of([t.source(SELF + USER), t.build()]))
    assert (finding.is_owed, finding.expected) == (True, "CL_BUILD_PROGRAM_FAILURE")


def test_recursion_between_linked_programs():
    texts = {
        "one": "int h(int); int g(int n) { return h(n); }",
        "two": "int h(int n) { return g(n); }" + USER,
    }
    parts = [[t.source(text, name), call("clCompileProgram", program=name)] for name, text in texts.items()]
    link = call("clLinkProgram", "whole", input_programs=list(texts))
    assert summary([parts, link]) == ["recursion input_programs undefined"]


@pytest.mark.parametrize(
    "text",
    ["kernel void f(size_t n) {}", "void main() {}", "void g(int n, ...) {}", "void g() { register int n; }"],
)
def test_forbidden_declarations(text):
    assert summary([t.source(text), t.build(in_flight=True)]) == ["forbidden-source program undefined"]
    assert summary([t.source(text), t.build()]) == ["forbidden-source program caution"]


def taking(parameters, body=""):
    return t.kernel(f"kernel void f({parameters}) {{ {body} }}")


WRONG_KIND = "wrong-kind k[0] CL_INVALID_MEM_OBJECT"
FIXED = t.kernel("kernel __attribute__((reqd_work_group_size(4, 1, 1))) void f() {}")
TWICE = [t.argument("a"), t.argument("a", 1), t.launch()]
READ_ONLY = t.image("i", flags="CL_MEM_READ_ONLY|CL_MEM_COPY_HOST_PTR")
CASES = {
    "a buffer as an image": ([taking("image2d_t i"), t.argument("a")], WRONG_KIND),
    "an image as a buffer": ([taking("global int *p"), t.image("i"), t.argument("i")], WRONG_KIND),
    "an image of other dimensions": ([taking("image3d_t i"), t.image("i"), t.argument("i")], WRONG_KIND),
    "a null image": ([taking("image2d_t i"), t.argument(None)], "argument-value k[0] CL_INVALID_MEM_OBJECT"),
    "an image to read": ([taking("image2d_t i", "read_imagef(i, 0);"), READ_ONLY, t.argument("i")],),
    "the same to write": (
        [taking("write_only image2d_t i"), READ_ONLY, t.argument("i")],
        "image-access k[0] CL_INVALID_ARG_VALUE",
    ),
    "the same as integers": (
        [taking("image2d_t i", "read_imageui(i, 0);"), READ_ONLY, t.argument("i")],
        "image-access i caution",
    ),
    "less than one local element": (
        [taking("local int4 *p"), t.argument(None, size=4)],
        "argument-size k[0] caution",
    ),
    "one buffer twice": ([taking("global int *p, global int *r"), TWICE],),
    "the same with restrict": (
        [taking("global int *restrict p, global int *r"), TWICE],
        "aliased-arguments a caution",
    ),
    "a sampler with no filter": (
        [taking("", "sampler_t s = CLK_ADDRESS_CLAMP;")],
        "image-access program caution",
    ),
    "the same in a comment": ([taking("", "/* sampler_t s = CLK_ADDRESS_CLAMP; */ sampler_t t = MINE;")],),
    "the required size": ([FIXED, t.launch(group=[4])],),
    "another size": ([FIXED, t.launch(group=[8])], "work-size local_work_size CL_INVALID_WORK_GROUP_SIZE"),
    "no size": ([FIXED, t.launch()], "work-size local_work_size caution"),
    "an offset that overflows": (
        [taking(""), t.launch(global_work_offset=[2**64 - 2])],
        "work-size global_work_offset CL_INVALID_GLOBAL_OFFSET",
    ),
    "a binary from elsewhere": (
        [
            call(
                "clCreateProgramWithBinary",
                "p",
                device_list=["device"],
                binaries=[{"hex": "01"}],
                lengths=[1],
            )
        ],
        "unchecked-binary binaries caution",
    ),
    "IL": ([call("clCreateProgramWithIL", "p", il={"hex": "01"}, length=1)], "unchecked-binary il caution"),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(name):
    lines, *expected = CASES[name]
    assert summary(lines) == expected
