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
from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.reduce.guard import Guard
from clmin.run.runner import Conditions, Goal, Runner
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace

_ROUNDS, _RUNS = 61, 11
_PAIRS = 3
_FUNCTIONS = (0, 12)  # that the crashing kernel calls


def _replay_milliseconds(runner: Runner, trace: Trace) -> float:
    guard, times = Guard(trace, waits=False), []
    for _ in range(_RUNS):
        started = time.perf_counter()
        # A new object each time, or the runner would reuse the last plan.
        candidate = guard.admit(trace.with_calls(trace.calls), trace)
        assert candidate
        seen = runner.replay(candidate, Conditions()).result()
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
            runner, fitted = Runner(machine.workers, Goal()), machine.fit(trace)
            # In turn, so that a change in the machine's load falls on both.
            rounds = [
                (
                    float(subprocess.check_output([program, str(_RUNS)])),
                    _replay_milliseconds(runner, fitted),
                )
                for _ in range(_ROUNDS)
            ]
        gaps = [ours - bare for bare, ours in rounds]
        low, _, high = statistics.quantiles(gaps)
        medians = (f"{statistics.median(column):.2f}" for column in (*zip(*rounds, strict=True), gaps))
        table.row("on" if sandbox else "off", *medians, f"{low:.2f} to {high:.2f}")


def jobs(directory: Path) -> None:
    table.heading("functions", "-j1, seconds", "-j2, seconds", "replays", "speed-up: median", "range")
    env = cases.environment(directory)
    for functions in _FUNCTIONS:
        trace = large.recorded(functions, 64, directory)
        # In turn, as above.
        pairs = [[cases.shrink(trace, directory / "repro", env, n) for n in (1, 2)] for _ in range(_PAIRS)]
        seconds = (statistics.median(run.seconds for run in column) for column in zip(*pairs, strict=True))
        ratios = [one.seconds / two.seconds for one, two in pairs]
        table.row(
            functions,
            *(f"{median:.1f}" for median in seconds),
            " and ".join(str(run.result["replays"]) for run in pairs[0]),
            f"{statistics.median(ratios):.2f}",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
        )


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
