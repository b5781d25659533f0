"""What clmin adds to a replay, and what a second job gains. Wall times: needs PoCL and an idle machine.

    python -m benchmarks.overhead [fork] [jobs]

fork  a short candidate, from the guard's check to the verdict, against a bare fork making the same calls
jobs  -j2 against -j1 on a crash in the kernel compiler, where nearly all the time goes to builds
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import cases, large, table
from clmin.oracle.replayer import Conditions, Replayer
from clmin.replay.machine import MachineOptions, open_machine
from clmin.replay.site import SiteOptions
from clmin.shrink.guard import Guard
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace

_ROUNDS, _RUNS = 61, 11
_FUNCTIONS = (0, 12)  # that the crashing kernel calls


def _replay_milliseconds(replayer: Replayer, trace: Trace) -> float:
    guard, times = Guard(trace, waits=False), []
    for _ in range(_RUNS):
        started = time.perf_counter()
        # A new object each time, or the replayer would reuse the last plan.
        candidate = guard.admit(trace.with_calls(trace.calls), trace)
        assert candidate
        seen = replayer.start(candidate, Conditions()).result()
        times.append(1000 * (time.perf_counter() - started))
        assert not (seen.failed or seen.trouble or seen.setup_error), seen
    return statistics.median(times)


def fork(directory: Path) -> None:
    env = cases.environment(directory)
    os.environ.pop("OCL_ICD_FILENAMES", None)
    os.environ.update(env)
    program, source = directory / "bare_fork", Path(__file__).with_name("bare_fork.c")
    subprocess.run(["cc", "-O2", "-I", cases.PROGRAMS, source, "-o", program, "-lOpenCL"], check=True)
    trace = read_trace(cases.record([program], directory, env))
    trace = trace.with_calls(call for call in trace.calls if call.is_opencl)
    table.heading("sandbox", "bare fork, ms", "clmin, ms", "difference: median", "quartiles")
    for sandbox in (True, False):
        with open_machine(MachineOptions(SiteOptions(sandbox=sandbox), jobs=1), trace) as machine:
            replayer, fitted = Replayer(machine.runner), machine.fit(trace)
            # In turn, so that a change in the machine's load falls on both.
            rounds = [
                (
                    float(subprocess.check_output([program, str(_RUNS)])),
                    _replay_milliseconds(replayer, fitted),
                )
                for _ in range(_ROUNDS)
            ]
        gaps = [ours - bare for bare, ours in rounds]
        low, _, high = statistics.quantiles(gaps)
        medians = (f"{statistics.median(column):.2f}" for column in (*zip(*rounds, strict=True), gaps))
        table.row("on" if sandbox else "off", *medians, f"{low:.2f} to {high:.2f}")


def jobs(directory: Path) -> None:
    table.heading("functions", "jobs", "seconds", "replays", "calls left", "speed-up")
    for functions in _FUNCTIONS:
        trace, alone = large.recorded(functions, 64, directory), 0.0
        for count in (1, 2):
            shrunk = cases.median_shrink(trace, directory / "repro", cases.environment(directory), count)
            alone = alone or shrunk.seconds
            counts = (shrunk.result["replays"], shrunk.result["calls_after"])
            table.row(functions, count, f"{shrunk.seconds:.1f}", *counts, f"{alone / shrunk.seconds:.2f}")


def main() -> None:
    parts = {"fork": fork, "jobs": jobs}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in options.parts:
        with tempfile.TemporaryDirectory(prefix="clmin-benchmark-") as name:
            parts[part](Path(name))


if __name__ == "__main__":
    main()
