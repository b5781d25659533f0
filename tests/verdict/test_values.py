"""Whether a wrong value lies outside all that the kernels may give."""

import math
import struct

import pytest
from msgspec.structs import replace

from clmin.failure.mismatch import Mismatch
from clmin.kernel.facts.findings import Freedom
from clmin.oclgrind.checker import Checker
from clmin.oclgrind.model import Sample
from clmin.verdict.dependence import moves_with
from clmin.verdict.values import judge_small_difference, judge_value
from tests.check import traces as t
from tests.oclgrind.kernels import running
from tests.verdict.fakes import FakeModel, floats, ints

FLOAT = Mismatch("data", 2.0, 1.0, 1, "float", 1, 2, 1e-4, 1e-6, "f")
INT = Mismatch("data", 7, 5, 1, "int", 1, 2, kernel="f")
LINE = Mismatch("output", "x 2", "x 1")
SLOW = Sample(obstacle="it is slow")


def wobbling(centre, by, **fields):
    return lambda choices: floats(9, centre + by * (choices.seed and (-1) ** choices.seed), **fields)


def near_a_jump(distance, site=lambda seed: 3):
    return lambda choices: ints(9, 5, edges=((1, 0.0), (site(choices.seed), distance + choices.seed % 2)))


@pytest.mark.parametrize(
    ("wrong", "answer", "status", "may_be_legal", "words"),
    [
        (INT, lambda choices: ints(9, 5), "proved", False, "give 5"),
        (INT, lambda choices: ints(9, 7), "refuted", True, "give 7"),
        (INT, lambda choices: ints(9, 6), "open", False, "neither"),
        (INT, lambda choices: ints(9, 5, 1), "open", False, "neither"),
        (INT, lambda choices: Sample(), "open", False, "neither"),
        (INT, lambda choices: ints(9, 5 - (choices.seed == 12)), "open", True, "may be right"),
        (replace(INT, got=22), lambda choices: ints(9, 5 - (choices.seed == 1)), "proved", False, ""),
        (replace(INT, got=21), lambda choices: ints(9, 5 - (choices.seed == 1)), "open", True, ""),
        (replace(INT, type="byte"), lambda choices: ints(9, 5), "open", False, "padding"),
        (INT, lambda choices: SLOW, "open", False, "not be worked out: it is slow"),
        (
            INT,
            lambda choices: SLOW if choices.seed == 5 else ints(9, 5),
            "open",
            False,
            "legal errors: it is",
        ),
        (INT, near_a_jump(17), "proved", False, ""),
        (INT, near_a_jump(16), "open", False, "at site 3"),
        (INT, near_a_jump(-17), "open", False, "at site 3"),
        (INT, near_a_jump(math.nan), "proved", False, ""),
        (INT, near_a_jump(99, lambda seed: 3 + (seed == 4)), "open", False, "at site 3"),
        (FLOAT, wobbling(1, 0.06), "proved", False, "12 runs"),
        (FLOAT, wobbling(1, 0.07), "open", True, "may be right"),
        (FLOAT, wobbling(1.00009, 0), "proved", False, ""),
        (FLOAT, wobbling(1.001, 0), "open", False, "neither"),
        (replace(FLOAT, expected=0.0), wobbling(9e-7, 0), "proved", False, ""),
        (replace(FLOAT, expected=0.1, tolerance=0.0, slack=0.0), wobbling(0.1, 0), "proved", False, ""),
        (replace(FLOAT, got="nan"), wobbling(1, 0.001), "proved", False, ""),
        (replace(FLOAT, got="nan"), wobbling(math.nan, 0), "refuted", True, ""),
        (replace(FLOAT, expected="inf"), wobbling(math.inf, 0), "proved", False, ""),
        (FLOAT, lambda choices: floats(9, math.nan if choices.seed else 1), "open", True, ""),
        (LINE, lambda choices: Sample(printed="a\nx 1\n"), "proved", False, "'x 1'"),
        (LINE, lambda choices: Sample(printed="a\nx 2\n"), "refuted", True, ""),
        (LINE, lambda choices: Sample(printed=f"x {1 + choices.seed}\n"), "open", True, ""),
        (replace(LINE, got="x -nan"), lambda choices: Sample(printed="x 1\n"), "open", False, "NaN"),
    ],
)
def test_a_value_is_held_against_the_runs(wrong, answer, status, may_be_legal, words):
    judged = judge_value(wrong, FakeModel(answer, rounds=True), 1)
    assert (judged.evidence.status, judged.may_be_legal) == (status, may_be_legal)
    assert words in judged.evidence.why


@pytest.mark.parametrize(("rounds", "runs"), [(True, 13), (False, 3)])
def test_kernels_that_do_not_round_need_few_runs(rounds, runs):
    judge_value(INT, model := FakeModel(lambda choices: ints(9, 5), rounds), 1)
    assert [each.seed for each in model.asked] == list(range(runs))
    assert [each.freedoms for each in model.asked] == [Freedom.NONE, *[Freedom.ROUNDING] * (runs - 1)]


@pytest.mark.parametrize(
    ("wrong", "second", "does"),
    [
        (INT, ints(9, 6), True),
        (INT, ints(8, 5), False),
        (INT, SLOW, False),
        (INT, ints(1), False),
        (LINE, Sample(), True),
    ],
)
def test_a_value_moves_only_if_both_runs_gave_it(wrong, second, does):
    model = FakeModel(lambda choices: second if choices.seed == 2 else ints(9, 5, printed="x 1\n"))
    assert bool(moves_with(Freedom.ORDER, model, wrong, 1)) == does


@pytest.fixture(scope="module")
def checker(real_runner):
    return Checker(real_runner)


def model_of(checker, body, kind="int", **how):
    return checker.model(running(body, t.read(size=16), pointer=kind, **how))


@pytest.mark.usefixtures("with_oclgrind")
@pytest.mark.parametrize(
    ("kind", "value", "got", "expected", "status"),
    [
        ("float", "sin(x) * 2 + sqrt(x + 1) / 3", 1.0, 2.1543465, "proved"),
        ("int", "x * 3 > 2.5f ? get_local_size(7) : 4", 0, 1, "proved"),
        ("float", "fmod(sin(x) * 4e6f, 1.f)", 0.25, 0.75, "open"),
        ("int", "as_uint(cos(x)) % 64 == 9", 1, 0, "open"),
        ("int", "(int)(x * 6 / 3)", 1, 2, "open"),
        pytest.param(
            "float", "mad(x + 4096, x + 4096, -16785408.f)", 9e-3, 1.0, "open", marks=pytest.mark.slow
        ),
        pytest.param(
            "float",
            "dot((float2)(x * 1e4f), (float2)(1e4f, -1e4f))",
            4.0,
            0.0,
            "open",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_legal_errors_on_oclgrind(kind, value, got, expected, status, checker):
    model = model_of(checker, f"float x = i; p[i] = {value};", kind)
    wrong = Mismatch("data", got, expected, 1, kind, 1, 4, 1e-4 * (kind == "float"), kernel="f")
    evidence = judge_value(wrong, model, 30).evidence
    assert evidence.status == status, evidence.why


@pytest.mark.usefixtures("with_oclgrind")
@pytest.mark.parametrize(("options", "status"), [("", "proved"), ("-cl-denorms-are-zero", "open")])
def test_denormals_may_go_only_where_that_is_allowed(options, status, checker):
    model = model_of(checker, "p[i] = (i * 0x1p-130f + p[8]) * 0x1p126f;", "float", options=options)
    wrong = Mismatch("data", 0.0, 0.0625, 1, "float", 1, 4, 1e-4, kernel="f")
    assert judge_value(wrong, model, 30).evidence.status == status


@pytest.mark.usefixtures("with_oclgrind")
@pytest.mark.parametrize(
    ("body", "freedom"),
    [
        ("int a[4]; a[0] = 1; p[i] = a[i];", Freedom.UNWRITTEN),
        ("local int a[4]; p[i] = a[i];", Freedom.UNWRITTEN),
        ("p[1] = i;", Freedom.ORDER),
        ("p[i] = p[i + 16];", Freedom.BEYOND),
    ],
)
def test_each_freedom_shows_what_depends_on_it_and_no_other_does(body, freedom, checker):
    model, wrong = model_of(checker, body), replace(INT, compared=4)
    tried = (Freedom.UNWRITTEN, Freedom.ORDER, Freedom.BEYOND)
    assert [each for each in tried if moves_with(each, model, wrong, 30)] == [freedom]


@pytest.mark.usefixtures("with_oclgrind")
@pytest.mark.parametrize(
    ("before", "kind", "padding"),
    [
        ("", "float4", []),
        ("", "float3", [3]),
        ("typedef struct { float a, b; } S;", "S", []),
        ("typedef struct __attribute__((aligned(16))) { float a, b, c; } S;", "S", [2, 3]),
    ],
)
def test_which_values_may_be_padding(before, kind, padding, checker):
    trace = running("p[i] = p[0];", pointer=kind).with_sources(lambda text: before + text)
    assert list(filter(checker.model(trace).programs.may_be_padding, (2, 3))) == padding


@pytest.mark.parametrize(
    ("steps", "order", "status"),
    [
        (63.75, "CL_RGBA", "proved"),
        (63.55, "CL_RGBA", "open"),
        (63.75, "CL_sRGBA", "open"),
        (9, "CL_RGBA", "open"),
    ],
)
def test_a_filled_colour_is_wrong_only_beyond_the_error_that_is_allowed(steps, order, status):
    colour = {"size": 16, "hex": struct.pack("<4f", steps / 255, 0, 0, 1).hex()}
    fill = t.call("clEnqueueFillImage", image="i", fill_color=colour, origin=[0, 0, 0], region=[1, 1, 1])
    trace = t.trace_of([t.image("i", order=order), fill])
    wrong = Mismatch("data", 63, 64, 0, "uchar", strict=True)
    assert judge_small_difference(wrong, trace).evidence.status == status


@pytest.mark.parametrize(("query", "may_be_legal"), [(None, True), ("CL_KERNEL_LOCAL_MEM_SIZE", False)])
def test_what_only_the_application_objects_to_is_not_laid_on_the_driver(query, may_be_legal):
    judged = judge_small_difference(replace(INT, strict=True, query=query), running("p[i] = 5;"))
    assert (judged.evidence.status, judged.may_be_legal) == ("open", may_be_legal)
