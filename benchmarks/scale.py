"""Loading and analysing long traces, against a bare json.loads of each line. Times are CPU seconds.

python -m benchmarks scale
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import cases, table
from clmin.trace.dependencies import Dependencies
from clmin.trace.reader import read_trace

_ROUNDS = 3  # in turn; the quickest counts
_CASE, _CALLS_IN_A_ROUND = "subbuffer_copy_rect", 1000


def _parse_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(json.loads(line) is not None for line in file)


def _load(path: Path) -> int:
    return Dependencies(read_trace(path)).trace.call_count


def _timed(job: Callable[[Path], int], path: Path) -> tuple[float, int, int]:
    started = time.process_time()
    count = job(path)
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, count


def _measure(job: Callable[[Path], int], path: Path) -> tuple[float, int, int]:
    """Seconds, peak MiB and the job's count. A process of its own, so that the peak is this job's."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_timed, (job, path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    table.heading("calls", "trace, MiB", "json.loads", "clmin", "ratio", "peak MiB", "growth")
    previous = 0.0
    for size in options.sizes:
        with tempfile.TemporaryDirectory(prefix="clmin-benchmark-") as name:
            directory = Path(name)
            source = cases.buried(_CASE, _CALLS_IN_A_ROUND, directory, size // _CALLS_IN_A_ROUND)
            trace = cases.record([cases.compile_c(source)], directory, cases.environment(directory))
            rounds = [(_measure(_parse_lines, trace), _measure(_load, trace)) for _ in range(_ROUNDS)]
            (bare, _, _), (seconds, peak, calls) = map(min, zip(*rounds, strict=True))
            table.row(
                *(f"{calls:,}", trace.stat().st_size >> 20, f"{bare:.2f}", f"{seconds:.2f}"),
                *(f"{seconds / bare:.2f}", peak, f"{seconds / previous:.1f}" if previous else ""),
            )
            previous = seconds


if __name__ == "__main__":
    main()
