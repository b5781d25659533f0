"""A crash in PoCL's kernel compiler, inside a long source and with a large buffer."""

import json
import random
from collections.abc import Iterator

from tests.support import PROGRAMS

_CASE = PROGRAMS / "goto_barrier_compile.c"
_STATEMENTS, _CHAIN = 15, 4
_SMALL_BUFFER = "cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);"
_LARGE_BUFFER = """static int noise[{words}];
    for (unsigned i = 0; i < {words}; i++) noise[i] = i * 2654435761u >> 16;
    cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof noise, noise, NULL);"""


def _function(number: int, chance: random.Random) -> Iterator[str]:
    yield from (f"/* stage {number} */", f"int stage{number}(int x, int y) {{")
    yield from ("  range r = {x, y};", f"  int sum = {number};")
    for step in range(_STATEMENTS):
        yield chance.choice(
            [
                f"  sum = MIX(sum & 255, r.low + {step});",
                f"  if (sum > {chance.randrange(99)}) r.high += sum >> 2; else r.low ^= {step};",
                "  for (int i = 0; i < 2; i++) sum += (r.high & 7) * i;",
                f"  sum = clamp(sum, -{step + 1}, 999) + min(x, {step});",
            ]
        )
    if number % _CHAIN:
        yield f"  sum += stage{number - 1}(sum & 15, y);"
    yield from ("  return sum & 1023;", "}", "")


def application(functions: int, buffer_bytes: int) -> str:
    """The case, with a kernel that calls all of that many functions and reads a buffer of noise."""
    chance = random.Random(1)
    lines = ["#define MIX(a, b) (((a) * 31) ^ (b))", "typedef struct { int low, high; } range;"]
    lines += (line for number in range(functions) for line in _function(number, chance))
    uses = [f"  out[id] += stage{n}(out[id] & 31, id);" for n in range(_CHAIN - 1, functions, _CHAIN)]

    def literals(text: list[str]) -> str:
        return "".join(json.dumps(line + "\n") + "\n" for line in text)

    return (
        _CASE.read_text()
        .replace('"setup.h"', json.dumps(str(PROGRAMS / "setup.h")))
        .replace('"kernel void', literals(lines) + '"kernel void')
        .replace('"  if (flags[0])', literals(uses[::2]) + '"  if (flags[0])')
        .replace('"  out[id] += 2;', literals(uses[1::2]) + '"  out[id] += 2;')
        .replace(_SMALL_BUFFER, _LARGE_BUFFER.format(words=buffer_bytes // 4))
    )
