"""Edits that need no driver to be worked out."""

import pytest

from clmin.kernel.parse.tokens import tokenise
from clmin.kernel.reduce import coverage
from clmin.kernel.reduce.change import combine
from clmin.kernel.reduce.liveness import dead_assignments
from clmin.kernel.reduce.passes import values
from clmin.kernel.reduce.search import Search
from clmin.kernel.reduce.variant import Variant


def kernel(body, before=""):
    return f"{before} kernel void k(global int *p) {{ {body} }}"


def tight(text):
    return "".join(text.split())


@pytest.mark.parametrize(
    ("body", "dead"),
    [
        ("int a, b; a = 1; b = a; a = 2; p[0] = a;", ["a=1;", "b=a;"]),
        ("int a; a = 1; if (p[1]) a = 2; p[0] = a;", []),
        ("int a; a = 1; a += 2; p[0] = a; a += 3;", ["a+=3;"]),
        ("int2 v; v.x = 1; v.y = 2; v.x = 3; p[0] = v.x;", ["v.x=1;", "v.y=2;"]),
        ("int2 v; v.x = 1; v.y = 2; p[0] = v.s0;", []),
        ("int a = 0, b = 0, c; while (p[0]) { p[1] = b; b = a; a = p[2]; c = a; }", ["c=a;"]),
        ("int a = 0; for (int i = 0; i < 2; i++) { a = 1; if (p[i]) break; a = 2; } p[0] = a;", []),
        ("int a = 0; for (int i = 0; i < a + 2; i++) a = p[i];", []),
        ("int a, *q = &a; a = 1; p[0] = *q;", []),
        ("local int a; a = 1;", []),
        ("int a; a = atomic_inc(p); a = p[0]++;", []),
        ("int a = 0; l: p[0] = a; a = 1; if (p[1]) goto l;", []),
    ],
)
def test_dead_assignments(body, dead):
    program = Variant(tokenise(kernel(body)), ["k"])
    assert sorted("".join(map(program.text_at, node.span)) for node in dead_assignments(program)) == sorted(
        dead
    )


@pytest.mark.parametrize(
    ("find", "before", "body", "after"),
    [
        (
            values.folded_constants,
            "",
            "p[2 * (3 + 4)] = p[1] + 0 - 1 / 0 + (1 - 2);",
            "p[14] = p[1] - 1 / 0 + (1 - 2);",
        ),
        (
            values.small_numbers,
            "",
            "int a[1024]; p[16] = 123456u * 0.7310585f + a[0];",
            "int a[1024]; p[16] = 2u * 2.0f + a[0];",
        ),
        (
            values.inlined_functions,
            "int twice(int x) { return x * 2; }",
            "p[0] = 1 - twice(p[1] + 1);",
            "p[0] = 1 - ((p[1] + 1) * 2);",
        ),
        (
            values.inlined_functions,
            "void set(global int *q) { q[0] = 1; }",
            "if (p[1]) set(p);",
            "if (p[1]) { p[0] = 1; }",
        ),
        (values.inlined_functions, "void bump(int x) { x++; }", "bump(p[0]);", None),
    ],
)
def test_rewrites(find, before, body, after):
    text = kernel(body, before)
    search = Search.of(text, ["k"])
    found = find(search.program)
    changes = list(found.values() if isinstance(found, dict) else found)
    assert (
        tight(search.candidate(combine(changes)).edit.text) == tight(kernel(after)) if after else not changes
    )


def test_branches_that_never_ran_go_with_what_only_they_use():
    text = kernel(
        "if (p[0]) { rare(p); } else p[1] = 1; while (p[2]) p[2]--;", "void rare(global int *p) { p[9] = 1; }"
    )
    marked = coverage.with_markers(text)
    markers = [line.strip().split('"')[1] for line in marked.splitlines() if "printf" in line]
    printed = markers[1].replace("\\n", "\n")
    assert tight(coverage.executed_part(text, frozenset("k"), printed)) == tight(
        kernel("if (p[0]); else p[1] = 1;")
    )
