"""A crash in PoCL's kernel compiler, inside a long source and with a large buffer. Needs PoCL and Oclgrind.

python -m benchmarks.large
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import cases, table
from clmin.kernel.parse.tokens import count_tokens
from clmin.reduce.order import data_bytes
from clmin.trace.reader import read_trace
from tests.programs.long_kernel import application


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
