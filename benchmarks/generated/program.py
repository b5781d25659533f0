"""A generated kernel: the part that it is about, among statements whose results are defined.

Every kernel has the work-item's number `i`, a running hash `uint h`, a `float x` that is positive and well
conditioned, and the arguments that host.c passes. In any text, `@` becomes a suffix of that kernel's own, so
that many kernels can share a program.
"""

import re
from dataclasses import dataclass
from random import Random

ITEMS = 64
GROUP = 16


@dataclass(frozen=True)
class Core:
    value: str  # what goes to out[i]
    type: str = "int"  # or uint, or float
    statements: str = ""
    declarations: str = ""  # at file scope
    options: str = ""
    defines: tuple[str, ...] = ()  # each NAME=VALUE
    local_size: int = GROUP
    images: int = 0  # one to read, and then one to write
    needs: str = ""  # a macro that a device defines if it can run this
    # A float that `value` amplifies, and its bound. Drivers that are further apart may have a real bug.
    inexact: str = ""
    ulps: int = 0


@dataclass(frozen=True)
class Kernel:
    kind: str
    number: int
    core: Core
    before: str
    after: str

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.number}"

    @property
    def defines(self) -> list[str]:
        return [f"-D{define}".replace("@", f"_{self.number}") for define in self.core.defines]

    def source(self, screening: bool = False) -> str:
        """`out` gets the value, then something of `h`, and for screening the inexact float."""
        core = self.core
        images = ("read_only image2d_t picture", "write_only image2d_t canvas")[: core.images]
        parameters = ("global const float *f", "global const int *n", f"global {core.type} *out", *images)
        body = (
            "int i = get_global_id(0);",
            "uint h = n[i];",
            "float x = f[i];",
            self.before,
            core.statements,
            self.after,
            f"out[i] = {core.value};",
            f"out[{ITEMS} + i] = h % 1021u;",
            f"out[{2 * ITEMS} + i] = as_{core.type}({core.inexact});" if screening and core.inexact else "",
        )
        lines = "".join(f"    {line}\n" for part in body for line in part.splitlines())
        text = f"{core.declarations}\nkernel void {self.name}({', '.join(parameters)})\n{{\n{lines}}}\n"
        if screening and core.needs:
            text = f"#ifdef {core.needs}\n{text}#endif\n"
        return text.replace("@", f"_{self.number}").lstrip()


def expand(template: str, random: Random) -> str:
    """Makes a template's choices: «a ~ b ~ c» is one of these, «3..9» a number in that range. They nest."""

    def choose(match: re.Match[str]) -> str:
        if bounds := re.fullmatch(r"(\d+)\.\.(\d+)", match[1]):
            return str(random.randint(int(bounds[1]), int(bounds[2])))
        return random.choice(match[1].split(" ~ "))

    while "«" in template:
        template = re.sub("«([^«»]*)»", choose, template)
    return template


# Each leaves something of the old h in the new one. `$` is the statement's own number.
_ON_INTEGERS = (
    "h = h * «3..499»u * 2u + h + (uint)n[«1..192» + i];",
    "h ^= h >> «3..19»;",
    "h = rotate(h, «1..31»u) + «1..9999»u;",
    "h += «popcount ~ clz»((uint)n[«1..192» + i]);",
    "h += «min ~ max ~ hadd ~ mul_hi ~ abs_diff ~ add_sat»((uint)n[«1..192» + i], (uint)n[i]);",
    "h += (uint)((n[«1..192» + i] % «50..900») * «2..90» - i);",
    "for (int j = 0; j < «2..6»; j++) h = h * 33u + (uint)n[i + j];",
    "if (n[«1..192» + i] & «1..7») h += «1..999»u; else h ^= «1..999»u;",
    "switch (i % 3) { case 0: h += «1..99»u; break; case 1: h *= 5u; default: h ^= «1..99»u; }",
    "if (i % «2..5» == 1) goto skip$;\nh = h * 9u + «1..99»u;\nskip$: h += 1u;",
    "int turns$ = 0;\nagain$: h = h * 5u + 1u;\nif (++turns$ < «2..4») goto again$;",
    "uint4 v$ = as_uint4(vload4(i, n)) + (uint4)(1u, 2u, 3u, «4..99»u);\nh += v$.x + (v$.«z ~ w» & v$.y);",
    "struct { uchar tag; uint sum; ushort parts[2]; } s$ = {«1..99», h, {«1..99», «1..99»}};\n"
    "s$.sum += s$.parts[i & 1];\nh = s$.sum + s$.tag;",
    "uint table$[4] = {«1..99»u, «1..99»u, (uint)i, «1..99»u};\nh += table$[n[«1..192» + i] & 3];",
)
_ON_GROUPS = (
    f"local uint tile$[{GROUP}];\ntile$[get_local_id(0)] = h;\nbarrier(CLK_LOCAL_MEM_FENCE);\n"
    f"h = h * 3u + 2u * tile$[(get_local_id(0) + «1..15») % {GROUP}];",
)
# Sums and products of positive numbers, so that no error grows and x keeps a share in the result.
_ON_FLOATS = (
    "x = x * 0.«5..9»f + f[«1..192» + i] * 0.«1..4»f;",
    "x += 0.«1..5»f * «sqrt ~ log1p ~ atan ~ tanh ~ cbrt»(f[«1..192» + i]);",
    "x *= 1.0f + 0.«1..3»f * exp(-f[«1..192» + i]);",
    "x = hypot(x, 0.«1..9»f);",
    "x += (float)(h & 7u) * 0.125f;",
    "for (int j = 0; j < «2..5»; j++) x += 0.0625f * f[i + j];",
    "float4 w$ = vload4(i, f) * 0.«1..4»f;\nx += w$.x + w$.w;",
    "struct { int count; float sum; } p$ = {«1..3», x};\np$.sum += p$.count * 0.25f;\nx = p$.sum;",
)


def surround(kind: str, number: int, core: Core, random: Random, floats: bool = False) -> Kernel:
    """Adds defined statements, which change `h`, and with `floats` also `x`."""
    templates = _ON_INTEGERS + _ON_GROUPS * 2 * (core.local_size == GROUP) + _ON_FLOATS * 2 * floats
    chosen = random.sample(templates, random.randint(2, 5))
    statements = [expand(text, random).replace("$", str(at)) for at, text in enumerate(chosen)]
    cut = random.randint(0, len(statements))
    return Kernel(kind, number, core, "\n".join(statements[:cut]), "\n".join(statements[cut:]))
