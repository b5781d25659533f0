"""What the OpenCL C specification leaves open or undefined, by kind. Two drivers may differ on any of it.

Texts are templates for `program.expand`.
"""

from collections.abc import Callable
from dataclasses import replace
from random import Random

from benchmarks.generated.program import Core, Kernel, expand, surround

# Each has one rounding at most, so that all drivers start from the same numbers: between 0.1 and 4.
_OPERANDS = (
    "float a = «x ~ f[64 + i] ~ (i + 2) * 0.0«51..61»f», b = «f[128 + i] ~ 1.«1..9»3f», c = f[192 + i];\n"
)
# The type and value that show the last place of a float r, and the statements that they need.
_AMPLIFIERS = (
    ("int", "as_int(r)", ""),
    ("uint", "(as_uint(r) & «1 ~ 15 ~ 255»u) * «100..999»u + h", ""),
    ("float", "t - floor(t)", "float t = r * 43758.5453f;"),
    ("float", "fmod(fabs(r) * 1e«5..7»f, «1..7».0f)", ""),
    ("float", "sin(r * 1e«6..7»f)", ""),
    ("float", "(r - as_float(as_uint(r) & ~«15 ~ 63»u)) * 1e7f", ""),
    ("int", "convert_int_sat«_rte ~ _rtz ~ _rtn»(r * 0x1p24f) % «5..17» * 1000", ""),
    ("int", "(int)(m * 0x1p24f) % 10 * «10..99»", "int e;\nfloat m = frexp(r, &e);"),
    ("float", "as_uint(r) % 2u ? «2..9».0f : -100.0f", ""),
    ("int", "n[as_uint(r) % 256u]", ""),
    (
        "float",
        "t",
        "float t = 1.0f / (2.0f + fabs(r));\nfor (int j = 0; j < 40; j++) t = 3.9f * t * (1 - t);",
    ),
    ("uint", "t", "uint t = 1;\nfor (uint j = as_uint(r) & 7u; j; j--) t *= 3u;"),
)
# The table "ULP Values for Single-Precision Built-in Math Functions", with arguments inside each domain.
_ULPS = {
    "«acos ~ asin»(a * 0.25f)": 4,
    "«acospi ~ asinpi ~ atanh»(a * 0.125f)": 5,
    "«atan ~ atanpi ~ tan ~ tanh»(a)": 5,
    "«atan2 ~ atan2pi»(a, b)": 6,
    "acosh(a + 1.0f)": 4,
    "«cbrt ~ log1p ~ rsqrt ~ degrees ~ radians»(a)": 2,
    "«cos ~ cosh ~ cospi ~ asinh»(a)": 4,
    "«sin ~ sinh ~ sinpi»(a)": 4,
    "«erf ~ erfc ~ tgamma»(a)": 16,
    "«exp ~ exp2 ~ exp10 ~ expm1»(a)": 3,
    "«log ~ log2 ~ log10 ~ sqrt»(a)": 3,
    "hypot(a, b)": 4,
    "«pow ~ powr»(a, b)": 16,
    "«pown ~ rootn»(a, «3..7»)": 16,
    "tanpi(a)": 6,
    "«sin ~ cos ~ exp ~ log»((float4)(a, b, c, 1.0f)).«x ~ z»": 3,
}
_FLOAT4S = "float4 p = (float4)(a, b, c, 0.3f), q = (float4)(c, a, b, 0.7f);\n"
_FP64 = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable"
_NAN = "«nan((uint)i + 1u) ~ nan(«1..999»u) ~ sqrt(-a) ~ log(-a) ~ (a - a) / (b - b) ~ acos(a + 2) ~ NAN»"
_TINY = "float t = «a * 1e-39f ~ as_float(i + 1) ~ ldexp(a, -«130..140») ~ a * 1e-20f * 1e-20f»;"
_HUGE = "int big = INT_MAX - (n[i] & «7 ~ 63»), more = «70..999» + (n[64 + i] & 7);\n"
Maker = Callable[[Random], Core]


def _one_of(*cores: Core) -> Maker:
    return lambda random: random.choice(cores)


def _amplified(*values: str, statements: str = "", **more: object) -> Maker:
    def make(random: Random) -> Core:
        type_, value, needed = random.choice(_AMPLIFIERS)
        core = Core(value, type_, f"{statements}float r = {random.choice(values)};\n{needed}", **more)
        return replace(core, inexact="r" if core.ulps else "")

    return make


def _either(*makers: Maker) -> Maker:
    return lambda random: random.choice(makers)(random)


def _floats(*values: str, **more: object) -> Maker:
    return _one_of(*(Core(value, "float", **more) for value in values))


def _ints(*values: str, **more: object) -> Maker:
    return _one_of(*(Core(value, "int", **more) for value in values))


def _sampled(addressing: str, filtering: str, coordinates: str) -> dict[str, object]:
    flags = f"CLK_NORMALIZED_COORDS_{coordinates} | CLK_ADDRESS_{addressing} | CLK_FILTER_{filtering}"
    return {"declarations": f"constant sampler_t how@ = {flags};", "images": 1, "needs": "__IMAGE_SUPPORT__"}


KINDS: dict[str, Maker] = {
    "ulps": _either(*(_amplified(call, ulps=ulps) for call, ulps in _ULPS.items())),
    "double_ulps": _ints(
        "(int)(as_long(d) & 255) * 100",
        "(int)(fmod(fabs(d) * 1e15, 8.0)) * 100",
        statements="double d = «sin ~ cos ~ tan ~ exp ~ log ~ erf ~ cbrt ~ atan ~ tgamma ~ sinh»((double)a);",
        declarations=_FP64,
        inexact="(float)d",
        ulps=1,
        needs="cl_khr_fp64",
    ),
    "thresholds": _ints(
        "«exp(log(a)) ~ tan(atan(a)) ~ sinh(asinh(a)) ~ pow(cbrt(a), 3.0f)» «> ~ ==» a ? 900 : 5",
        "(int)«floor ~ ceil ~ trunc»(«log10(exp10(w)) ~ log(exp(w)) ~ cbrt(w * w * w)») * 100",
        "sin(a) * sin(a) + cos(a) * cos(a) «< 1.0f ~ == 1.0f» ? i : -1000",
        statements="float w = i % 9 + 1;",
    ),
    "geometry": _either(
        _amplified("dot(p, q)", "length(p)", "normalize(p).y", "length(p.xyz)", statements=_FLOAT4S, ulps=3),
        _amplified("cross(p, q).x", "mix(a, b, c * 0.25f)", "smoothstep(0.0f, 4.5f, a)", statements=_FLOAT4S),
        _floats("acos(dot(normalize(p), normalize(p))) * 1e4f", statements=_FLOAT4S),
    ),
    "native": _either(
        _amplified("native_«sin ~ cos ~ tan ~ exp ~ exp2 ~ exp10 ~ log ~ log2 ~ log10 ~ rsqrt ~ recip»(a)"),
        _amplified("native_«powr ~ divide»(a, b)"),
        _floats("native_«sin ~ cos ~ tan»(a * 1e«4..9»f)", "native_powr(-a, 2.0f)"),
    ),
    "half_and_fast": _either(
        _amplified("half_«sin ~ cos ~ tan ~ exp ~ exp10 ~ log ~ log2 ~ log10 ~ rsqrt»(a)", ulps=8192),
        _amplified("half_powr(a, b)", ulps=8192),
        _amplified("fast_length(p)", "fast_distance(p, q)", "fast_normalize(p).x", statements=_FLOAT4S),
    ),
    "mad": _either(
        _amplified("mad(a, b, c)", "mad((float2)(a, b), (float2)(c), (float2)(b)).x", ulps=1),
        _floats("mad(a, c, -t) * 1e«7..9»f", statements="volatile float t = a * c;"),
    ),
    "contraction": _either(
        _amplified("a * b + c", "a * a - b * c", "((a * 0.3f + b) * a + c) * a + 0.7f"),
        _floats("(a * c - t) * 1e8f", "(a * c - c * a) * 1e8f", statements="float t = a * c;"),
        _ints("a * c - t «> 0 ~ == 0» ? 500 : -500", statements="volatile float t = a * c;"),
    ),
    "remquo": _ints(
        "q",
        "q / 128",
        statements="int q;\nremquo(«a ~ -a» * 1e«3..6»f, b, &q);",
        inexact="(float)(q % 128)",  # only these seven bits are due
    ),
    "ilogb": _ints(
        "ilogb(«a - a ~ 0.0f * a ~ NAN * a ~ sqrt(-a)») «/ 2 ~ % 1000 ~ + 0»", "FP_ILOGB«0 ~ NAN» % 1000"
    ),
    "lgamma": _either(
        _amplified("lgamma(«a ~ -a ~ a * 30.0f»)", "lgamma_r(a, &sign_of)", statements="int sign_of;\n"),
        _floats("lgamma(«1 ~ 2».0f + a * 1e-«6..7»f) * 1e7f"),
    ),
    "nan_bits": _ints(
        f"as_int({_NAN})",
        f"as_int({_NAN} «+ ~ *» b) >> «0 ~ 8 ~ 22»",
        f"signbit({_NAN}) * «100..999»",
        f"(int)copysign(50.0f, {_NAN})",
    ),
    "signed_zeros": _either(
        _ints(
            "signbit(z) * «100..999»",
            "as_int(z)",
            statements="float u = a - a, z = «fmin ~ fmax»(«u, -u ~ -u, u»);",
        ),
        _floats(
            "1.0f / z", "atan2(z, -a)", statements="float u = a - a, z = «fmin ~ fmax»(«u, -u ~ -u, u»);"
        ),
    ),
    "domains": _either(
        _floats(
            "clamp(a, b + 5.0f, c)",
            "smoothstep(«b + 5.0f, c ~ b, b», a)",
            "mix(a, b, c * 1e«8..38»f)",
            "«min ~ max»(«a, NAN * b ~ NAN * b, a»)",
            "half_«sin ~ cos ~ tan»(a * 1e«7..20»f + 1e5f)",
            "fast_normalize((float2)(a * 1e30f, b)).x",
        ),
        _ints(
            "mul24(n[i], n[64 + i])",
            "mad24(n[i], n[64 + i], 0)",
            "(int)mul24(h, (uint)n[64 + i])",
            "clamp(n[i] % 100, «200..300», i)",
        ),
    ),
    "conversions": _one_of(
        Core("«(int) ~ convert_int ~ convert_int_rte»(«a * 1e12f ~ -a * 1e12f ~ NAN * a ~ a * INFINITY»)"),
        Core("«(uint) ~ convert_uint»(«-a * 100.0f - 1.0f ~ a * 1e12f ~ NAN * a»)", "uint"),
        Core("«(uchar) ~ (char) ~ (short) ~ (ushort) ~ convert_uchar»(«a ~ -a» * 1e«6..12»f)"),
        Core("convert_«int ~ short ~ uchar ~ uint»4((float4)(a, b, -c, a) * 1e«11..20»f).«x ~ z»"),
        Core("(int)(«(long) ~ (ulong)»(«a ~ -a» * 1e30f) >> 40)"),
        Core("t", "uint", "uint t = «-a * 1e3f ~ a * 1e11f»;"),
    ),
    "division": _ints(
        "n[64 + i] «/ ~ %» zero",
        "(int)(h «/ ~ %» (uint)zero)",
        "((int4)(n[i]) «/ ~ %» (int4)(1, zero, 3, 4)).y",
        "(int)((long)n[i] «/ ~ %» (long)zero)",
        "(INT_MIN + zero) «/ ~ %» (zero - 1)",
        statements="int zero = (int)(x * 0.125f);",
    ),
    "overflow": _ints(
        "big + more > big ? 700 : 3",
        "(big * «2 ~ 4 ~ 6») / 2",
        "(int)((long)(big + more) >> 32) * 900",
        "abs(big + more) > 5 && big + more < 0 ? 800 : 1",
        "(big * more) / more",
        "-(-big - 1 - (n[i] & 7)) < 0 ? 600 : 2",
        statements=_HUGE,
    ),
    "vector_overflow": _ints(
        "(v + w > v).«x ~ y» * 700",
        "((v * «2 ~ 4») / 2).«x ~ w»",
        "(int)(convert_long4(v + w).y >> 32) * 900",
        "((v * w) / w).z",
        statements=_HUGE + "int4 v = (int4)(big) - (int4)(0, 1, 2, 3), w = (int4)(more);",
    ),
    "denormals": _either(
        *(
            maker(*values, statements=_TINY, options=options)
            for options in ("", "-cl-denorms-are-zero")
            for maker, *values in (
                (_floats, "t * b * 1e30f * 1e9f", "«log ~ log2»(t * b)", "sqrt(t) * 1e20f", "t / (t + t)"),
                (_ints, "t * b > 0.0f ? 400 : 4", "as_int(t + t)", "as_int(t * b)"),
            )
        )
    ),
    "literals": _either(
        _amplified("a * 0.«1..9»1", "a / 3.«1..9» + 0.1"),
        _floats("(a + 1e«8..10») - 1e«8 ~ 9» * 1.0", "(a + 1e9) - 1e9", "a * 1e30 * 1e30 / 1e30 / 1e30"),
        _ints(
            "sizeof(1.0) * 100", "(int)(16777217.0 + i * 2) % 16 * 100", "(float)0.1 * a == 0.1 * a ? 300 : 3"
        ),
    ),
    "bool_bytes": _either(
        _ints(
            "«u.flag ~ !u.flag ~ (u.flag == true) ~ (u.flag ? 3 : 5)» * 100",
            statements="union { uchar byte; bool flag; } u;\nu.byte = «2 ~ 6 ~ 2 | n[i]»;",
        ),
        _ints(
            "«flag ~ !flag ~ (flag ? 3 : 5) ~ (flag + flag)» * 100",
            statements="bool flag = ((global const bool *)n)[i];",
        ),
    ),
    "padding": _ints(
        "((uchar *)&one)[1] * 100",
        "((global uchar *)(records + i))[1] * 100",
        "((uchar *)&copy)[1] * 100",
        declarations="typedef struct { char tag; short value; } Record@;",
        statements="global Record@ *records = (global Record@ *)(out + 128);\n"
        "Record@ copy, «one ~ one = {0} ~ one = ((global const Record@ *)n)[i]»;\n"
        "one.tag = 1;\none.value = i;\nrecords[i] = copy = one;",
    ),
    "fourth_lane": _either(
        _ints("as_int4(v).w", "v.hi.y", "v.odd.y", statements="int3 v = (int3)(n[i], i, 7) «+ 5 ~ * 3»;"),
        _floats(
            "as_float4(v).w", "v.hi.y", statements="float3 v = «vload3(i, f) ~ (float3)(a, b, c)» + 1.0f;"
        ),
        _ints("u.four.w", statements="union { int3 three; int4 four; } u;\nu.four = n[i];\nu.three = i;"),
    ),
    "sizes": _either(
        _ints("sizeof(«event_t ~ sampler_t ~ bool ~ size_t ~ ptrdiff_t ~ intptr_t») * 100 + i"),
        _ints("sizeof(«local ~ private ~ global ~ constant» int *) * 100 + i"),
        _ints("(int)((size_t)«out ~ f ~ &h» «% 4096 ~ / 4096»)"),
        _ints("as_«int2((short4)(i, 1, 2, 3)).x ~ short2(n[i]).y ~ int((char4)(i, 1, 2, 3))»"),
    ),
    "unset_private": _one_of(
        Core("t", "int", "int t;\nif (n[i] & «1..7») t = i + «1..99»;"),
        Core("t[n[64 + i] & 7]", "int", "int t[8];\nfor (int j = 0; j < «2..6»; j++) t[j] = n[i + j];"),
        Core("t", "float", "float t;\nfor (int j = 0; j < «2..6»; j++) t += f[i + j];"),
        Core("t.«y ~ w» + t.x", "float", "float4 t;\nt.xz = (float2)(a, b);"),
        Core("t.second + t.first", "int", "struct { int first, second; } t;\nt.first = n[i];"),
        Core("pick@(n[i])", declarations="int pick@(int v) { if (v & 1) return v % «50..99»; }"),
    ),
    "unset_local": _ints(
        "shared[(get_local_id(0) + «1..15») % 16]",
        statements="local int shared[16];\n"
        "if («get_group_id(0) == 0 ~ get_local_id(0) < 8 ~ n[i] & 1») shared[get_local_id(0)] = n[i];\n"
        "barrier(CLK_LOCAL_MEM_FENCE);",
    ),
    "races": _one_of(
        Core(
            "shared[(get_local_id(0) + «1..15») % 16]",
            "int",
            "local int shared[16];\nshared[get_local_id(0)] = n[i];",
        ),
        Core(
            "last",
            "int",
            "local int last;\nlast = n[i];\n«barrier ~ mem_fence»(CLK_LOCAL_MEM_FENCE);",
        ),
        Core("t", "int", "int t = «out[191] += i ~ out[(i + 63) % 64] + 100»;"),
    ),
    "evaluation_order": _either(
        _ints(
            "t++ * 100 + t++",
            "(t = 3) * 100 + t",
            "((int2)(t++, t++)).x * 100",
            "min(t++, 2 * t++) * 100",
            statements="int t = i;",
        ),
        _ints(
            "next@(&t) «- ~ * 9 +» next@(&t)",
            "«sub_sat ~ mul_hi ~ rotate»(next@(&t), next@(&t))",
            statements="int t = i;",
            declarations="int next@(int *t) { return *t = *t * 3 + 1; }",
        ),
    ),
    "aliasing": _one_of(
        Core("out[i]", "int", "out[i] = «1..99»;\n((global float *)out)[i + (x < 0)] = a;"),
        Core("out[i]", "float", "out[i] = a;\n((global «int ~ uint» *)out)[i + (x < 0)] = 0x42000000;"),
        Core("out[i]", "int", "out[i] = n[i];\n((global short *)out)[2 * i + (x < 0)] = «1..99»;"),
        Core(
            "both@(out + i, out + i + (x < 0))",
            declarations="int both@(global int *restrict p, global int *restrict q)"
            " { *p = 1; *q = 900; return *p; }",
        ),
    ),
    "relaxed_math": _either(
        _floats(
            "(a + 1e8f) - 1e8f",
            "a * 1e30f * 1e30f * 1e-30f * 1e-30f",
            options="«-cl-fast-relaxed-math ~ -cl-unsafe-math-optimizations»",
        ),
        _ints("«isnan(sqrt(-a)) ~ isinf(a / (b - b))» * 900", options="-cl-finite-math-only"),
        _ints(
            "signbit(«-(a - a) - 0.0f ~ -a * 0.0f ~ -a * 0.0f + 0.0f») * 900", options="-cl-no-signed-zeros"
        ),
        _amplified("a / b / c", "«sin ~ exp ~ log ~ tan»(a)", "pow(a, b)", options="-cl-fast-relaxed-math"),
        _amplified("a * b + c", options="-cl-mad-enable"),
    ),
    "local_size": _ints(
        "get_«local_size ~ num_groups ~ local_id ~ group_id»(0) * «10..99»",
        "get_local_id(0) ? n[i] : 0",
        "n[get_group_id(0)]",
        local_size=0,
    ),
    "atomic_order": _one_of(
        Core("atomic_«inc(out + 191) ~ add(out + 191, i) ~ xchg(out + 191, n[i]) ~ max(out + 191, n[i])»"),
        Core("atomic_cmpxchg(out + 191, 0, n[i])"),
        Core(
            "atomic_«add ~ xchg ~ xor»(&turn, n[i] & 255)",
            statements="local int turn;\nif (!get_local_id(0)) turn = 0;\nbarrier(CLK_LOCAL_MEM_FENCE);\n"
            "atomic_add(&turn, 300);",
        ),
    ),
    "sub_groups": _ints(
        "get_«sub_group_size ~ num_sub_groups ~ sub_group_id ~ sub_group_local_id»() * 100",
        "sub_group_«reduce_add ~ reduce_max ~ scan_inclusive_add ~ scan_exclusive_add»(n[i] & 255)",
        "sub_group_broadcast(n[i], 0)",
        options="-cl-std=CL3.0",
        needs="__opencl_c_subgroups",
    ),
    "images": _either(
        _amplified(
            "read_imagef(picture, how@, (float2)(a, b) + 1.0f).«x ~ y ~ w»",
            **_sampled("CLAMP_TO_EDGE", "LINEAR", "FALSE"),
        ),
        _amplified(
            "read_imagef(picture, how@, (float2)(a, b)).x",
            **_sampled("«REPEAT ~ MIRRORED_REPEAT»", "LINEAR", "TRUE"),
        ),
        _amplified(
            "read_imagef(picture, how@, (int2)(i % 8, i / 8)).z",
            ulps=2,
            **_sampled("CLAMP", "NEAREST", "FALSE"),
        ),
        _floats(
            "read_imagef(picture, how@, (int2)(i % 8 + «1..4», i / 16)).x",
            **_sampled("NONE", "NEAREST", "FALSE"),
        ),
        _ints("read_imagei(picture, how@, (int2)(i % 8, i / 8)).x", **_sampled("CLAMP", "NEAREST", "FALSE")),
        _ints(
            "0",
            statements="write_imagef(canvas, (int2)(i % 8, i / 8), (float4)((i + «0..150».5f) / 255.0f));",
            images=2,
            needs="__IMAGE_SUPPORT__",
        ),
    ),
    "driver_macros": _either(
        _ints("«__OPENCL_VERSION__ ~ __OPENCL_C_VERSION__» + i"),
        _ints(
            "t + i",
            statements="int t = 5;\n#if «defined(«cl_khr_fp64 ~ cl_khr_fp16 ~ FP_FAST_FMAF"
            " ~ __IMAGE_SUPPORT__ ~ __SPIR__"
            " ~ __x86_64__ ~ cl_khr_int64_base_atomics»)"
            " ~ __clang_major__ > 15 ~ __OPENCL_VERSION__ >= 200»\n"
            "t = «100..999»;\n#endif",
        ),
    ),
    "made_names": _either(
        _amplified("FAST@(a)", defines=("FAST@=native_«sin ~ cos ~ exp ~ log ~ tan»",)),
        _amplified(
            "JOIN@(«native ~ half», «sin ~ cos ~ exp ~ log»)(a)", declarations="#define JOIN@(p, q) p##_##q"
        ),
        _amplified("JOIN@(m, ad)(a, b, c)", declarations="#define JOIN@(p, q) p##q"),
        _ints(
            "JOIN@(mul, 24)(n[i], n[64 + i])",
            "JOIN@(__OPENCL_, VERSION__)",
            declarations="#define JOIN@(p, q) p##q",
        ),
        _ints("(TYPE@)(a * 1e12f)", defines=("TYPE@=«int ~ uint ~ short»",)),
    ),
    "rounding_chains": _one_of(
        Core(
            "t",
            "float",
            "float t = a * 0.2f;\nfor (int j = 0; j < «40..90»; j++) t = 3.«7..9»f * (t - t * t);",
        ),
        Core("t", "float", "float t = a;\nfor (int j = 0; j < «30..60»; j++) t = 3.0f * «sin ~ cos»(t + b);"),
        Core(
            "t",
            "float",
            "float t = a;\nfor (int j = 0; j < 18; j++) t = «sqrt(t) ~ pow(t, 0.5f) ~ exp(log(t) / 2)»;\n"
            "for (int j = 0; j < 18; j++) t *= t;",
        ),
        Core(
            "t",
            "float",
            "float t = exp(a * 0.01f) - 1.0f;\nfor (int j = 1; j < «12..20»; j++) t = j * t - a * 0.01f;",
        ),
        Core(
            "turn * 10",
            "int",
            "float u = 0, v = 0;\nint turn = 0;\nfor (; turn < 300 && u * u + v * v < 4; turn++) {\n"
            "    float t = u * u - v * v - 0.745f + a * 0.001f;\n    v = 2 * u * v + 0.113f;\n    u = t;\n}",
        ),
    ),
}


def generate(kind: str, seed: int, number: int) -> Kernel:
    random = Random(f"{seed} {kind} {number}")
    core = KINDS[kind](random)
    core = replace(
        core,
        value=expand(core.value, random),
        statements=expand(_OPERANDS + core.statements, random),
        declarations=expand(core.declarations, random),
        options=expand(core.options, random),
        defines=tuple(expand(define, random) for define in core.defines),
    )
    return surround(kind, number, core, random)
