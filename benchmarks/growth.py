"""How the time of a shrink grows with the trace. Needs PoCL 3.1.

python -m benchmarks growth
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks import cases, table

_SMALL = {"events": 2000, "programs": 2000, "threads": 100, "frames": 100}
_CALLS_IN_A_REQUEST = 7
_NOTICEABLE_SECONDS = 0.1  # below this, a pass's time is the noise of a replay or two


def _recorded(program: Path, kind: str, count: int, directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    return cases.record([program, kind, str(count)], directory, cases.environment(directory))


def _shrink(trace: Path) -> tuple[float, int, int]:
    """Returns the seconds, the peak MiB of clmin's own process and the calls left."""
    command = [sys.executable, "-m", "clmin", "shrink", trace, "-o", trace.parent / "repro", "--json"]
    started = time.monotonic()
    with subprocess.Popen(command, env=cases.environment(trace.parent), stdout=subprocess.PIPE) as process:
        assert process.stdout
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return time.monotonic() - started, usage.ru_maxrss >> 10, result["calls_after"]


def _steps(directory: Path) -> Counter[str]:
    seconds = Counter[str]()
    for event in map(json.loads, (directory / "repro.work/events.jsonl").read_text().splitlines()):
        if event["event"] in ("pass ended", "stage ended"):
            seconds[event.get("pass") or event["stage"]] += event["seconds"]
    return seconds


def _one_pass(trace: Path) -> float:
    started = time.monotonic()
    with trace.open("rb") as file:
        for line in file:
            json.loads(line)
    return time.monotonic() - started


def _lengths(program: Path, directory: Path) -> None:
    table.heading("calls", "seconds", "peak MiB", "calls left", "json.loads of each line, seconds")
    for calls in (1000, 1_000_000):
        trace = _recorded(program, "requests", calls // _CALLS_IN_A_REQUEST, directory)
        seconds, peak, left = _shrink(trace)
        table.row(f"{calls:,}", f"{seconds:.1f}", peak, left, f"{_one_pass(trace):.1f}")


def _tenfold(program: Path, directory: Path) -> None:
    table.heading("what grows", "from", "seconds", "with ten times as many", "step that grows most", "times")
    for kind, count in _SMALL.items():
        totals, steps = [], []
        for size in (count, 10 * count):
            totals.append(_shrink(_recorded(program, kind, size, directory))[0])
            steps.append(_steps(directory))
        small, large = steps
        ratios = {name: seconds / max(small[name], _NOTICEABLE_SECONDS) for name, seconds in large.items()}
        worst = max(ratios, key=ratios.__getitem__)
        table.row(kind, f"{count:,}", *(f"{total:.1f}" for total in totals), worst, f"{ratios[worst]:.1f}")


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args()
    with tempfile.TemporaryDirectory(prefix="clmin-benchmark-") as name:
        program = Path(name, "many")
        source = Path(__file__).parent / "programs" / "many.c"
        subprocess.run(["cc", source, "-o", program, *cases.LIBRARIES], check=True)
        _lengths(program, Path(name, "run"))
        _tenfold(program, Path(name, "run"))


if __name__ == "__main__":
    main()
