"""What recording costs: for each call, among many live objects, for mapped data, and for real applications.

    python -m benchmarks recorder [--rounds N] [calls] [crowds] [data] [applications]

Each figure is a ratio of the best of N rounds, with the two sides taking turns. Exits 1 if one misses.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import cases
from clmin.native.build import binaries

CALLS, MAPS, MAPPED_BYTES = 1_000_000, 1000, 10_000_000
FEW, CROWDS = 20, {"maps": 20_000, "events": 20_000, "svm": 20_000, "loans": 20_000, "threads": 1000}
APPLICATIONS = {
    "clpeak": "clpeak --kernel-latency",
    "CLBlast": "clblast_test_xaxpy -q",
    "ffmpeg": "ffmpeg -nostdin -v error -init_hw_device opencl=o:0.0 -filter_hw_device o -f lavfi"
    " -i testsrc=s=320x240:d=1 -vf format=yuv420p,hwupload,unsharp_opencl,hwdownload,format=yuv420p -f md5 -",
}
Figures = dict[str, float]


class Bench:
    def __init__(self, directory: Path, rounds: int) -> None:
        self.directory, self.rounds, self.missed = directory, rounds, False
        self.program = directory / "loops"
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", source, "-o", self.program, "-lOpenCL", "-pthread"], check=True)

    def run(self, command: list[object], recorded: bool, max_size: str = "") -> Figures:
        with tempfile.TemporaryDirectory(dir=self.directory) as traces:
            recorder = {"LD_PRELOAD": str(binaries().recorder), "CLMIN_TRACE": f"{traces}/trace.jsonl"}
            environment = cases.environment(self.directory) | {"CLMIN_MAX_SIZE": max_size}
            environment |= recorder if recorded else {}
            wall, processor = time.monotonic(), _processor_seconds()
            done = subprocess.run(
                list(map(str, command)), cwd=traces, env=environment, capture_output=True, check=True
            )
            return {
                "wall": time.monotonic() - wall,
                "processor": _processor_seconds() - processor,
                "bytes": sum(path.stat().st_size for path in Path(traces).rglob("*")),
                **(json.loads(done.stdout) if Path(str(command[0])).parent == self.directory else {}),
            }

    def best(self, *sides: tuple[list[object], bool] | tuple[list[object], bool, str]) -> list[Figures]:
        rounds = [[self.run(*side) for side in sides] for _ in range(self.rounds)]
        return [{key: min(run[key] for run in runs) for key in runs[0]} for runs in zip(*rounds, strict=True)]

    def judge(self, what: str, value: float, limit: float) -> None:
        self.missed |= value > limit
        print(f"  {what}: {value:.3f} (at most {limit:g}){' MISSED' * (value > limit)}", flush=True)


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def calls(bench: Bench) -> None:
    loop = [bench.program, "calls", CALLS]
    bench.run([bench.program, "calls", 1], False)  # fills the kernel cache
    bare, logged, recorded, bounded, short = bench.best(
        (loop, False),
        ([*loop, "log"], False),
        (loop, True),
        (loop, True, "32M"),
        ([bench.program, "calls", CALLS // 10], True),
    )
    each = [f"{figures['seconds'] / CALLS * 1e9:.0f} ns" for figures in (bare, logged, recorded, bounded)]
    print("clSetKernelArg: {} bare, {} logged with write(2), {} recorded, {} within 32M".format(*each))
    bench.judge("recorded / logged", recorded["seconds"] / logged["seconds"], 1 / 10)
    bench.judge("recorded within 32M / logged", bounded["seconds"] / logged["seconds"], 1 / 10)
    bench.judge("peak memory after ten times the calls", recorded["peak_kib"] / short["peak_kib"], 1.05)


def crowds(bench: Bench) -> None:
    """On a driver that does nothing, since a real one's own cost grows with what is live."""
    here, driver, program = Path(__file__).parent, bench.directory / "idle.so", bench.directory / "idle"
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", here / "programs/idle_driver.c", "-o", driver], check=True
    )
    subprocess.run(["cc", "-O2", here / "recorder.c", driver, "-o", program, "-pthread"], check=True)
    for kind, many in CROWDS.items():
        sides = (([program, "crowded", kind, live], True) for live in (FEW, many))
        few, crowded = (figures["seconds"] * 1e6 for figures in bench.best(*sides))
        print(f"a round of 12 calls: {few:.1f} µs with {FEW} {kind} live, {crowded:.1f} µs with {many:,}")
        bench.judge("many / few", crowded / few, 1.5)


def data(bench: Bench) -> None:
    loop = [bench.program, "maps", MAPS, MAPPED_BYTES]
    bare, recorded = bench.best((loop, False), (loop, True))
    added = recorded["seconds"] - bare["seconds"]
    print(f"{MAPS} maps of 10 MB: recording adds {added:.2f} s; memcpy takes {recorded['memcpy']:.2f} s")
    bench.judge("added / memcpy", added / recorded["memcpy"], 2)
    bench.judge("trace in MB", recorded["bytes"] / 1e6, 100)


def applications(bench: Bench) -> None:
    for name, line in APPLICATIONS.items():
        command: list[object] = [*line.split()]
        if not shutil.which(line.split()[0]):
            print(f"{name}: not installed")
            continue
        bench.run(command, False)  # fills the kernel cache
        bare, recorded = bench.best((command, False), (command, True))
        print(f"{name}: {bare['wall']:.2f} s, and {recorded['wall']:.2f} s recorded")
        bench.judge("elapsed time, recorded / not", recorded["wall"] / bare["wall"], 1.1)
        bench.judge("processor time, recorded / not", recorded["processor"] / bare["processor"], 1.1)


def main() -> int:
    parts: dict[str, Callable[[Bench], None]] = {f.__name__: f for f in (calls, crowds, data, applications)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench(Path(directory), options.rounds)
        for name in options.parts or parts:
            parts[name](bench)
    return bench.missed


if __name__ == "__main__":
    sys.exit(main())
