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

from benchmarks import cases, table
from clmin.oracle.replayer import Conditions, Replayer
from clmin.replay.machine import MachineOptions, open_machine
from clmin.replay.site import SiteOptions
from clmin.shrink.guard import Guard
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace

_ROUNDS, _RUNS = 9, 40
_COMPILE_BOUND = "goto_barrier_compile"
_STATEMENTS = 40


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
    table.heading("sandbox", "bare fork, ms", "clmin, ms", "difference: median", "range")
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
        medians = (f"{statistics.median(column):.2f}" for column in (*zip(*rounds, strict=True), gaps))
        table.row("on" if sandbox else "off", *medians, f"{min(gaps):.2f} to {max(gaps):.2f}")


def jobs(directory: Path) -> None:
    source = cases.buried(_COMPILE_BOUND, 0, directory)
    # The case's own kernel is too short to be worth reducing.
    body = " ".join(f"p[{i}] += p[{i + 1}] * {i};" for i in range(_STATEMENTS))
    source.write_text(
        source.read_text().replace('"kernel void', f'"void spare(global int *p) {{ {body} }} kernel void')
    )
    trace = cases.record([cases.compile_c(source)], directory, cases.environment(directory))
    table.heading("jobs", "seconds", "replays", "calls left", "speed-up")
    alone = 0.0
    for count in (1, 2):
        place = directory / f"j{count}"
        shrunk = cases.shrink(trace, place / "repro", cases.environment(place), count)
        alone = alone or shrunk.seconds
        counts = (shrunk.result["replays"], shrunk.result["calls_after"])
        table.row(count, f"{shrunk.seconds:.1f}", *counts, f"{alone / shrunk.seconds:.2f}")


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
