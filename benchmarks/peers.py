"""Runs a reducer of text on a file, with a shell test, and notes when it had each result."""

import argparse
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from clmin.kernel.reduce.cvise import stop_group

PEERS = ("picire", "cvise", "shrinkray")
_POLL_SECONDS, _GRACE_SECONDS = 0.5, 3

# The test keeps the history, since a peer's own file says nothing about when it was written. It works
# on a copy, because a peer may move on to another candidate while this one is being tested.
_SCRIPT = """#!/bin/bash
date +%s%N >> {place}/started
work=$(mktemp -d {place}/tmp/test.XXXXXX) && cp "${{1:-{name}}}" "$work/{name}" && cd "$work" || exit 1
trap 'rm -rf "$work"' EXIT
ulimit -c 0
( {test} ) >/dev/null 2>&1 || exit 1
mv {name} {place}/kept/$(date +%s%N)
"""


@dataclass(frozen=True)
class Task:
    source: Path
    test: str  # shell text, run beside a candidate that has the source's name; 0 keeps the candidate
    size: Callable[[str], int]  # what a peer is credited for
    par: int  # clmin's size


@dataclass(frozen=True)
class Rival:
    """The fastest peer so far. One that is still larger when that time is up cannot be the fastest."""

    seconds: float
    size: int


@dataclass(frozen=True)
class Attempt:
    text: str  # the smallest result
    seconds: float  # when it first had a result of that size
    tests: int  # begun by then
    total_seconds: float
    total_tests: int
    ended: str  # "finished", "stalled", "outrun", "time limit" or "exit N"
    curve: list[tuple[float, int]]  # seconds, and the size by then


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=int, default=0, help="by default clmin chooses, and peers get every core"
    )
    parser.add_argument("--limit", type=float, default=300, help="seconds for each run of a peer")
    parser.add_argument(
        "--patience",
        type=float,
        default=10,
        help="stop a peer that has matched clmin and then gained nothing for this many seconds",
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    for peer in PEERS:
        parser.add_argument(f"--{peer}", default=peer, metavar="PROGRAM", help="by default, from PATH")


def installed(options: argparse.Namespace) -> dict[str, str]:
    found = {peer: shutil.which(getattr(options, peer)) for peer in options.peers}
    for peer in (peer for peer, program in found.items() if not program):
        print(f"{peer} is not installed, and is skipped")
    return {peer: os.path.abspath(program) for peer, program in found.items() if program}


def _arguments(peer: str, test: str, name: str, jobs: int) -> list[str]:
    return {
        "picire": ["-i", name, "--test", test, "-o", "out", "--parallel", "-j", str(jobs)],
        "cvise": ["--n", str(jobs), "--tidy", "--skip-key-off", test, name],
        "shrinkray": [
            f"--parallelism={jobs}",
            "--ui=basic",
            "--no-history",
            "--timeout=0",
            "--no-llm",
            test,
            name,
        ],
    }[peer]


def run_peer(
    peer: str,
    program: str,
    task: Task,
    place: Path,
    env: Mapping[str, str],
    jobs: int,
    options: argparse.Namespace,
    rival: Rival | None = None,
) -> Attempt:
    for folder in ("kept", "tmp"):
        (place / folder).mkdir(parents=True)
    name, script = task.source.name, place / "test.sh"
    shutil.copy(task.source, place)
    script.write_text(_SCRIPT.format(place=shlex.quote(str(place)), name=name, test=task.test))
    script.chmod(0o700)
    (place / "started").touch()
    # picire asserts that a candidate gives the same answer twice, and aborts when one does not.
    extra = {"TMPDIR": str(place / "tmp")} | ({"PYTHONOPTIMIZE": "1"} if peer == "picire" else {})

    best = task.source.read_text()
    start = reached = time.time_ns()
    size, ended = task.size(best), ""
    curve = [(0.0, size)]
    with (place / "log").open("wb") as log:
        process = subprocess.Popen(
            [program, *_arguments(peer, str(script), name, jobs or os.cpu_count() or 1)],
            cwd=place,
            env={**env, **extra},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        while not ended:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(_POLL_SECONDS)
                ended = f"exit {status}" if status else "finished"
            for kept in sorted((place / "kept").iterdir()):
                text = kept.read_text(errors="replace")
                kept.unlink()
                if (new_size := task.size(text)) < size:
                    reached = int(kept.name)
                    curve.append(((reached - start) / 1e9, new_size))
                if (new_size, len(text)) < (size, len(best)):
                    size, best = new_size, text
            now = time.time_ns()
            if not ended and size <= task.par and now - reached > options.patience * 1e9:
                ended = "stalled"
            elif not ended and now - start > options.limit * 1e9:
                ended = "time limit"
            elif (
                not ended and rival and size > max(rival.size, task.par) and now - start > rival.seconds * 1e9
            ):
                ended = "outrun"
    finally:
        # An interrupt first: peers end their tests, which may be in groups of their own, when they get one.
        stop_group(process, signal.SIGINT, _GRACE_SECONDS)
    if ended.startswith("exit"):
        print((place / "log").read_text(errors="replace")[-600:], file=sys.stderr)
    begun = [int(moment) for moment in (place / "started").read_text().split()]
    tests = sum(moment <= reached for moment in begun)
    curve.append(((now - start) / 1e9, size))
    return Attempt(best, (reached - start) / 1e9, tests, (now - start) / 1e9, len(begun), ended, curve)
