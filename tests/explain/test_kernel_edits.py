"""The search for the narrowest edit of a kernel, with a fake compiler."""

import pytest

from clmin.explain.change import Scene
from clmin.explain.kernel_edits import narrowest_edits
from clmin.pending import Pending
from clmin.trace.failure import Failure, FailureKind
from tests.check import traces as t

TEXT = """int twice(int n) { return 2 * n; }
int unused(int n) { int m = n; return m; }
kernel void f(global int *p) {
    int sum = 0, array[2];
    float lent;
    sampler_t s = 0;
    global int *q = p;
    #pragma unroll
    for (int i = 0; i < 4; i++) sum += twice(i);
    while (sum > 9) sum--;
    fract(1.5f, &lent);
%s}
"""


def edited(text, rules):
    places = [(text.index(r.replacing + r.before), r) for r in rules.program]
    assert all(text.count(r.replacing + r.before) == 1 for r in rules.program)
    for at, rule in sorted(places, key=lambda place: -place[0]):
        text = text[:at] + rule.insert + text[at + len(rule.replacing) :]
    return text


def search(is_mended, more=""):
    text, tried = TEXT % more, []
    trace = t.trace_of([t.kernel(text)])

    def start(change):
        tried.append(edited(text, change.rules))
        return Pending(lambda built=tried[-1]: is_mended(built))

    scene = Scene(trace, trace, Failure(FailureKind.MISMATCH), "")
    return next(narrowest_edits(scene, start, 1), None), tried


@pytest.mark.parametrize(
    ("cure", "advice", "line"),
    [
        ("noinline)) int twice", "Keep 1 function of the kernel from being inlined", 1),
        ("#pragma unroll 1\n    for", "Keep 1 loop of the kernel from being unrolled", 8),
        ('_Pragma("unroll 1") while', "Keep 1 loop of the kernel from being unrolled", 10),
        ("(volatile int i", "Make 1 variable of the kernel volatile", 9),
    ],
)
def test_one_edit_is_found_and_its_line_is_kept_out_of_the_advice(cure, advice, line):
    change, _ = search(lambda text: cure in text)
    assert change.advice == advice and change.details[0].startswith(f"Line {line} ")


def test_only_what_can_be_volatile_and_is_reached_is_touched():
    change, tried = search(lambda text: False)
    every = "\n".join(tried)
    assert change is None and every.count("volatile") == 1 and "noinline)) int unused" not in every


def test_an_edit_that_another_undoes_is_found():
    change, _ = search(
        lambda text: "volatile int a" in text and "volatile int b" not in text, "int a; int b;"
    )
    assert change.details == ("Line 12 of the source becomes: volatile int a; int b;}",)


def test_many_are_bisected():
    many = "".join(f"{{ int v{n} = 0; }}\n" for n in range(200))
    change, tried = search(lambda text: "volatile int v7 " in text and "volatile int v150 " in text, many)
    assert change.advice == "Make 2 variables of the kernel volatile" and len(tried) < 30
