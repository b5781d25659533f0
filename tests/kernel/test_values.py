"""Edits that need no driver to be worked out."""

import pytest

from clmin.kernel.parse.tokens import tokenise
from clmin.kernel.reduce.change import combine
from clmin.kernel.reduce.liveness import dead_assignments
from clmin.kernel.reduce.passes import expressions, values, variables
from clmin.kernel.reduce.profile import Marked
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
    search = Search(text, ["k"])
    changes = list(find(search.program))
    assert (
        tight(search.candidate(combine(changes)).edit.text) == tight(kernel(after)) if after else not changes
    )


PAIR = "struct s { int a; float b; };"


@pytest.mark.parametrize(
    ("find", "before", "after"),
    [
        (
            variables.mended_removals,
            kernel("struct s v = f(); f(); p[0] = f().a + 1;", PAIR + "struct s f() { g(); }"),
            kernel("struct s v = (struct s){0}; p[0] = 0 + 1;", PAIR),
        ),
        (
            variables.mended_removals,
            kernel("float4 v = 1; v.x = 2; v.y = g(); h(v, v.z, 1 / v.w, &v);"),
            kernel("g(); h((float4)0, 0.0f, 1 / 1, 0);"),
        ),
        (
            variables.mended_removals,
            kernel("struct s v[2] = {{1, 2}, {3, 4}}; p[v[1].a] = v[0].b;", PAIR),
            kernel("struct s v[2] = {{2}, {4}}; p[0] = v[0].b;", "struct s { float b; };"),
        ),
        (
            variables.unread_fields,
            kernel("struct s v; struct t w; v.a = 1; v.b = w.a;", PAIR + "struct t { int a; };"),
            kernel(
                "struct s v; struct t w; v.b = w.a;",
                "struct s { float b; }; struct t { int a; };",
            ),
        ),
        (
            variables.arrays_as_scalars,
            kernel("int a[2][2] = {{5, 6}, {7, 8}}; p[0] = a[1][p[1]];"),
            kernel("int a = 5; p[0] = a;"),
        ),
        (
            variables.inlined_variables,
            kernel("struct s v; struct s *q = &v; q->a = 1; g(*q, q);", PAIR),
            kernel("struct s v; v.a = 1; g(v, &v);", PAIR),
        ),
        (
            variables.inlined_assignments,
            kernel("int a = 0; p[2] = 1; a = g() + 1; p[0] = 2 * a;"),
            kernel("p[2] = 1; p[0] = 2 * (g() + 1);"),
        ),
        (
            expressions.operands,
            kernel("p[0] = 2 * ({ int a = p[1] + 1; a < 0 ? 0 : a; });"),
            kernel("p[0] = 2 * (p[1] + 1);"),
        ),
    ],
)
def test_each_use_is_mended_with_a_value_of_its_type(find, before, after):
    search = Search(before, ["k"])
    candidates = filter(None, map(search.candidate, find(search.program)))
    assert tight(after) in [tight(each.edit.text) for each in candidates]


def profiled(text, printed):
    search = Search(text, ["k"])
    return search, Marked(search.program, with_values=True).profile(printed)


def test_branches_that_never_ran_go_with_what_only_they_use():
    text = kernel(
        "if (p[0]) { rare(p); } else p[1] = 1; while (p[2]) p[2]--;", "void rare(global int *p) { p[9] = 1; }"
    )
    search, profile = profiled(text, "clmin 1\n")
    change = combine(list(profile.idle_branches(search.program)))
    assert tight(search.candidate(change).edit.text) == tight(kernel("if (p[0]); else p[1] = 1;"))


@pytest.mark.parametrize(
    ("printed", "literal"),
    [
        ("clmin 0 4 -7\nclmin 0 4 -7\n", "(-7)"),
        ("clmin 0 3 -1\n", "18446744073709551615UL"),
        ("clmin 0 0 1069547520\n", "1.5f"),
        ("clmin 0 0 2139095040\n", None),
        ("clmin 0 4 1\nclmin 0 4 2\n", None),
        ("clmin 0 99 0\n", None),
    ],
)
def test_an_expression_that_had_one_value_becomes_it(printed, literal):
    search, profile = profiled(kernel("p[0] = p[1] * 3 + 4;"), printed)
    found = [tight(search.candidate(each).edit.text) for each in profile.known_values(search.program)]
    assert found == ([tight(kernel(f"p[0] = {literal};"))] if literal else [])
