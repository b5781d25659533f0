"""Oclgrind runs what the driver ran. The driver is PoCL."""

import pytest

from clmin.check.evidence import Weight
from clmin.oclgrind import kernel_check
from clmin.oclgrind.kernel_check import KernelCheck
from clmin.oclgrind.messages import messages_in
from tests.check import traces as t
from tests.pipeline.kernels import launch, runnable, running

pytestmark = pytest.mark.usefixtures("with_oclgrind")
WRITE_ONLY = {"buffer": t.empty("a", size=16384, flags="CL_MEM_WRITE_ONLY"), "pointer": "int4"}
MANY = {"whole": (1024,), "group": (64,)}


@pytest.mark.parametrize(
    ("body", "how", "kind"),
    [
        ("p[i] = 1;", {}, None),
        ("p[i + 13] = 1;", {"in_flight": True}, "Invalid write"),
        ("p[p[0]++ + 1] = 1;", {"whole": (1,), "group": (1,), "loop": "l", "times": 15}, None),
        ("p[p[0]++ + 1] = 1;", {"whole": (1,), "group": (1,), "loop": "l", "times": 16}, "Invalid write"),
        ("p[i] = p[get_local_id(0) > 8 ? 99 : i];", {"whole": (16,), "group": None}, "Invalid read"),
        ("if (get_local_id(1) > 8) p[99] = 1;", {"whole": (256, 16), "group": None}, "Invalid write"),
        ("if (get_group_id(0) > 8) p[99] = 1;", {"whole": (16,), "group": None}, "Invalid write"),
        ("p[i + (__OPENCL_VERSION__ > 120) * 99] = 1;", {}, "Invalid write"),
        ("\n#ifdef POCL_DEVICE_ADDRESS_BITS\np[99] = 1;\n#endif", {}, "Invalid write"),
        ("\n#ifdef __SPIR__\np[99] = 1;\n#endif", {}, None),
        (
            "local int l[4]; async_work_group_copy(l, p, 4, 0);",
            {},
            "Work-item finished without waiting for events",
        ),
        ("int x = p[i]; if (x < 0) x = -x; p[i] = x;", {}, None),
        ("int a[2]; a[i] = 1;", {}, "Index exceeds static array size"),
        ("p[0] = i;", {}, "Write-write data race"),
        ("p[0] = 1;", {}, None),
        ('printf("Invalid write of size 4\\n");', {}, None),
        ("p[i].xy = (int2)(i);", WRITE_ONLY | MANY, None),
        ("p[i + (i == 1023)].xy = (int2)(i);", WRITE_ONLY | MANY, "Invalid write"),
        ("p[i].xy += 1;", WRITE_ONLY, "Invalid read from write-only buffer"),
    ],
)
def test_errors(body, how, kind, real_runner):
    simulation = KernelCheck(real_runner).examine(running(body, **how), 0)
    counted = [error.kind for error in simulation.errors if error.weight is not Weight.REMARK]
    assert simulation.obstacle == ""
    assert kind in [error.kind for error in simulation.of(Weight.ERROR)] if kind else counted == []


def test_the_line_is_the_programs_own_whatever_goes_before_it(real_runner):
    (error,) = KernelCheck(real_runner).examine(running("p[__OPENCL_VERSION__] = 1;"), 0).errors
    assert error.place == "line 3 (p[__OPENCL_VERSION__] = 1;) in kernel f"


@pytest.mark.parametrize(
    ("body", "how", "cause"),
    [
        ("p[i] = no_such_function();", {}, "no_such_function"),
        ("p[i] = 1;", {"group": (3,), "in_flight": True}, "CL_INVALID_WORK_GROUP_SIZE"),
        ("while (!((volatile global int *)p)[0]);", {}, "did not finish"),
    ],
)
def test_it_says_why_it_could_not_run(body, how, cause, real_runner, monkeypatch):
    monkeypatch.setattr(kernel_check, "SECONDS", 2)
    check, trace = KernelCheck(real_runner), running(body, **how)
    assert cause in check.examine(trace, 0).obstacle and check.kernel_errors(trace) is None


def test_an_unknown_message_is_no_clean_run():
    output = "build log:\nnote\nend of build log\n1 warning generated.\n\nNew trouble at 0x10\n\tKernel: f\n"
    assert [(m.kind, m.weight, m.kernel) for m in messages_in(output)] == [
        ("New trouble at N", Weight.DOUBT, "f")
    ]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("p[i] = (int)(i * 1e3f) / (i + 1) - i % 3 * 2; p[i] += -i;", None),
        (
            "float4 v = (float4)(i) * 2 + 1; p[i] = (UINT_MAX + i) * 3 + convert_int4(v / 0.5f).y;",
            None,
        ),
        ("int a[2 + 1] = {1, 2, 3}; switch (i) { case 1 + 1: *(p + i) = *(a + 1) - (a + 2 - a); }", None),
        ("p[i] = convert_int_sat(i * 1e30f); p[i] = (long)p[i] * -p[i] > 0;", None),
        ("p[i] = i * 1e30f;", "converts"),
        ("p[i] = convert_uchar4_rte((float4)(1, 2, i * 100, 4)).x;", "converts"),
        ("p[i] = 5 / i;", "at line 3 (p[i] = 5 / i;) divides"),
        ("p[i] = ((int2)(5) % (int2)(1, i)).x;", "divides"),
        ("p[i] = INT_MAX - 2; p[i] += i;", "overflows"),
        ("p[i] = (1L << 62) * i > 0;", "overflows"),
        ("p[i] = -(INT_MIN + i);", "overflows"),
        ("p[i] = INT_MAX - 3 + i; p[i]++;", "overflows"),
        ("long x = LONG_MIN + i; p[i] = --x > 0;", "overflows"),
        ("uint u = 0; u--; uchar4 v = 255; ++v; int a[2] = {0}, *q = a; (*q++)++; p[i] = *q--;", None),
        ("p[i] = mul24(i << 22, 3);", "built-in"),
        ("p[i] = mad24((uint2)(1), (uint2)(1, i << 23), (uint2)(0)).x;", "built-in"),
        ("p[i] = clamp((int2)(1), i, 2).x;", "built-in"),
        ("p[i] = max(1.f, i ? 2.f : NAN) > 0;", "built-in"),
        ("p[i] = mix(1.f, 2.f, i / 2.f);", "built-in"),
        ("p[i] = smoothstep(1.f, (float)i, 2.f);", "built-in"),
        ("p[i] = half_sin(i * 1e5f);", "built-in"),
        ("p[i] = mul24(-i << 21, 3) + mad24(i + 0u << 22, 3u, ~0u) + clamp(min(i, max(i, 1)), i, 3);", None),
        ("p[i] = mix((float2)(1), (float2)(2), i / 4.f).x + smoothstep(0.f, 1.f, half_cos(1.f * i));", None),
    ],
)
def test_results_that_are_left_open(body, words, real_runner):
    found = list(KernelCheck(real_runner).open_results(running(body), 30))
    assert len(found) == 1 and words in found[0] if words else found == []


CLAMPING, UNADDRESSED = "CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST", "CLK_ADDRESS_NONE | CLK_FILTER_NEAREST"


@pytest.mark.parametrize(
    ("sampler", "place", "is_open"),
    [
        (CLAMPING, "(int2)(7, 7)", False),
        (CLAMPING, "(int2)(0, 8)", True),
        (CLAMPING, "s, (int2)(0, 8)", False),
        (UNADDRESSED, "s, (float2)(7.5f, 0)", False),
        (UNADDRESSED, "s, (float2)(-1, 0)", True),
    ],
)
def test_a_read_outside_an_image_needs_an_addressing_mode(sampler, place, is_open, real_runner):
    source = f"""constant sampler_t s = {sampler};
        kernel void f(global float4 *p, image2d_t from) {{ *p = read_imagef(from, {place}); }}"""
    objects = [t.buffer("a", 64), t.argument("a"), t.image("picture"), t.argument("picture", index=1)]
    trace = runnable(t.kernel(source), objects, launch(whole=(1,), group=(1,)))
    found = list(KernelCheck(real_runner).open_results(trace, 30))
    assert ["outside an image" in each for each in found] == [True] * is_open
