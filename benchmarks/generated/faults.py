"""Wrong operations to plant in a compiler, each with statements of a defined program that it spoils.

A rule is for tests/simulated/miscompiler.c. It names only operators, keywords and built-ins, so it holds
whatever clmin does to the names and the layout.
"""

from dataclasses import dataclass
from random import Random

from benchmarks.generated.program import GROUP, Core, Kernel, expand, surround


@dataclass(frozen=True)
class Fault:
    pattern: str
    replacement: str
    statements: str  # a template, which changes h, or else x
    on_floats: bool = False


_M = "(uint)n[«1..192» + i]"
_F = "f[«1..192» + i]"
_UINT4 = "uint4 u = as_uint4(vload4(i, n));\n"
_FLOAT4 = "float4 u = vload4(i, f);\n"
_EXACT = "(n[«1..192» + i] & 1023) * 0.25f"  # no driver may round this
_TILE = f"local uint shared[{GROUP}];\nshared[get_local_id(0)] = {_M};\n"
_RECORD = "struct { uint first, second; } record = {" + _M + ", «1..999»u}, *p = &record;\n"

KINDS: dict[str, tuple[Fault, ...]] = {
    "operator": (
        Fault("^", "|", f"h += {_M} ^ {_M};"),
        Fault("<<", ">>", f"h += {_M} << «1..9»;"),
        Fault("-=", "+=", f"h -= {_M};"),
        Fault("||", "&&", f"if ({_M} % 3u == 0 || i > «9..50») h += «100..999»u;"),
        Fault("~", "-", f"h += ~{_M} * «100..999»u;"),
        Fault("|=", "&=", _RECORD + "p->first |= p->second;\nh += record.first;"),
        Fault("/=", "*=", f"x /= 1.5f + {_F};", on_floats=True),
    ),
    "swapped": (
        Fault("sub_sat ( $1 , $2 )", "sub_sat($2, $1)", f"h += sub_sat({_M}, {_M});"),
        Fault("rotate ( $1 , $2 )", "rotate($2, $1)", f"h += rotate({_M}, «1..31»u);"),
        Fault("select ( $1 , $2 , $3 )", "select($2, $1, $3)", f"h += select({_M}, «1..99»u, {_M} & 1u);"),
        Fault("upsample ( $1 , $2 )", "upsample($2, $1)", f"h += upsample((ushort){_M}, (ushort)i);"),
        Fault("pow ( $1 , $2 )", "pow($2, $1)", f"x += pow({_F}, 1.«1..9»f);", on_floats=True),
        Fault("atan2 ( $1 , $2 )", "atan2($2, $1)", f"x += atan2({_F}, {_F});", on_floats=True),
        Fault("fma ( $1 , $2 , $3 )", "fma($1, $3, $2)", f"x = fma(x, 0.«5..9»f, {_F});", on_floats=True),
    ),
    "off_by_one": (
        Fault("<=", "<", "for (int j = 0; j <= «1..5»; j++) h = h * 7u + (uint)n[i + j];"),
        Fault("<=", "<", "for (int j = 0; j <= «1..5»; j++) x += f[i + j];", on_floats=True),
        Fault(">=", ">", f"if (({_M} & 3u) >= 2u) h += «100..999»u;"),
        Fault("clz ( $1 )", "(clz($1) + 1)", f"h += clz({_M}) * «1..99»u;"),
        Fault("rhadd", "hadd", f"h += rhadd({_M}, {_M});"),
        Fault("get_group_id ( $1 )", "(get_group_id($1) + 1)", "h += (uint)get_group_id(0) * «1..99»u;"),
        Fault("ldexp ( $1 , $2 )", "ldexp($1, ($2) + 1)", f"x += ldexp({_F}, i % 3);", on_floats=True),
    ),
    "integer_builtin": (
        Fault("max", "min", f"h += max({_M}, {_M});"),
        Fault("popcount", "clz", f"h += popcount({_M});"),
        Fault("mul_hi", "hadd", f"h += mul_hi({_M}, {_M});"),
        Fault("add_sat", "sub_sat", _UINT4 + "h += add_sat(u, u.wzyx).«x ~ y»;"),
        Fault("any", "all", "if (any(vload4(i, n) > 0)) h += «100..999»u;"),
        Fault("bitselect ( $1 , $2 , $3 )", "($1)", f"h += bitselect({_M}, {_M}, {_M});"),
    ),
    "float_builtin": (
        Fault("sin", "cos", f"x += 2.0f + sin({_F});", on_floats=True),
        Fault("exp2", "exp", f"x += exp2({_F});", on_floats=True),
        Fault("log", "log2", f"x += log(2.0f + {_F});", on_floats=True),
        Fault("rsqrt", "sqrt", f"x *= rsqrt({_F});", on_floats=True),
        Fault("fmax", "fmin", f"x += fmax({_F}, {_F});", on_floats=True),
        Fault("floor", "ceil", f"x += floor({_F});", on_floats=True),
        Fault("length ( $1 )", "dot($1, $1)", _FLOAT4 + "x += length(u);", on_floats=True),
    ),
    "dropped": (
        Fault(
            "continue ;",
            ";",
            "for (int j = 0; j < 5; j++) {\n    if (n[i + j] & 1) continue;\n    h = h * 3u + j;\n}",
        ),
        Fault(
            "break ;",
            ";",
            "for (int j = 0; j < 5; j++) {\n    h = h * 3u + j;\n    if (n[i + j] & 1) break;\n}",
        ),
        Fault("goto $1 ;", ";", f"if ({_M} & 1u) goto done;\nh += «100..999»u;\ndone: h *= 3u;"),
        Fault("goto $1 ;", ";", f"if ({_M} & 1u) goto done;\nx += {_F};\ndone: x *= 1.5f;", on_floats=True),
        Fault(
            "barrier ( $1 )",
            "(void)0",
            _TILE + f"barrier(CLK_LOCAL_MEM_FENCE);\nh += shared[{GROUP - 1} - get_local_id(0)];",
        ),
        Fault(
            "vstore2 ( $1 )",
            "(void)0",
            f"uint pair[2] = {{1u, 2u}};\nvstore2((uint2)({_M}, 7u), 0, pair);\nh += pair[i & 1];",
        ),
    ),
    "lane": (
        Fault(". z", ".x", _UINT4 + "h += (u * «3..99»u).z;"),
        Fault(". hi", ".lo", _UINT4 + "uint2 part = u.hi;\nh += part.x * 3u + part.y;"),
        Fault(". odd", ".even", _FLOAT4 + "float2 part = u.odd;\nx += part.x + part.y;", on_floats=True),
        Fault(". wzyx", ".wzxy", _UINT4 + "u += u.wzyx * 3u;\nh += u.z;"),
        Fault("shuffle ( $1 , $2 )", "shuffle($1, ($2) + 1)", _UINT4 + "h += shuffle(u, (uint4)(i & 3)).y;"),
    ),
    "conversion": (
        Fault("( short )", "(char)", f"h += (short)({_M} & 0x7fffu);"),
        Fault("( long )", "(long)(uint)", "h += (uint)((long)n[«1..192» + i] / 65536);"),
        Fault("convert_uchar_sat", "convert_uchar", f"h += convert_uchar_sat({_M} & 511u);"),
        Fault("convert_int_rtp", "convert_int_rtn", f"h += convert_int_rtp({_EXACT}) * «10..99»;"),
        Fault("convert_int", "convert_int_rte", f"h += convert_int({_EXACT}) * «10..99»;"),
        Fault("convert_float", "as_float", f"x += convert_float({_M} & 15u);", on_floats=True),
    ),
    "local_memory": (
        Fault(
            "atomic_max",
            "atomic_min",
            _TILE + f"barrier(CLK_LOCAL_MEM_FENCE);\natomic_max(shared, {_M});\n"
            "barrier(CLK_LOCAL_MEM_FENCE);\nh += shared[0];",
        ),
        Fault(
            "get_local_size ( $1 )",
            "(get_local_size($1) - 1)",
            _TILE
            + "barrier(CLK_LOCAL_MEM_FENCE);\nfor (uint j = 0; j < get_local_size(0); j++) h += shared[j];",
        ),
        Fault(
            ">>=",
            ">>= 1 +",
            _TILE
            + f"for (uint reach = {GROUP // 2}; reach; reach >>= 1) {{\n    barrier(CLK_LOCAL_MEM_FENCE);\n"
            "    if (get_local_id(0) < reach)\n"
            "        shared[get_local_id(0)] += shared[get_local_id(0) + reach];\n}\n"
            "barrier(CLK_LOCAL_MEM_FENCE);\nh += shared[0];",
        ),
    ),
}


def generate(kind: str, seed: int, number: int) -> tuple[Kernel, Fault]:
    random = Random(f"{seed} {kind} {number}")
    fault = random.choice(KINDS[kind])
    value, type_ = ("x", "float") if fault.on_floats else ("h", "uint")
    core = Core(value, type_, expand(fault.statements, random))
    return surround(kind, number, core, random, fault.on_floats), fault
