"""A crash in PoCL's kernel compiler, inside a long source and with a large buffer. Needs PoCL and Oclgrind.

python -m benchmarks.large
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import cases, table
from clmin.kernel.parse.tokens import count_tokens
from clmin.reduce.order import data_bytes
from clmin.trace.reader import read_trace

_CASE = cases.PROGRAMS / "goto_barrier_compile.c"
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
        .replace('"setup.h"', json.dumps(str(cases.PROGRAMS / "setup.h")))
        .replace('"kernel void', literals(lines) + '"kernel void')
        .replace('"  if (flags[0])', literals(uses[::2]) + '"  if (flags[0])')
        .replace('"  out[id] += 2;', literals(uses[1::2]) + '"  out[id] += 2;')
        .replace(_SMALL_BUFFER, _LARGE_BUFFER.format(words=buffer_bytes // 4))
    )


def recorded(functions: int, buffer_bytes: int, directory: Path) -> Path:
    source = directory / "app.c"
    source.write_text(application(functions, buffer_bytes))
    return cases.record([cases.compile_c(source)], directory, cases.environment(directory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--functions", type=int, default=140)
    parser.add_argument("--buffer", type=int, default=100, metavar="MIB")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="clmin-benchmark-") as name:
        directory = Path(name)
        before = recorded(options.functions, options.buffer << 20, directory)
        shrunk = cases.shrink(before, directory / "repro", cases.environment(directory), options.jobs)
        table.heading("", "calls", "lines", "tokens", "bytes of data", "seconds", "replays")
        cost = (f"{shrunk.seconds:.1f}", shrunk.result["replays"])
        for label, path, figures in (("before", before, ("", "")), ("after", shrunk.trace, cost)):
            trace = read_trace(path)
            text = cases.kernel_source(trace)
            sizes = (trace.call_count, text.count("\n"), count_tokens(text), data_bytes(trace))
            table.row(label, *(f"{size:,}" for size in sizes), *figures)


if __name__ == "__main__":
    main()
