"""Times one `clmin run`, of this checkout or of another commit, from empty kernel caches."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import cases
from clmin.kernel.parse.tokens import count_tokens
from clmin.trace.reader import read_trace

if TYPE_CHECKING:
    from benchmarks.rows import Needs, Row

_ROOT = Path(__file__).parent.parent
_WIDE = {"COLUMNS": "200"}
_POLL_SECONDS = 0.02
_COLD_RUNS, _LONGEST_COLD_RUN = 2, 20


@dataclass(frozen=True)
class Measured:
    seconds: float
    seconds_to_repros: float = 0
    replays: int = 0
    calls: int | None = None
    tokens: int | None = None
    end: str = ""
    output: Path | None = None  # clmin's DIR
    has_kept_bug: bool = True
    curve: Sequence[tuple[float, int]] = ()  # seconds, and the size by then

    def cells(self, cold: float | None) -> list[object]:
        written = self.seconds_to_repros
        runs = f"{(written or self.seconds) / cold:.0f}" if cold else ""
        sizes = ("" if size is None else size for size in (self.calls, self.tokens))
        return [f"{self.seconds:.1f}", f"{written:.1f}" * bool(written), runs, self.replays, *sizes, self.end]


@dataclass(frozen=True)
class Version:
    name: str
    source: Path

    @classmethod
    def here(cls) -> "Version":
        return cls("clmin", _ROOT / "src")._warmed()

    @classmethod
    def at(cls, commit: str, directory: Path) -> "Version":
        """It may also be the directory of a checkout."""
        if Path(commit).is_dir():
            return cls(Path(commit).name, Path(commit, "src").resolve())._warmed()
        (place := directory / commit).mkdir()
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=_ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=place, check=True)
        return cls(commit, place / "src")._warmed()

    def _warmed(self) -> "Version":
        """Its Python and its C parts are compiled once, as they are after an installation."""
        for words in (["compileall", "-q", self.source], ["clmin", "doctor"]):
            subprocess.run(
                [sys.executable, "-m", *words], env=os.environ | self.variables, capture_output=True
            )
        return self

    def takes(self, option: str) -> bool:
        command = [sys.executable, "-m", "clmin", "run", "--help"]
        return option in subprocess.check_output(command, env=os.environ | self.variables | _WIDE, text=True)

    @property
    def variables(self) -> dict[str, str]:
        return {"PYTHONPATH": os.pathsep.join(filter(None, (str(self.source), os.environ.get("PYTHONPATH"))))}


def tokens_left(output: Path) -> int:
    whole = output.with_name(f"{output.name}.work") / "whole" / "trace.jsonl"
    return count_tokens(cases.kernel_source(read_trace(whole if whole.exists() else output / "trace.jsonl")))


def timed_run(
    version: Version,
    words: Sequence[str | Path],
    output: Path,
    directory: Path,
    env: dict[str, str],
    size: str = "calls",
) -> Measured:
    """`size` is what the curve follows: calls or tokens."""
    command = [sys.executable, "-m", "clmin", "run", "--json", "-o", output, *words]
    began, started, written = time.time(), time.monotonic(), 0.0
    with output.with_name("printed").open("w+") as printed, output.with_name("log").open("w") as log:
        with subprocess.Popen(
            command,
            cwd=directory,
            env=env | version.variables,
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=log,
        ) as process:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                written = written or (output / "repro.c").exists() * (time.monotonic() - started)
        seconds = time.monotonic() - started
    if process.returncode:
        return Measured(seconds, end=f"exit {process.returncode}")
    result = json.loads((output / "result.json").read_text())
    logs = output.parent.glob(f"{output.name}.work/events.jsonl")  # early versions have none
    events = (json.loads(line) for each in logs for line in each.read_text().splitlines())
    wins = (event for event in events if event["event"] == "adopted" and size in event)
    curve = [(datetime.fromisoformat(win["time"]).timestamp() - began, win[size]) for win in wins]
    tokens = tokens_left(output)
    if size == "calls":
        curve = [(0, result["calls_before"]), *curve, (written or seconds, result["calls_after"])]
    elif curve:
        curve = [(0, curve[0][1]), *curve, (written or seconds, tokens)]
    return Measured(
        seconds,
        written or seconds,
        result["replays"],
        result["calls_after"],
        tokens,
        f"{result['stopped_early'] or 'finished'}, {result['fault']}",
        output,
        curve=curve,
    )


class Subject:
    """A row, made ready to run in a directory. Raises Lacking."""

    def __init__(self, row: "Row", needs: "Needs", directory: Path) -> None:
        self.row, self.directory, self._numbers = row, directory, count()
        self.icd = needs.icd(row.driver) if row.driver else None
        self.reference = row.reference if row.reference in ("", "oclgrind") else needs.icd(row.reference)
        directory.mkdir()
        self.command = row.make(needs, directory)

    def fresh_place(self) -> tuple[Path, dict[str, str]]:
        """Returns a directory, and an environment whose kernel caches are in it."""
        (place := self.directory / f"run{next(self._numbers)}").mkdir()
        env = cases.on_driver(self.icd, place) if self.icd else cases.environment(place)
        return place, env | {"PYOPENCL_NO_CACHE": "1", "CUDA_CACHE_PATH": env["POCL_CACHE_DIR"]}

    def cold_run(self) -> float | None:
        """Returns how long the application takes alone; None if it may hang."""

        def once() -> float:
            env, started = self.fresh_place()[1], time.monotonic()
            subprocess.run(
                self.command, cwd=self.directory, env=env, capture_output=True, timeout=_LONGEST_COLD_RUN
            )
            return time.monotonic() - started

        return None if "--app-timeout" in self.row.options else min(once() for _ in range(_COLD_RUNS))

    def run(self, version: Version, jobs: int, *more: str) -> Measured:
        """With 0 jobs, it chooses for itself."""
        place, env = self.fresh_place()
        reference = ["--reference", self.reference] if self.reference else []
        words = [*[f"-j{jobs}"] * bool(jobs), *reference, *self.row.options, *more, "--", *self.command]
        size = "tokens" if self.row.peers_reduce == "kernel" else "calls"
        return timed_run(version, words, place / "repro", self.directory, env, size)
