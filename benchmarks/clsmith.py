"""Takes fresh CLsmith kernels that fail on some driver through `clmin run`, and judges them from outside.

    python -m benchmarks clsmith CHECKOUT --icd FILE… [--count 30]

CHECKOUT is of ChrisLidbury/CLSmith, and is built with cmake and m4. A kernel fails on a driver that
crashes or prints other values, while one set of values comes from several. Drivers are blamed in turn.
"""

import argparse
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from benchmarks import cases, field, table
from benchmarks.measure import Measured, Version, timed_run
from clmin.plan.steps import SETUP_FAILED

_ALWAYS = ("--fake_divergence", "--group_divergence")
_FEATURES = ("--inter_thread_comm", "--atomic_reductions", "--vectors", "--atomics")
_SECONDS = 10  # for making a kernel, or running it; a slower one is left out


class Generator:
    def __init__(self, checkout: Path) -> None:
        self._checkout, self._build = checkout.resolve(), checkout.resolve() / "build"
        if not (self._build / "CLSmith").exists():
            flags = ("-DCMAKE_BUILD_TYPE=None", "-DCMAKE_CXX_FLAGS=-O0 -w")
            for words in (("-S", checkout, "-B", self._build, *flags), ("--build", self._build, "-j2")):
                subprocess.run(["cmake", *words], check=True, capture_output=True)

    def program(self, seed: int, features: Sequence[str], directory: Path) -> list[str | Path]:
        """Writes the kernel and its headers, and returns the command that runs it there."""
        for header in (self._checkout / "runtime/CLSmith.h", *self._build.glob("*.h")):
            shutil.copy(header, directory)
        command = [self._build / "CLSmith", "--seed", str(seed), *_ALWAYS, *features, "-o", "kernel.cl"]
        subprocess.run(command, cwd=directory, check=True, capture_output=True, timeout=_SECONDS)
        return [self._build / "cl_launcher", "-f", "kernel.cl", "-p", "0", "-d", "0"]


@dataclass(frozen=True)
class Failing:
    seed: int
    directory: Path
    command: Sequence[str | Path]
    icd: Path
    passing: Sequence[Path]
    crashes: bool


def _failing(
    generator: Generator, seed: int, icds: Sequence[Path], place: Path, blamed: Counter[Path]
) -> Failing | None:
    chance = random.Random(seed)
    features = chance.sample(_FEATURES, chance.randrange(3))
    (directory := place / str(seed)).mkdir(parents=True, exist_ok=True)
    command = generator.program(seed, features, directory)
    runs = {
        icd: subprocess.run(
            command,
            cwd=directory,
            env=cases.on_driver(icd, directory / str(number)),
            capture_output=True,
            timeout=_SECONDS,
        )
        for number, icd in enumerate(icds)
    }
    agreed = [
        text
        for text, n in Counter(run.stdout for run in runs.values() if not run.returncode).items()
        if n > 1
    ]
    passing = [icd for icd, run in runs.items() if not run.returncode and [run.stdout] == agreed]
    failing = [icd for icd, run in runs.items() if passing and icd not in passing and run.returncode <= 0]
    if not failing:
        return None
    blamed[icd := min(failing, key=blamed.__getitem__)] += 1
    return Failing(seed, directory, command, icd, passing, runs[icd].returncode < 0)


def _all_failing(generator: Generator, first: int, icds: Sequence[Path], place: Path) -> Iterator[Failing]:
    blamed = Counter[Path]()
    for seed in count(first):
        with suppress(subprocess.SubprocessError):
            yield from filter(None, [_failing(generator, seed, icds, place, blamed)])


def _judged(case: Failing, output: Path) -> str:
    """Returns what is wrong with the repro, if anything."""
    if not (output / "repro.c").exists():
        return "withheld"
    subprocess.run(
        ["cc", "repro.c", "-o", repro := output.parent / "judged", *cases.LIBRARIES], cwd=output, check=True
    )
    if field.status([repro], case.icd, output) in (0, SETUP_FAILED):
        return "does not fail"
    failing = [
        str(icd) for icd in case.passing if field.status([repro], icd, output) not in (0, SETUP_FAILED)
    ]
    return f"fails on {', '.join(failing)}" * bool(failing)


def _shrunk(case: Failing, version: Version, budget: int) -> tuple[Failing, Measured, str]:
    (place := case.directory / "run").mkdir(exist_ok=True)
    reference = () if case.crashes else ("--reference", case.passing[0])
    words = ["-j1", "--no-explain", "--budget", str(budget), *reference, "--", *case.command]
    measured = timed_run(version, words, place / "repro", case.directory, cases.on_driver(case.icd, place))
    return case, measured, _judged(case, measured.output) if measured.output else "no result"


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--icd", type=Path, nargs="+", required=True, help="three drivers or more")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="the first; by default any")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--budget", type=int, default=240)
    parser.add_argument("--jobs", type=int, default=1, help="how many are shrunk at once, each with -j1")
    parser.add_argument("--keep", type=Path, help="a directory for the kernels and the results")
    options = parser.parse_args()
    version, rows = Version.here(), list[tuple[Measured, str]]()
    with ExitStack() as stack:
        place = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        found = list(
            islice(_all_failing(Generator(options.checkout), options.seed, options.icd, place), options.count)
        )
        table.heading("seed", "driver", "failure", "seconds", "calls", "tokens", "end", "repro.c")
        pool = stack.enter_context(ThreadPoolExecutor(options.jobs))
        for case, measured, remark in pool.map(lambda case: _shrunk(case, version, options.budget), found):
            rows.append((measured, remark))
            figures = (f"{measured.seconds:.0f}", measured.calls, measured.tokens, measured.end)
            table.row(case.seed, case.icd, "crash" if case.crashes else "wrong", *figures, remark or "sound")
    done = [measured for measured, _ in rows if measured.tokens is not None]
    seconds, tokens = (
        statistics.median(getattr(each, name) for each in done) for name in ("seconds", "tokens")
    )
    print(f"\nMedians: {seconds:.0f} s, {tokens:.0f} tokens. {dict(Counter(each.end for each, _ in rows))}")
    print(f"Repros that are not sound: {sum(bool(remark) for _, remark in rows)} of {len(rows)}.")
    return any(remark for _, remark in rows)


if __name__ == "__main__":
    sys.exit(main())
