"""What clmin adds to a replay: a short candidate, from the guard to the verdict, against a bare fork."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import cases, table
from clmin.hosts.machine import open_machine
from clmin.hosts.options import MachineOptions, SiteOptions
from clmin.reduce.guard import Guard
from clmin.run.runner import Conditions, Goal, Runner
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace

_ROUNDS, _RUNS = 61, 11


def _replay_milliseconds(runner: Runner, trace: Trace) -> float:
    guard, times = Guard(trace, waits=False), []
    for _ in range(_RUNS):
        started = time.perf_counter()
        # A new object each time, or the runner would reuse the last plan.
        candidate = guard.admit(trace.with_calls(trace.calls), trace)
        assert candidate
        seen = runner.replay(candidate, Conditions()).result()
        times.append(1000 * (time.perf_counter() - started))
        assert not (seen.failed or seen.problem), seen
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


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory(prefix="clmin-benchmark-") as name:
        fork(Path(name))


if __name__ == "__main__":
    main()
