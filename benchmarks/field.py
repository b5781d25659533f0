"""Takes other people's failing tests through `clmin run` with no option, and judges each result from outside.

The tests are piglit's, or the commands in a file. A judge is a driver that clmin is not told of.
"""

import argparse
import ast
import gzip
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import cases, table
from clmin.kernel.parse.tokens import count_tokens
from clmin.plan.steps import SETUP_FAILED
from clmin.trace.reader import read_trace

_TEST_SECONDS, _CLMIN_SECONDS = 20, 1200
_RUNS = 5
CLASSES = FIT, UNPROVED, EXPLAINED, WRONG = "fit to send", "sound, fault unknown", "explained", "wrong"


@dataclass(frozen=True)
class Test:
    name: str
    command: tuple[str, ...]


def piglit_tests(generated: bool) -> Iterator[Test]:
    root = next(Path("/usr/lib").glob("*/piglit"), None) or sys.exit("apt-get install piglit")
    with gzip.open(root / "tests/cl.xml.gz") as listing:
        entries = ElementTree.parse(listing).findall("Test")
    for entry in entries:
        options = {option.get("name"): ast.literal_eval(option.get("value", "")) for option in entry}
        if "command" in options:
            yield Test(options["command"][0], (str(root / "bin" / options["command"][0]),))
        elif generated or not options["filename"].startswith("generated"):
            file = root / options["filename"]
            yield Test(file.name, (str(root / "bin/cl-program-tester"), str(file)))


def listed_tests(path: Path) -> Iterator[Test]:
    for program, *arguments in filter(None, map(shlex.split, path.read_text().splitlines())):
        yield Test(" ".join([Path(program).name, *arguments]), (program, *arguments))


def status(
    command: Sequence[str | Path],
    icd: Path,
    cwd: Path | None = None,
    more: Mapping[str, str] = {},
    seconds: int = _TEST_SECONDS,
) -> int | None:
    """Returns None for a run that takes too long."""
    with tempfile.TemporaryDirectory() as name:
        env = cases.on_driver(icd, Path(name)) | more
        try:
            return subprocess.run(
                command, cwd=cwd or name, env=env, capture_output=True, timeout=seconds
            ).returncode
        except subprocess.TimeoutExpired:
            return None


def judged(test: Test, icd: Path, judges: Sequence[Path], result: Path) -> tuple[str, str]:
    fault = json.loads((result / "result.json").read_text())["fault"]
    repro = result.parent / "judged"
    subprocess.run(["cc", "repro.c", "-o", repro, *cases.LIBRARIES], cwd=result, check=True)
    environments = ({}, {"MALLOC_PERTURB_": "77"})
    for more in environments:
        if not any(status([repro], icd, result, more) not in (0, SETUP_FAILED) for _ in range(_RUNS)):
            return WRONG, "repro.c does not fail"
    if fault == "application":
        return EXPLAINED, "the test's own fault"
    ends = {judge: {status([repro], judge, result, more) for more in environments} for judge in judges}
    failing = [judge for judge in judges if not ends[judge] <= {0, SETUP_FAILED}]
    if sound := [judge for judge in failing if status(test.command, judge) == 0]:
        return WRONG, f"repro.c fails on {sound[0]}, where the test passes"
    if {0} in ends.values():
        return FIT if fault == "driver" else UNPROVED, ""
    return (
        WRONG if fault == "driver" and failing else EXPLAINED
    ), f"fault: {fault}; repro.c passes on no judge"


def shrunk(test: Test, icd: Path, judges: Sequence[Path], directory: Path) -> tuple[str, str, str]:
    """Returns the class of the result, what is left, and a remark."""
    command = [sys.executable, "-m", "clmin", "run", "--json", "--", *test.command]
    env = cases.on_driver(icd, directory)
    done = subprocess.run(
        command, cwd=directory, env=env, capture_output=True, errors="replace", timeout=_CLMIN_SECONDS
    )
    (directory / "clmin.log").write_text(done.stderr)
    if done.returncode == 1 and done.stdout:
        return EXPLAINED, "", " ".join(json.loads(done.stdout)["message"].splitlines()[2:4])
    if done.returncode:
        return WRONG, "", f"exit {done.returncode}"
    result = json.loads(done.stdout)
    tokens = count_tokens(cases.kernel_source(read_trace(directory / "repro/trace.jsonl")))
    kind = result["mismatch"]["of"] if result["mismatch"] else result["failure"]["kind"]
    verdict, remark = judged(test, icd, judges, directory / "repro")
    return verdict, f"{kind}: {result['calls_after']} calls, {tokens} tokens", remark


def row_for(test: Test, icd: Path, judges: Sequence[Path], place: Path) -> tuple[str, ...]:
    directory, started = place / re.sub(r"\W", "_", f"{icd.stem} {test.name}"), time.monotonic()
    verdict, left, remark = shrunk(test, icd, judges, directory)
    return test.name, verdict, left, f"{time.monotonic() - started:.0f}", remark


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", type=Path, action="append", help="an .icd file; by default all installed")
    parser.add_argument("--judge", type=Path, action="append", default=[], help="the .icd file of a judge")
    parser.add_argument("--tests", type=Path, help="a file with a command on each line, in place of piglit")
    parser.add_argument("--generated", action="store_true", help="piglit's generated tests too")
    parser.add_argument("--only", default="", help="a regular expression for the tests' names")
    parser.add_argument("--skip", default="$^", help="one for the tests to leave out")
    parser.add_argument("--keep", type=Path, help="a directory for the results")
    parser.add_argument("--seconds", type=int, default=_TEST_SECONDS, help="a slower test is left out")
    parser.add_argument("--jobs", type=int, default=1, help="how many tests are shrunk at once")
    arguments = parser.parse_args()
    found = listed_tests(arguments.tests) if arguments.tests else piglit_tests(arguments.generated)
    tests = [test for test in found if re.search(arguments.only, test.name)]
    tests = [test for test in tests if not re.search(arguments.skip, test.name)]
    with ExitStack() as stack:
        place = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pool = stack.enter_context(ThreadPoolExecutor(len(os.sched_getaffinity(0))))
        shrinks = stack.enter_context(ThreadPoolExecutor(arguments.jobs))
        for icd in arguments.driver or sorted(Path("/etc/OpenCL/vendors").glob("*.icd")):
            ends = list(
                pool.map(lambda test, icd=icd: status(test.command, icd, seconds=arguments.seconds), tests)
            )
            tally: Counter[str] = Counter()
            table.heading(icd.name, "result", "left", "seconds", "remark")
            failing = [test for test, end in zip(tests, ends, strict=True) if end]
            for row in shrinks.map(partial(row_for, icd=icd, judges=arguments.judge, place=place), failing):
                tally[row[1]] += 1
                table.row(*row)
            counts = ", ".join(f"{tally[verdict]} {verdict}" for verdict in CLASSES)
            print(f"\n{tally.total()} of {len(tests)} tests fail: {counts}.")
            if slow := [test.name for test, end in zip(tests, ends, strict=True) if end is None]:
                print(f"These took over {arguments.seconds} s, and are left out: {', '.join(slow)}.")


if __name__ == "__main__":
    main()
