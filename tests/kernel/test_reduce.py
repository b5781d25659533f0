import random

import pytest

from clmin.kernel.parse.signatures import kernel_signatures
from clmin.kernel.parse.tokens import count_tokens, flat_tokens
from clmin.kernel.reduce.change import combine, replace_with
from clmin.kernel.reduce.passes.variables import merged_parameters
from clmin.kernel.reduce.reduction import Choices, reduce_source
from clmin.kernel.reduce.search import Search, size_of
from tests.kernel.host import Host, containing, words

BLUR = """
typedef struct Pair { int first; float second; } Pair;
constant int weights[3] = {1, 2, 1};
static inline float scale(float value, int by) { return value * by; }
float unused(void) { return 1.0f; }
kernel void other(global int *p) { p[0] = 1; }
kernel __attribute__((reqd_work_group_size(4, 1, 1)))
void k(global float *out, global const float *in, int count) {
    int id = get_global_id(0), total;
    Pair pair = {1, 2.0f};
    total = 3;
    if (id >= count) return;
    #pragma unroll
    for (int i = 0; i < 3; i++) {
        switch (i) { case 0: pair.first++; break; default: pair.second += scale(in[id], weights[i]); }
    }
    out[id] = sqrt(pair.second) / (total + count);
}
"""
SAMPLER = "CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST"


def reduce(text, fails, kernels=("k",), keeps_margins=False, is_thorough=True, **how):
    host = Host(text, fails, **how)
    reduce_source(text, "", kernels, host, Choices(is_thorough, keeps_margins))
    sizes = [size_of(each) for each in (text, *(edit.text for edit in host.accepted))]
    assert sizes == sorted(set(sizes), reverse=True)
    return host


@pytest.mark.parametrize(
    ("text", "needed", "expected"),
    [
        (BLUR, [], "kernel void k() {}"),
        (BLUR, ["sqrt("], "kernel void k() { sqrt(0.0f); }"),
        (BLUR, ["int count"], "kernel void k(int count) {}"),
        (BLUR, ["reqd_work_group_size"], "kernel __attribute__((reqd_work_group_size(4, 1, 1))) void k() {}"),
        (
            BLUR,
            ["pair.first++"],
            "typedef struct { int first; } Pair; kernel void k() { Pair pair = {1}; pair.first++; }",
        ),
        ("kernel void k(int a) { if (a) f(); else { g(); h(); } }", ["g()"], "kernel void k() { g(); }"),
        ("kernel void k(int a) { while (a--) { if (a) break; g(); } }", ["g()"], "kernel void k() { g(); }"),
        ("kernel void k(int a) { int b = g(a), c = b + 1; h(c); }", ["g("], "kernel void k() { g(0); }"),
        ("kernel void k() { b += g(); }", ["b +="], "kernel void k() { b += 1; }"),
        (
            "kernel void k(global int *a, local int *b, global const int *c) { g(a[1], b[2], c[3]); }",
            ["g(", "[1]", "[2]", "[3]"],
            "kernel void k(global int *a, local int *b) { g(a[1], b[2], a[3]); }",
        ),
        ("kernel void k(int a) { g(5 / (a + 1)); }", ["g(5 /"], "kernel void k() { g(5 / 1); }"),
        (
            "void f(int, int); void f(int a, int b) { g(b); } kernel void k() { f(1, 2); }",
            ["g(b)", "2"],
            "void f(int b) { g(b); } kernel void k() { f(2); }",
        ),
        (
            "enum {A, B = 2, C}; kernel void k() { g(B); }",
            ["g(B)"],
            "enum {B = 2}; kernel void k() { g(B); }",
        ),
        ("#define A 1\n#define B A\nkernel void k() { g(B); h(); }", ["h()"], "kernel void k() { h(); }"),
        ("kernel void k() {\n#if X\ng();\n#else\nh();\n#endif\nm(); }", ["m()"], "kernel void k() { m(); }"),
        ("kernel void k(int a) { g(); EACH(a, 2) { h(); @ m(); } n(); }", ["@"], "kernel void k() { @ }"),
    ],
)
def test_reduces_to_what_is_needed(text, needed, expected):
    assert words(reduce(text, containing(*needed)).text) == words(expected)


def test_the_boldest_edit_comes_first():
    assert [edit.text for edit in reduce(BLUR, containing(), kernels=()).tried] == [""]
    edit = reduce(BLUR, containing()).tried[0]
    assert edit.dropped == (("k", 0), ("k", 1), ("k", 2))


@pytest.mark.parametrize(
    ("body", "needed", "kept"),
    [
        ("int a = g(); h(a);", "h(a)", "a = "),
        ("int a; a = 1; h(a);", "h(a)", "a = 1;"),
        ("for (int i = 0; i < n + 1; i += 2) g();", "for", "i += 2"),
        ("int i = 0; while (i < n) { g(); i++; }", "while", "i++"),
        ("int i = 0; while (1) { g(); if (i++ == 4) break; }", "while", "if (i++ == 4) break;"),
        ("int i = 0; again: g(); if (++i < n) goto again;", "goto", "if (++i <"),
    ],
)
def test_never_offers_an_unset_variable_or_an_endless_loop(body, needed, kept):
    host = reduce(f"kernel void k(int n) {{ {body} }}", containing(needed))
    assert all(containing(kept)(edit.text) for edit in host.tried if containing(needed)(edit.text))


@pytest.mark.parametrize("kernels", [(), ("k",)], ids=["only compiled", "run"])
@pytest.mark.parametrize(
    ("before", "body", "needed", "kept"),
    [
        ("", "int a = g(); h(a);", "h(a)", "a ="),
        ("", "int a; a = 0; if (n) a = 1; h(a);", ("if", "h(a)"), "a = 0;"),
        ("", "int a; if (n) a = 1; else a = 2; h(a);", ("if", "h(a)"), "a = 1; else a = 2;"),
        ("", "int a; if (n) { a = 1; } else { a = 2; } a++;", ("else", "a++"), "a = 1;"),
        ("", "int a; a = 0; a = a * 3; h(a);", "a * 3", "a = 0;"),
        ("", "int i; for (i = 0; n;) h(i);", "h(i)", "i = 0"),
        ("", "local int a[2]; a[0] = 1; a[1] = a[0] % 3;", "a[0] %", "a[0] = 1;"),
        ("int f(int a) { g(); return a; }", "h(f(n));", "int f", "return"),
        ("int f(int a) { if (a) return 1; else return 2; }", "h(f(n));", ("int f", "if"), "1; else return"),
        ("int f(int a) { for (;;) if (g()) return 1; }", "h(f(n));", "int f", "return"),
        ("struct s { int a, b; float c; };", "h(sizeof(struct s));", "struct s {", "; };"),
        ("", f"sampler_t s = {SAMPLER}; h(s);", "sampler_t s", "CLK_FILTER_NEAREST"),
        (f"const sampler_t s = {SAMPLER};", "h(s);", "sampler_t s", "const sampler_t s ="),
    ],
)
def test_never_offers_what_is_plainly_illegal_or_undefined(before, body, needed, kept, kernels):
    fails = containing(*[needed] if isinstance(needed, str) else needed)
    host = reduce(f"{before} kernel void k(int n) {{ {body} }}", fails, kernels)
    assert host.accepted
    assert [edit.text for edit in host.tried if fails(edit.text) and not containing(kept)(edit.text)] == []


def test_nothing_is_left_of_a_declaration_that_is_simplified_as_it_loses_its_last_use():
    search = Search("kernel void k() { int a = g(1); h(a + 1); }", ["k"])
    found = (
        node for node in search.program.nodes if node.role == "value" or node.kind == "binary_expression"
    )
    change = combine([replace_with(search.program, node.span, "0") for node in found])
    assert words(search.candidate(change).edit.text) == words("kernel void k() { h(0); }")


@pytest.mark.parametrize("seed", range(8))
def test_edits_are_consistent_and_the_same_in_every_run(seed):
    needed = random.Random(seed).sample(sorted({token.text for token in flat_tokens(BLUR)} - {"#"}), 3)
    host = reduce(BLUR, containing(*needed))
    assert host.tried == reduce(BLUR, containing(*needed)).tried
    assert len({edit.text for edit in host.tried}) == len(host.tried) < 80
    for edit in host.accepted:
        names = [
            name for index, name in enumerate(["out", "in", "count"]) if ("k", index) not in edit.dropped
        ]
        assert [parameter.name for parameter in kernel_signatures(edit.text)["k"]] == names
    for edit in host.tried:
        for use, declaration in [("pair", "Pair pair"), ("total +", "total ;"), ("weights", "int weights")]:
            assert containing(declaration)(edit.text) or not containing(use)(edit.text)


def test_finds_one_statement_among_many_by_halves():
    text = "kernel void k() {" + "".join(f"g({number});" for number in range(256)) + "}"
    host = reduce(text, containing("g(77)"))
    assert words(host.text) == words("kernel void k() { g(77); }")
    assert len(host.rounds) <= 8
    assert len(host.tried) <= 5 * 8


def test_many_small_wins_are_adopted_in_few_steps():
    text = "kernel void k(int a) {" + "".join(f"g{number}(a + {number});" for number in range(64)) + "}"
    host = reduce(text, containing(*(f"g{number}(" for number in range(64))))
    assert words(host.text) == words("kernel void k() {" + "".join(f"g{n}(0);" for n in range(64)) + "}")
    assert len(host.accepted) <= 12


@pytest.mark.parametrize(
    ("body", "mark", "threshold"),
    [
        ("p[0] = p[1]" + " + p[2]" * 1500 + ";", "+", 300),
        ("p[0] = " + "(" * 200 + "p[1]" + ")" * 200 + ";", "(", 60),
        ("if (p[0]) {" * 200 + "p[1] = 1;" + "}" * 200, "if", 50),
    ],
    ids=["terms", "parentheses", "blocks"],
)
def test_keeps_a_margin_above_a_threshold(body, mark, threshold):
    def fails(text):
        return text.count(mark) >= threshold

    host = reduce(f"kernel void k(global int *p) {{ {body} }}", fails, keeps_margins=True)
    assert 1.45 * threshold <= host.text.count(mark) <= 2.3 * threshold
    assert len(host.tried) <= 30
    assert reduce(host.text, fails, keeps_margins=True).text.count(mark) == host.text.count(mark)


@pytest.mark.parametrize("keeps_margins", [False, True])
def test_one_term_of_a_long_chain_is_no_threshold(keeps_margins):
    terms = " + ".join(f"g({number})" for number in range(400))
    host = reduce(
        f"kernel void k(global int *p) {{ p[0] = {terms}; }}",
        containing("g(277)"),
        keeps_margins=keeps_margins,
    )
    assert words(host.text) == words("kernel void k() { g(277); }")


@pytest.mark.parametrize("seed", range(12))
def test_survives_mangled_source(seed):
    chance = random.Random(seed)
    parts = BLUR.split(" ")
    for _ in range(6):
        parts[chance.randrange(len(parts))] = chance.choice(
            ["", "{", ")", "}", '"', "\n#if\n", "\udcff", ";"]
        )
    text = " ".join(parts)
    host = reduce(text, containing("float"), kernels=chance.choice([(), ("k",)]))
    assert count_tokens(host.text) < count_tokens(text)


def test_edits_that_win_alone_and_not_together_are_not_both_made():
    calls = "".join(f"g({number}, {number} + 1);" for number in range(40))
    host = reduce(f"kernel void k() {{ {calls} }}", lambda text: text.count("g(") >= 2)
    assert host.text.count("g(") == 2
    assert any(len(each) > 1 for each in host.rounds)


def test_a_winner_that_is_undefined_does_not_hold_up_the_others():
    calls = "".join(f"g{number}(p[{number}] + 1);" for number in range(20))
    text = f"kernel void k(global int *p) {{ guard(); {calls} }}"
    host = reduce(text, containing("g3(", "g17("), is_defined=containing("guard()"))
    assert words(host.text) == words("kernel void k() { guard(); g3(1); g17(1); }")


def test_unless_it_is_thorough_it_leaves_what_is_not_worth_a_build():
    misparsed = "kernel void k() { a @ b @ c @ d; }"  # here it can only guess at single tokens
    fails = containing(misparsed)
    assert len(reduce(misparsed, fails, is_thorough=False).tried) < len(reduce(misparsed, fails).tried)


def test_a_large_program_is_cut_before_anything_small_is_tried():
    body = "".join(f"p[{number}] = (p[{number}] + (1));" for number in range(20))
    functions = "".join(f"void f{number}(global int *p) {{ {body} g{number}(); }}" for number in range(30))
    calls = "".join(f"f{number}(p);" for number in range(30))
    host = reduce(f"{functions} kernel void k(global int *p) {{ {calls} }}", containing("g11()"))
    assert count_tokens(host.text) <= count_tokens("void f11() { g11(); } kernel void k() {}")
    assert sum(count_tokens(edit.text) > 1000 for edit in host.tried) <= 16


def test_a_loop_that_counts_in_a_field_loses_what_writes_other_fields():
    text = "struct s { int i, a; }; kernel void k(global struct s *p) {"
    text += "for (p->i = 0; p->i < 4; p->i++) { p->a = 1; g(); } }"
    host = reduce(text, containing("for", "g()"))
    assert containing("p->i++")(host.text)
    assert not containing("p->a")(host.text)


def test_a_pointer_that_stands_in_for_another_may_be_written_through():
    search = Search("kernel void k(global const int *a, global int *b) { b[0] = a[1]; }", ["k"])
    [change] = merged_parameters(search.program)
    assert words(search.candidate(change).edit.text) == words("kernel void k(global int *a) { a[0] = a[1]; }")
