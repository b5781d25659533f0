"""What is withdrawn from a compiler before a wrong value is laid on it."""

import pytest

from clmin.api.model import Effect
from clmin.kernel.aliasing import aliasing_freely
from clmin.verdict.liberties import liberties
from tests.check import traces as t


def found(body, options="", second="b"):
    text = f"kernel void f(global int *p, global int *q) {{ {body} }}"
    arguments = [t.argument("a"), t.argument(second, index=1)]
    trace = t.trace_of([t.kernel(text, options=options), arguments, t.launch(), t.read()])
    return list(liberties(trace, trace.calls[-1].id))


@pytest.mark.parametrize(
    ("body", "how", "words"),
    [
        ("*p = *q * 3;", {"options": "-cl-finite-math-only"}, []),
        ("*p = *q * 1.5f;", {}, ["FP_CONTRACT"]),
        ("*p = *q * 1.5f;", {"options": "-cl-no-signed-zeros"}, ["FP_CONTRACT", "-cl-no-signed-zeros"]),
        ("*(global short *)p = 1;", {}, ["alias"]),
        ("global void *v = p; global long *l = v; *l = 1;", {}, ["alias"]),
        ("*p = *q;", {"second": "a"}, ["alias"]),
    ],
)
def test_only_what_can_matter_is_tried(body, how, words):
    assert all(word in each.doubt for word, each in zip(words, found(body, **how), strict=True))


def test_other_options_stay():
    *_, (_, trace) = found("*p = 1.5f;", "-DN=1 -cl-fast-relaxed-math -w -cl-mad-enable")
    assert [call.text("options") for call in trace.calls_that(Effect.COMPILES)] == ["-DN=1 -w"]


def test_a_type_of_several_words_gets_one_twin():
    assert aliasing_freely('unsigned  int a; float4 b; float c = "int"; unsigned int d;') == (
        "typedef unsigned int __attribute__((may_alias)) clmin_alias0;\n"
        "typedef float __attribute__((may_alias)) clmin_alias1;\n"
        'clmin_alias0 a; float4 b; clmin_alias1 c = "int"; clmin_alias0 d;'
    )
