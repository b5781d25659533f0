"""The one table of OpenCL C's operations: what each may give, and for which operands.

It is an allow-list. An operation that has no row is not known to be defined.
"""

import re
from dataclasses import dataclass, replace
from functools import cache


@dataclass(frozen=True)
class Operation:
    """The texts are OpenCL C about one lane: of the operands `a`, `b` and `c`, and of the result `r`.

    They may also use `largest`, the greatest magnitude in any lane of the operands, and what
    oclgrind/runtime.cl defines.
    """

    value: str = ""  # the whole result, if that is not simply what the checker's own built-in gives
    ulps: float | str = 0  # how far the result may be off, in units of its last place
    absolute: float | str = 0  # and how much further
    edge: str = ""  # zero where the result jumps, so that the least error in an operand can change it wholly
    open_if: str = ""  # the device chooses the result
    forbidden_if: str = ""
    why: str = "gives a built-in function arguments for which its result is not defined"  # "A kernel ..."

    @property
    def has_conditions(self) -> bool:
        return bool(self.open_if or self.forbidden_if)


_EXACT = Operation()
_INEXACT_PRODUCT = "(fma(a, b, -(a * b)) != 0)"  # only then does it matter whether it is fused with a sum
_MAY_BE_FUSED = Operation("a * b + c", ulps=_INEXACT_PRODUCT, absolute=f"{_INEXACT_PRODUCT} * ulp(a * b)")
_AT_INTEGERS, _AT_HALVES = "sinpi((double)a)", "cospi((double)a)"
_AT_POWERS = "sinpi(log2(fabs((double)a)))"
_TWO_ZEROS = "a == 0 && b == 0 && signbit(a) != signbit(b)"
_OUT_OF_RANGE = "converts a value to an integer type that cannot hold it, which is implementation-defined"
_BITS_OF_NAN = "looks at the bits of a NaN, which the device chooses"
_OVERFLOWS = "overflows a signed integer, which is undefined"
_DIVIDES = "divides an integer by zero or beyond its range, whose result is unspecified"
_BY_ORDER = "uses an atomic operation whose result depends on the order of the work-items"
_BY_GROUP = "depends on the size of its work-group, which the launch leaves to the driver"
_LEFT_TO_DEVICE = "uses a built-in function whose result is left to the device"
_OUTSIDE_IMAGE = "reads outside an image with no addressing mode, which is undefined"


def _place(within: str, beyond: int, by_group: bool = False) -> Operation:
    """Oclgrind's own answers for a dimension that the launch lacks are not the specification's."""
    value = f"a < get_work_dim() ? {within} : {beyond}"
    return Operation(value, open_if="HAS_FREE_GROUPS" * by_group, why=_BY_GROUP)


# Names are regular expressions, separated by spaces. An instruction of LLVM's is called by its opcode.
# The bounds are those for `float` in the full profile. Where that for `double` is wider, it is taken.
_ON_FLOATS = {
    "fadd": Operation("a + b"),
    "fsub": Operation("a - b"),
    "fneg": Operation("-a"),
    "fmul": Operation("a * b", ulps=_INEXACT_PRODUCT),
    "fdiv": Operation("a / b", ulps=2.5, edge="b"),
    r"llvm\.fmuladd\..*": _MAY_BE_FUSED,
    "mad": replace(_MAY_BE_FUSED, open_if="IS_DOUBLE", why=_LEFT_TO_DEVICE),
    "fpext fptrunc": Operation("CONVERTED(a)"),
    "fcmp": Operation("COMPARED(a, b)", edge="(double)a - b"),
    "fptosi fptoui": Operation("CONVERTED(a)", edge=_AT_INTEGERS, open_if="!FITS(a)", why=_OUT_OF_RANGE),
    # Any change in the last place is a jump.
    "bitcast": Operation("REINTERPRETED(a)", edge="last_bits(a)", open_if="isnan(a)", why=_BITS_OF_NAN),
    r"convert_(float|double)\d*(_rt.)? fabs fdim fma ldexp nextafter vstorea?_half\d*(_rt.)?": _EXACT,
    r"convert_u?(char|short|int|long)\d*_sat(_rt[znp])? ceil floor trunc": Operation(edge=_AT_INTEGERS),
    r"convert_u?(char|short|int|long)\d*_sat_rte rint round": Operation(edge=_AT_HALVES),
    r"convert_u?(char|short|int|long)\d*(_rtz)?": Operation(
        edge=_AT_INTEGERS, open_if="!FITS(a)", why=_OUT_OF_RANGE
    ),
    r"convert_u?(char|short|int|long)\d*_rt[enp]": Operation(
        edge="sinpi(2.0 * a)", open_if="!FITS(floor(a)) || !FITS(ceil(a))", why=_OUT_OF_RANGE
    ),
    "is(equal|notequal|greater|greaterequal|less|lessequal|lessgreater) step": Operation(
        edge="(double)a - b"
    ),
    "isfinite isinf isnan isordered isunordered": Operation(edge="isfinite(a)"),
    "isnormal sign": Operation(edge="a"),
    "signbit": Operation(edge="a", open_if="isnan(a)", why=_BITS_OF_NAN),
    "copysign": Operation(edge="b", open_if="isnan(b)", why=_BITS_OF_NAN),
    "bitselect": Operation(open_if="1", why="takes floats apart bit by bit, which clmin does not follow"),
    "fmin fmax": Operation(open_if=_TWO_ZEROS),
    "minmag maxmag": Operation(edge="(double)fabs(a) - fabs(b)", open_if=_TWO_ZEROS),
    "min max": Operation(open_if=f"!isfinite(a) || !isfinite(b) || {_TWO_ZEROS}"),
    "clamp": Operation(open_if=f"!(b <= c) || isnan(a) || {_TWO_ZEROS} || a == 0 && c == 0"),
    "mix": Operation(
        absolute="1e-3 * fmax(largest, 1)", open_if="IS_DOUBLE || !(c >= 0 && c <= 1) || !isfinite(b - a)"
    ),
    "smoothstep": Operation(absolute=1e-5, open_if="IS_DOUBLE || !(a < b) || !isfinite(b - a) || isnan(c)"),
    "fmod remainder": Operation(edge="sinpi(2.0 * a / b)"),
    # Oclgrind's tracking of unwritten values cannot follow its own functions that store a second result.
    "fract": Operation(
        "(*b = floor(a), fmin(a - floor(a), 1 - EPSILON / 2))", edge=_AT_INTEGERS, open_if="!isfinite(a)"
    ),
    "modf": Operation("(*b = trunc(a), copysign(a - trunc(a), a))", edge=_AT_INTEGERS, open_if="isinf(a)"),
    "frexp": Operation("(*b = ilogb(a) + 1, ldexp(a, -*b))", edge=_AT_POWERS, open_if="!isnormal(a)"),
    "logb": Operation(edge=_AT_POWERS),
    "ilogb": Operation(edge=_AT_POWERS, open_if="a == 0 || isnan(a)"),
    "cbrt degrees radians": Operation(ulps=2),
    "log1p": Operation(ulps=2, edge="a + 1.0"),
    "exp exp2 exp10 expm1": Operation(ulps=3),
    "log log2 log10 sqrt rsqrt": Operation(ulps=3, edge="a"),
    "cos cosh cospi sin sinh sinpi asinh hypot": Operation(ulps=4),
    "sincos": Operation("(*b = cos(a) * (1 + 4 * EPSILON * share_of(choice)), sin(a))", ulps=4),
    "acos acosh acospi asin asinpi atanh": Operation(ulps=5, edge="fabs(a) - 1.0"),
    "atan atanpi tanh": Operation(ulps=5),
    "tan tanpi": Operation(ulps=6, edge="1 / r"),
    "atan2 atan2pi": Operation(ulps=6, edge="a"),
    "erf erfc": Operation(ulps=16),
    "pow pown powr rootn": Operation(ulps=16, edge="a < 0 ? sinpi((double)b) : a"),
    "tgamma": Operation(ulps=16, edge="1 / r"),
    "cross": Operation(absolute="largest * largest * 3 * EPSILON"),
    "dot": Operation(absolute="largest * largest * 7 * EPSILON"),
    "distance length normalize": Operation(ulps=13.5, edge="largest"),
    "half_(exp|exp2|exp10)": Operation(ulps=8192),
    "half_(log|log2|log10|sqrt|rsqrt|recip|powr)": Operation(ulps=8192, edge="a"),
    "half_divide": Operation(ulps=8192, edge="b", open_if="!(fabs(b) < 0x1p62f && fabs(b) > 0x1p-62f)"),
    "half_(cos|sin|tan)": Operation(ulps=8192, open_if="!(fabs(a) <= 0x1p16f)"),
    "fast_(distance|length|normalize)": Operation(
        ulps=8200, open_if="!(largest < 0x1p62f && largest > 0x1p-62f) || !isfinite(r)"
    ),
    "native_.* lgamma lgamma_r remquo": Operation(open_if="1", why=_LEFT_TO_DEVICE),
}
_ON_ANYTHING = {
    # Signed ones: the others wrap, and have no row.
    "add": Operation("a + b", forbidden_if="add_sat(a, b) != r", why=_OVERFLOWS),
    "sub": Operation("a - b", forbidden_if="sub_sat(a, b) != r", why=_OVERFLOWS),
    "mul": Operation("a * b", forbidden_if="mul_hi(a, b) != -(r < 0)", why=_OVERFLOWS),
    "sdiv": Operation("a / b", open_if="b == 0 || b == -1 && a == LEAST", why=_DIVIDES),
    "srem": Operation("a % b", open_if="b == 0 || b == -1 && a == LEAST", why=_DIVIDES),
    "udiv": Operation("a / b", open_if="b == 0", why=_DIVIDES),
    "urem": Operation("a % b", open_if="b == 0", why=_DIVIDES),
    "trunc": Operation("a & 1", forbidden_if="(uchar)a > 1", why="reads a bool that holds neither 0 nor 1"),
    "abs abs_diff add_sat sub_sat hadd rhadd clz ctz mad_hi mad_sat mul_hi popcount rotate upsample": _EXACT,
    r"min max all any bitselect select shuffle2? convert_\w+ v(load|store)(a?_half)?\d*": _EXACT,
    "clamp": Operation(open_if="b > c"),
    "mul24 mad24": Operation(open_if="a << 8 >> 8 != a || b << 8 >> 8 != b"),
    "nan": Operation(open_if="1", why=_LEFT_TO_DEVICE),
    "get_work_dim barrier work_group_barrier (read_|write_)?mem_fence prefetch printf": _EXACT,
    "async_work_group(_strided)?_copy wait_group_events": _EXACT,
    "get_global_id": _place("MIRRORED(get_global_id(a), 2 * get_global_offset(a) + get_global_size(a))", 0),
    "get_global_offset": _place("get_global_offset(a)", 0),
    "get_global_size": _place("get_global_size(a)", 1),
    "get_global_linear_id": _EXACT,
    "get_local_id": _place("MIRRORED(get_local_id(a), get_local_size(a))", 0, by_group=True),
    "get_group_id": _place("MIRRORED(get_group_id(a), get_num_groups(a))", 0, by_group=True),
    "get_local_size": _place("get_local_size(a)", 1, by_group=True),
    "get_num_groups": _place("get_num_groups(a)", 1, by_group=True),
    "get_local_linear_id get_enqueued_local_size": Operation(open_if="HAS_FREE_GROUPS", why=_BY_GROUP),
    # With a required size, all sub-groups but the last have it. Which items they hold stays open.
    "get_max_sub_group_size": Operation(
        "max(SUB_GROUP_SIZE, 1)", open_if="!SUB_GROUP_SIZE", why=_LEFT_TO_DEVICE
    ),
    "get_num_sub_groups": Operation(
        "(GROUP_ITEMS - 1) / max(SUB_GROUP_SIZE, 1) + 1",
        open_if="!SUB_GROUP_SIZE || HAS_FREE_GROUPS",
        why=_LEFT_TO_DEVICE,
    ),
    "atom(ic)?_(add|sub|inc|dec|min|max|and|or|xor|xchg|cmpxchg)": Operation(
        open_if="ITEMS > 1", why=_BY_ORDER
    ),
    "read_imagef": Operation(
        absolute="IMAGE_STEP * fmax(fabs(r), 1)", open_if="IS_OUTSIDE", why=_OUTSIDE_IMAGE
    ),
    "read_imageu?i": Operation(open_if="IS_OUTSIDE", why=_OUTSIDE_IMAGE),
    "write_image(f|i|ui)": Operation(forbidden_if="IS_OUTSIDE", why="writes outside an image"),
    "get_image_(width|height|depth|dim|array_size|channel_order|channel_data_type)": _EXACT,
    r"__translate_sampler_initializer llvm\.(mem(cpy|move|set)|lifetime|dbg)\..*": _EXACT,
}
# Atomic operations of one set give the same total in any order.
COMMUTING_ATOMICS = ({"add", "sub", "inc", "dec"}, {"min"}, {"max"}, {"and"}, {"or"}, {"xor"})


@cache
def operation(name: str, is_on_floats: bool) -> Operation | None:
    """`is_on_floats` says whether its first operand is a floating-point value."""
    rows = (*(_ON_FLOATS.items() if is_on_floats else ()), *_ON_ANYTHING.items())
    return next((row for names, row in rows if re.fullmatch(names.replace(" ", "|"), name)), None)
