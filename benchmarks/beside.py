"""`clmin run` on each failing program, in turns with another version of clmin."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import cases, table
from clmin.api.drivers import CPU_DEVICES_ON
from clmin.kernel.parse.tokens import count_tokens
from clmin.trace.reader import read_trace

OPTIONS = {
    "failed_event_hang": ("--app-timeout", "2"),
    "flaky_double_cancel": ("--attempts", "100"),
    "wrong_result_loop": ("--reference", "/etc/OpenCL/vendors/rusticl.icd"),
}
NOT_CASES = ("every_function", "crash_handlers", "launch_kernels")


def run(python: str, program: Path) -> tuple[float, str]:
    """Returns the seconds, and what is left as "calls/tokens"."""
    with tempfile.TemporaryDirectory() as name:
        options = OPTIONS.get(program.name, ())
        environment = cases.environment(Path(name)) | (CPU_DEVICES_ON if "--reference" in options else {})
        # Each version keeps its C parts in the user's cache.
        environment.pop("XDG_CACHE_HOME", None)
        started = time.monotonic()
        command = [python, "-m", "clmin", "run", "--json", *options, "--", program]
        done = subprocess.run(command, cwd=name, env=environment, capture_output=True, text=True)
        seconds = time.monotonic() - started
        if done.returncode:
            return seconds, f"exit {done.returncode}"
        tokens = count_tokens(cases.kernel_source(read_trace(Path(name, "repro/trace.jsonl"))))
        return seconds, f"{json.loads(done.stdout)['calls_after']}/{tokens}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="a Python that has the other version installed")
    parser.add_argument("programs", nargs="*", type=Path, help="C files; by default those of tests/programs")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    usual = [path for path in sorted(cases.PROGRAMS.glob("*.c")) if path.stem not in NOT_CASES]
    table.heading("case", "other: calls/tokens", "seconds", "this: calls/tokens", "seconds", "ratio")
    ratios = []
    with tempfile.TemporaryDirectory() as directory:
        for source in arguments.programs or usual:
            program = Path(directory, source.stem)
            subprocess.run(["cc", "-w", source, "-o", program, *cases.LIBRARIES], check=True)
            rounds = [
                [run(python, program) for python in (arguments.other, sys.executable)]
                for _ in range(arguments.rounds)
            ]
            (old, was), (new, left) = (sorted(runs)[len(runs) // 2] for runs in zip(*rounds, strict=True))
            ratios.append(new / old)
            table.row(source.stem, was, f"{old:.1f}", left, f"{new:.1f}", f"{new / old:.2f}")
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
