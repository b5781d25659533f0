"""The checker finds what is not defined, and nothing in what is. The driver that it imitates is PoCL."""

import pytest

from clmin.kernel.facts.findings import Level, Position
from clmin.oclgrind.checker import Checker
from clmin.oclgrind.messages import findings_in
from tests.check import traces as t
from tests.oclgrind.kernels import launch, runnable, running

pytestmark = pytest.mark.usefixtures("with_oclgrind")

WRITE_ONLY = {"buffer": t.empty("a", size=16384, flags="CL_MEM_WRITE_ONLY"), "pointer": "int4"}
MANY, ONE, FREE = {"whole": (1024,), "group": (64,)}, {"whole": (1,), "group": (1,)}, {"group": None}
VIOLATION, SUSPICION, UNLISTED, OPEN = Level.VIOLATION, Level.SUSPICION, Level.UNLISTED, Level.OPEN_VALUE


@pytest.fixture(scope="module")
def checker(real_runner):
    return Checker(real_runner)


def found(checker, trace):
    report = checker.check(trace, 30)
    return report, [each for each in report.findings if each.level is not Level.REMARK]


@pytest.mark.parametrize(
    ("body", "how"),
    [
        ("p[p[0]++ + 1] = 1;", ONE | {"loop": "l", "times": 15}),
        ("\n#ifdef __SPIR__\np[99] = 1;\n#endif", {}),
        ("int x = p[i]; if (x < 0) x = -x; p[i] = x; if (i > 9) goto end; p[i]++; end:;", {}),
        ('p[0] = 1; printf("Invalid write of size %d\\n", i);', {}),
        ("p[i].xy = (int2)(i); p[i].w = 1;", WRITE_ONLY | MANY),
        ("p[0].x = 1; if (i == 1) p[1].y = 2; if (i == 2) p[1].zw = 3;", {"pointer": "int4"}),
        ("p[i] = (int)(i * 1e3f) / (i + 1) - i % 3 * 2; p[i] += -i << i; p[i] += (uint)i / 3u % 5u;", {}),
        ("float4 v = (float4)(i) * 2 + 1; p[i] = (UINT_MAX + i) * 3 + convert_int4(v / 0.5f).y;", {}),
        ("int a[3] = {1, 2, 3}; switch (i) { case 1 + 1: *(p + i) = *(a + 1) - (a + 2 - a); }", {}),
        ("p[i] = convert_int_sat(i * 1e30f); p[i] = (long)p[i] * -p[i] > 0; bool b = i; p[i] = b;", {}),
        ("uint u = 0; u--; uchar4 v = 255; ++v; int a[2] = {0}, *q = a; (*q++)++; p[i] = *q--;", {}),
        ("p[i] = mul24(-i << 21, 3) + mad24(i + 0u << 22, 3u, ~0u) + clamp(min(i, max(i, 1)), i, 3);", {}),
        ("p[i] = mix((float2)(1), (float2)(2), i / 4.f).x + smoothstep(0.f, 1.f, half_cos(1.f * i));", {}),
        ("float3 v = (float3)(i, 1, 2), w; w.xy = v.yx; w.z = 1; p[i] = dot(v, w) + length(v.xy);", {}),
        ("float c, s = sincos(i + 0.5f, &c); p[i] = as_int(fract(s, &c)) & (s < c ? 1 : 2);", {}),
        ("atomic_add(p, i); atomic_inc(p);", {}),
        ("p[1] = atomic_xchg(p, 3);", ONE),
        (
            "struct { char c; int n; } s = {1, i}, r = s; p[i] = r.n + sizeof r + sizeof(int3) + sizeof *p;",
            {},
        ),
        ("p[i] = ((global uchar *)p)[4 * i] + vload2(0, p + 8).x + ((global int4 *)p)[3].y;", {}),
        ("local int l[4]; l[i] = i; barrier(CLK_LOCAL_MEM_FENCE); p[i] = l[3 - i];", {}),
        ("p[i] = get_global_size(0);", FREE),
        ("vstore_half(vload_half(i + 8, p) * 2, i, p);", {"pointer": "half"}),
        (
            "if (i == 1) p[1].x = p->x + p->xz.y; if (i == 2) p->y += 1; if (i == 3) p->w++;",
            {"pointer": "int4"},
        ),
        ("short4 a = i; p[i] = (a % (short)3 + a / (short)-1).x; p[i] += p[i] * 2 + (p < p + i);", {}),
        ("p[i] = get_local_linear_id(); int x = 1, *q = &x; p[i] += *q;", {"options": "-cl-std=CL2.0"}),
        ("local struct { int a; float b; } s; if (!i) { s.a = 1; s.b = 2; }", {}),
        ("int x; if (i < 2) x = 1; else if (i < 4) x = 2; p[i] = x;", {}),
        ('printf("%c%d%c\\n", 1, 99, 2);', {}),
    ],
)
def test_what_is_defined_has_no_finding(body, how, checker):
    report, findings = found(checker, running(body, **how))
    assert (report.obstacle, findings) == ("", []) and report.extent


@pytest.mark.parametrize(
    ("body", "how", "level", "words"),
    [
        ("p[i + 13] = 1;", {"in_flight": True}, VIOLATION, "Invalid write"),
        ("p[p[0]++ + 1] = 1;", ONE | {"loop": "l", "times": 16}, VIOLATION, "Invalid write"),
        ("p[i] = p[get_local_id(0) > 8 ? 99 : i];", FREE | {"whole": (16,)}, VIOLATION, "Invalid read"),
        ("if (get_local_id(1) > 8) p[99] = 1;", FREE | {"whole": (256, 16)}, VIOLATION, "Invalid write"),
        ("if (get_group_id(0) > 8) p[99] = 1;", FREE | {"whole": (16,)}, VIOLATION, "Invalid write"),
        ("p[i + (__OPENCL_VERSION__ > 120) * 99] = 1;", {}, VIOLATION, "Invalid write"),
        ("\n#ifdef POCL_DEVICE_ADDRESS_BITS\np[99] = 1;\n#endif", {}, VIOLATION, "Invalid write"),
        ("local int l[4]; async_work_group_copy(l, p, 4, 0);", {}, VIOLATION, "without waiting"),
        ("int a[2]; a[i] = 1;", {}, VIOLATION, "static array"),
        ("p[0] = i;", {}, VIOLATION, "data race"),
        ("p[i + (i == 1023)].xy = (int2)(i);", WRITE_ONLY | MANY, VIOLATION, "Invalid write"),
        ("p[i].xy += 1;", WRITE_ONLY, VIOLATION, "write-only"),
        ("p[i] = INT_MAX - 2; p[i] += i;", {}, VIOLATION, "overflows"),
        ("p[i] = (1L << 62) * i > 0;", {}, VIOLATION, "overflows"),
        ("p[i] = -(INT_MIN + i);", {}, VIOLATION, "overflows"),
        ("p[i] = INT_MAX + 1;", {}, SUSPICION, "overflows"),
        ("int x; p[i] = x;", {}, SUSPICION, "no initial value"),
        ("p[i] = i++ + i++;", {}, SUSPICION, "twice"),
        ("p[i] = 2; p[i] = ((global bool *)p)[4 * i];", {}, VIOLATION, "bool"),
        ("int a[4]; a[0] = 1; p[i] = a[i];", {}, SUSPICION, "Uninitialized"),
        ("p[i] = i * 1e30f;", {}, OPEN, "converts"),
        ("p[i] = (int)1e30f;", {}, OPEN, "not defined"),
        ("p[i] = convert_uchar4_rte((float4)(1, 2, i * 100, 4)).x;", {}, OPEN, "converts"),
        ("p[i] = 5 / i;", {}, OPEN, "divides"),
        ("p[i] = ((int2)(5) % (int2)(1, i)).x;", {}, OPEN, "divides"),
        ("p[i] = (INT_MIN + p[i]) / (p[i] - 1);", {}, OPEN, "divides"),
        ("p[i] = (INT_MIN + p[i]) % (p[i] - 1);", {}, OPEN, "divides"),
        ("p[i] = mad24((uint2)(1), (uint2)(1, i << 23), (uint2)(0)).x;", {}, OPEN, "built-in"),
        ("p[i] = clamp((int2)(1), i, 2).x;", {}, OPEN, "built-in"),
        ("p[i] = max(1.f, i ? 2.f : NAN) > 0;", {}, OPEN, "built-in"),
        ("p[i] = ilogb((float)i);", {}, OPEN, "built-in"),
        ("p[i] = F(1.f * i);", {"options": "-DF=native_sin"}, OPEN, "left to the device"),
        ("\n#define N(f) native_##f\np[i] = N(cos)(1.f * i);", {}, OPEN, "left to the device"),
        ("p[i] = as_int(sqrt(-1.f - i));", {}, OPEN, "NaN"),
        ("p[i] = 1.5f * i;", {"options": "-cl-fast-relaxed-math"}, OPEN, "relaxes"),
        ("p[i] = 1.5f * i + i;", {"options": "-cl-mad-enable"}, OPEN, "relaxes"),
        ("p[i] = 1; global void *v = p; global short *s = v; p[i] = s[2 * i];", {}, OPEN, "two types"),
        ("float3 v = i; p[i] = as_int4(v).w;", {}, OPEN, "fourth lane"),
        ("((global int3 *)p)[i] = i;", {}, OPEN, "two types"),
        ("int a[2], b[2]; p[i] = &a[0] < &b[0];", {}, OPEN, "different objects"),
        ("int a[2], b[2]; p[i] = a - b;", {}, OPEN, "different objects"),
        ("int s = 0, *q = &s; p[i] = (*q)++ - (*q)++;", {}, OPEN, "side effects"),
        ("p[0] = atomic_inc(p) - atomic_dec(p);", ONE, OPEN, "side effects"),
        ("p[i] = mad(1.5, i, 2.5);", {}, OPEN, "left to the device"),
        ("p[i] = (size_t)p;", {}, OPEN, "address"),
        ("p[i] = sizeof(local int *);", {}, OPEN, "size of a type"),
        ("struct { bool b; } s = {0}; p[i] = sizeof s;", {}, OPEN, "size of a type"),
        ("p[i + 1] = atomic_inc(p);", {}, OPEN, "order"),
        ("atomic_inc(p); atomic_max(p, 2);", {}, OPEN, "order"),
        ("p[i] = get_local_size(0);", FREE, OPEN, "work-group"),
        ('printf("%d ", i);', {}, OPEN, "part of a line"),
        ("p[i] = __FILE__[0];", {}, OPEN, "macro"),
        ("*(global int *)(size_t)(p + i) = 1;", {}, UNLISTED, "inttoptr"),
        ("p[i] = __builtin_clz(i + 1);", {}, UNLISTED, "ctlz"),
        ("if (i) goto b; a: p[i]++; b: if (p[i]++ < 3) goto a;", {}, UNLISTED, "into a loop"),
        ("p[i] = no_such_function();", {}, UNLISTED, "not legal"),
    ],
)
def test_what_is_not_defined_is_found(body, how, level, words, checker):
    _, findings = found(checker, running(body, **how))
    assert [each for each in findings if each.level is level and words in each.what], findings


def test_the_line_is_the_programs_own_whatever_goes_before_it(checker):
    _, (finding,) = found(checker, running("p[__OPENCL_VERSION__] = 1;"))
    assert finding.position == Position("f", "", 3, "p[__OPENCL_VERSION__] = 1;")


@pytest.mark.parametrize(
    ("body", "how", "cause"),
    [
        ("p[i] = no_such_function();", {}, "clang refuses"),
        ("while (!((volatile global int *)p)[0]);", {}, "did not finish"),
    ],
)
def test_it_says_why_it_could_not_run(body, how, cause, checker):
    assert cause in checker.check(running(body, **how), 1).obstacle


def test_an_unknown_message_is_no_clean_run():
    output = "build log:\nnote\nend of build log\n\nNew trouble at 0x10\n\tKernel: f\n"
    (finding,) = findings_in(output, lambda file, line, kernel: Position(kernel))
    assert str(finding) == 'Kernel f makes Oclgrind report "New trouble at N".' and finding.level is SUSPICION


CLAMPING, UNADDRESSED = "CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST", "CLK_ADDRESS_NONE | CLK_FILTER_NEAREST"


@pytest.mark.parametrize(
    ("sampler", "place", "words"),
    [
        (CLAMPING, "(int2)(7, 7)", None),
        (CLAMPING, "(int2)(0, 8)", "outside an image"),
        (CLAMPING, "s, (int2)(0, 8)", None),
        (UNADDRESSED, "s, (float2)(7.5f, 0)", None),
        (UNADDRESSED, "s, (float2)(-1, 0)", "outside an image"),
        ("CLK_ADDRESS_REPEAT | CLK_FILTER_NEAREST", "s, (float2)(1, 0)", "filters"),
        ("CLK_ADDRESS_CLAMP | CLK_FILTER_LINEAR", "s, (float2)(1, 0)", "filters"),
    ],
)
def test_what_a_read_of_an_image_leaves_open(sampler, place, words, checker):
    source = f"""constant sampler_t s = {sampler};
        kernel void f(global float4 *p, image2d_t from) {{ *p = read_imagef(from, {place}); }}"""
    objects = [t.buffer("a", 64), t.argument("a"), t.image("picture"), t.argument("picture", index=1)]
    report, findings = found(checker, runnable(t.kernel(source), objects, launch(**ONE)))
    assert not report.obstacle and [words in each.what for each in findings] == [True] * bool(words)


def words_in(checker, *lines):
    report, findings = found(checker, runnable(*lines))
    assert not report.obstacle
    return " ".join(each.what for each in findings)


@pytest.mark.parametrize(("x", "words"), [(7, ""), (9, "writes outside an image")])
def test_a_write_to_an_image(x, words, checker):
    source = f"kernel void f(write_only image2d_t to) {{ write_imagef(to, (int2)({x}, 0), (float4)1); }}"
    assert words_in(checker, t.kernel(source), t.image("to"), t.argument("to"), launch(**ONE)) == words


@pytest.mark.parametrize(
    ("body", "flags", "words"),
    [
        ("p[15] += 1;", 0, None),
        ("p[16] = 1;", 0, "Invalid write"),
        ("*p = 1;", "CL_MEM_READ_ONLY", "read-only"),
    ],
)
def test_a_sub_buffer_has_its_own_bounds_and_flags(body, flags, words, checker):
    made = [t.buffer("a"), t.sub_buffer("part", 0, 64, flags=flags), t.argument("part")]
    said = words_in(checker, t.kernel(f"kernel void f(global int *p) {{ {body} }}"), made, launch(**ONE))
    assert words in said if words else not said


@pytest.mark.parametrize(("second", "words"), [("float", None), ("uint", "two types")])
def test_a_buffer_has_one_type_in_all_programs(second, words, checker):
    other = [
        t.source(f"kernel void f(global {second} *p) {{ *p += 1; }}", "other"),
        t.build(program="other"),
        t.call("clCreateKernel", "k2", program="other", kernel_name="f"),
        t.argument("a", kernel="k2"),
        launch(**ONE, kernel="k2"),
    ]
    first = [t.kernel("kernel void f(global float *p) { *p = 1; }"), t.buffer("a"), t.argument("a")]
    said = words_in(checker, first, launch(**ONE), other)
    assert words in said if words else not said


@pytest.mark.parametrize(
    ("body", "words"),
    [("*p += next(&s); *p += pure(s) + pure(2);", None), ("*p = next(&s) - next(&s);", "side effects")],
)
def test_calls_with_side_effects_need_an_order(body, words, checker):
    helpers = "int next(int *s) { return ++*s; } int pure(int x) { int a[1] = {x}; return a[0]++; }"
    source = f"{helpers} kernel void f(global int *p) {{ int s = 0; {body} }}"
    said = words_in(checker, t.kernel(source), t.buffer("a"), t.argument("a"), launch(**ONE))
    assert words in said if words else not said
