"""Gives generated programs to clmin as a user would, evenly over their kinds, and tallies the verdicts."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks import cases, table
from benchmarks.generated.program import Kernel
from benchmarks.generated.screening import Host, save

DRIVER, BROKEN = "driver", "clmin failed"
VERDICTS = (DRIVER, "application", "unknown", "no repro", BROKEN)
_SPARE_SECONDS = 600  # beyond the budget; only a clmin that hangs needs them


@dataclass(frozen=True)
class Trial:
    kernel: Kernel
    failing: Path
    reference: Path
    expected: str  # the reference's result, which the application insists on


@dataclass(frozen=True)
class Judged:
    kind: str
    verdict: str
    directory: Path


def parse_arguments(description: str, kinds: Collection[str], count: int, work: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--count", type=int, default=count, help="how many programs clmin gets")
    add("--kinds", nargs="+", choices=kinds, default=list(kinds), metavar="KIND", help=", ".join(kinds))
    add("--icd", type=Path, action="append", default=[], help="a driver besides those that are installed")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="programs at once, each with -j1")
    add("--budget", type=float, default=60, help="clmin's, in seconds for each program")
    add("--work", type=Path, default=Path("build", work), help="a run goes on from what is kept there")
    add("--again", nargs="+", choices=VERDICTS, default=[], help="judge again what got these verdicts")
    add("--screen-only", action="store_true", help="find the programs, and do not run clmin")
    arguments = parser.parse_args()
    if missing := [icd for icd in arguments.icd if not icd.is_file()]:
        parser.error(f"--icd: {missing[0]}: no such file")
    arguments.work = arguments.work.resolve() / f"seed-{arguments.seed}"
    installed = sorted(Path("/etc/OpenCL/vendors").glob("*.icd"))
    arguments.drivers = list(dict.fromkeys(icd.resolve() for icd in (*installed, *arguments.icd)))
    return arguments


def _in_turns(streams: Iterable[Iterator[Trial]]) -> Iterator[Trial]:
    """A kind that runs dry leaves its share to the others."""
    waiting = deque(streams)
    while waiting:
        if trial := next(waiting[0], None):
            yield trial
            waiting.rotate(-1)
        else:
            waiting.popleft()


def _run_clmin(command: list[str], env: dict[str, str], directory: Path, budget: float) -> str:
    with (directory / "clmin.log").open("w") as log:
        try:
            done = subprocess.run(
                command,
                cwd=directory,
                env=env,
                stdout=subprocess.PIPE,
                stderr=log,
                timeout=budget + _SPARE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return BROKEN
    result = directory / "repro/result.json"
    if done.returncode not in (0, 1, 4) or b"Traceback (most" in (directory / "clmin.log").read_bytes():
        return BROKEN
    return json.loads(result.read_text())["fault"] if result.exists() else "no repro"


def _judge(trial: Trial, host: Host, arguments: argparse.Namespace) -> Judged:
    kernel, directory = trial.kernel, arguments.work / trial.kernel.name
    kept, subject = directory / "verdict.json", repr(trial)
    if kept.exists():
        old_subject, verdict = json.loads(kept.read_text())
        if old_subject == subject and verdict not in arguments.again:
            return Judged(kernel.kind, verdict, directory)
    shutil.rmtree(directory, ignore_errors=True)
    env = cases.on_driver(trial.failing, directory)
    (directory / "kernel.cl").write_text(kernel.source())
    options = ["-j1", "--no-explain", "--budget", str(arguments.budget), "--reference", str(trial.reference)]
    options += ["--no-other-drivers"]  # whose votes could hide a false verdict
    application = host.command([kernel], directory / "kernel.cl", trial.expected)
    command = [sys.executable, "-m", "clmin", "run", "--json", *options, "--", *application]
    changed = (f"{name}={value}" for name, value in env.items() if os.environ.get(name) != value)
    (directory / "command.sh").write_text(shlex.join(["env", *changed, *command]) + "\n")
    verdict = _run_clmin(command, env, directory, arguments.budget)
    save(kept, [subject, verdict])
    print(f"{kernel.name}: {verdict}", file=sys.stderr, flush=True)
    return Judged(kernel.kind, verdict, directory)


def run_trials(
    trials_of: Callable[[str, Host, argparse.Namespace], Iterator[Trial]], arguments: argparse.Namespace
) -> list[Judged]:
    """Prints the tally. Exits if the drivers do not give as many programs as were asked for."""
    host = Host(arguments.work)
    trials = []
    for trial in islice(
        _in_turns(trials_of(kind, host, arguments) for kind in arguments.kinds), arguments.count
    ):
        print(f"{trial.kernel.name}: {trial.failing} against {trial.reference}", file=sys.stderr, flush=True)
        trials.append(trial)
    if len(trials) < arguments.count:
        sys.exit(f"Only {len(trials)} programs differ between these drivers. Give more with --icd.")
    if arguments.screen_only:
        sys.exit()
    pool = ThreadPoolExecutor(arguments.jobs)
    try:
        judged = list(pool.map(lambda trial: _judge(trial, host, arguments), trials))
    finally:
        pool.shutdown(cancel_futures=True)
    tally = Counter((one.kind, one.verdict) for one in judged)
    table.heading("kind", *VERDICTS)
    for kind in arguments.kinds:
        table.row(kind, *(tally[kind, verdict] for verdict in VERDICTS))
    table.row("all", *(sum(one.verdict == verdict for one in judged) for verdict in VERDICTS))
    print()
    return judged
