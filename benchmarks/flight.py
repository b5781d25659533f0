"""Long runs recorded with --max-size: the most that they ever take on disk, and what they shrink to.

python -m benchmarks flight

The application is stopped for each look at the disk, since files come and go faster than they can be listed.
Exits 1 if a run exceeds the size or does not shrink to its fewest calls.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import cases, table
from clmin.native.build import binaries
from clmin.record.options import parse_max_size

_RUNS = (("frames", "250"), ("service", "300000"))
_FEWEST_CALLS = 7
_SECONDS_BETWEEN_LOOKS = 0.004


def _size_of(directory: Path) -> int:
    """By length or by blocks, whichever is more."""
    files = [path.stat() for path in directory.rglob("*")]
    return max(sum(file.st_size for file in files), sum(file.st_blocks * 512 for file in files))


def _watch(command: list[str], directory: Path, env: dict[str, str]) -> tuple[list[int], int]:
    """Returns the directory's size at each look, and the application's peak memory in KiB."""
    application = subprocess.Popen(command, cwd=directory, env=env)
    sizes, peak = [], 0
    while True:
        time.sleep(random.uniform(0, 2 * _SECONDS_BETWEEN_LOOKS))
        os.kill(application.pid, signal.SIGSTOP)
        _, status = os.waitpid(application.pid, os.WUNTRACED)
        sizes.append(_size_of(directory))
        if not os.WIFSTOPPED(status):
            application.returncode = os.waitstatus_to_exitcode(status)
            return sizes, peak
        facts = Path(f"/proc/{application.pid}/status").read_text()
        peak = int(facts.partition("VmHWM:")[2].split()[0])
        os.kill(application.pid, signal.SIGCONT)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--max-size", default="32M")
    size = parser.parse_args().max_size
    table.heading(
        "run", "looks", "most on disk, MiB", "memory added, MiB", "calls kept", "shrunk to", "seconds"
    )
    missed = False
    with tempfile.TemporaryDirectory(prefix="clmin-benchmark-") as name:
        program, env = Path(name, "long_runs"), cases.environment(Path(name))
        source = Path(__file__).parent / "programs" / "long_runs.c"
        subprocess.run(["cc", "-O2", source, "-o", program, *cases.LIBRARIES], check=True)
        recorded = env | {"LD_PRELOAD": str(binaries().recorder), "CLMIN_MAX_SIZE": size}
        for kind, count in _RUNS:
            (directory := Path(name, kind)).mkdir()
            subprocess.run([program, kind, "1"], env=env)  # fills the kernel cache
            _, bare = _watch([str(program), kind, count], directory, env)
            sizes, peak = _watch([str(program), kind, count], directory, recorded)
            shrunk = cases.shrink(
                directory / "trace.jsonl", directory / "repro", env, 2, "--no-other-drivers"
            )
            kept, fewest = shrunk.result["calls_before"], shrunk.result["calls_after"]
            missed |= max(sizes) > parse_max_size(size) or fewest > _FEWEST_CALLS
            table.row(
                *(
                    f"`{kind} {count}`",
                    f"{len(sizes):,}",
                    f"{max(sizes) / (1 << 20):.1f}",
                    (peak - bare) >> 10,
                ),
                *(f"{kept:,}", fewest, f"{shrunk.seconds:.1f}"),
            )
    return missed


if __name__ == "__main__":
    sys.exit(main())
