"""clmin, picire, C-Vise and Shrink Ray on the same buried crashes. Needs PoCL, Oclgrind and an idle machine.

    python -m benchmarks.side_by_side --sizes 1000 10000

clmin is timed for the whole of `clmin shrink`, with its repros verified, as the median of three runs. A
peer is timed only until it first has its final number of calls, however long it then works on the text.
"""

import argparse
import re
import shlex
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import cases, peers, table
from clmin.check.checker import check_trace
from clmin.check.finding import Severity
from clmin.failure.target import Target
from clmin.trace.model import Trace
from clmin.trace.reader import read_trace

_CALL = re.compile(r"\bcl[A-Z]\w*\s*\(")
_STRICT = "-Werror=implicit-function-declaration -Werror=implicit-int -Werror=int-conversion"
_BUILD = f"cc {_STRICT} app.c -o app {' '.join(cases.LIBRARIES)}"
_RUN = "timeout -s KILL 20 ./app </dev/null; echo $? >status"
# Oclgrind exits with 0 whatever it finds. A case may be invalid on purpose, so only new complaints count.
_SIMULATE = (
    "timeout -s KILL 60 oclgrind --check-api ./app </dev/null >report 2>&1; echo $? >>status; "
    "grep -E '^\\s*(Function|Error):|^Invalid' report | sort -u >complaints"
)


@dataclass(frozen=True)
class Row:
    seconds: float
    replays: int
    calls: int
    kernel_bytes: int
    is_same: bool
    ended: str = "finished"
    is_short: bool = False

    def cells(self) -> tuple[object, ...]:
        seconds, same = f"{'>' * self.is_short}{self.seconds:.1f}", "yes" if self.is_same else "no"
        return seconds, self.replays, self.calls, self.kernel_bytes, same, self.ended


def _peer_test(source: Path, env: Mapping[str, str]) -> str:
    """The same signal as the original, and nothing under Oclgrind that the original does not give."""
    original = source.parent
    script = f"ulimit -c 0; {_BUILD} && {{ {_RUN}; {_SIMULATE}; }}"
    subprocess.run(["bash", "-c", script], cwd=original, env=env, check=True, capture_output=True)
    crash, simulated = (original / "status").read_text().split()
    known = shlex.quote(str(original / "complaints"))
    return (
        f"{_BUILD} || exit 1; {_RUN}; [ $(cat status) = {crash} ] || exit 1; {_SIMULATE}; "
        f'[ $(tail -1 status) = {simulated} ] && [ -z "$(comm -23 complaints {known})" ]'
    )


def _broken_rules(trace: Trace) -> set[str]:
    return {finding.rule for finding in check_trace(trace) if finding.severity is not Severity.CAUTION}


def _inspect(source: Path, original: Trace) -> tuple[int, int, bool]:
    """Calls, kernel bytes and whether it is the same bug, from a recording: alike for every tool."""
    place = source.parent
    trace = read_trace(cases.record([cases.compile_c(source)], place, cases.environment(place)))
    target = original.ending and Target(original.ending).in_another_program()
    fails_alike = target and trace.ending and target.matches(trace.ending)
    is_same = bool(fails_alike) and _broken_rules(trace) <= _broken_rules(original)
    return trace.call_count, len(cases.kernel_source(trace).encode()), is_same


def _measure_peer(
    peer: str,
    program: str,
    task: peers.Task,
    original: Trace,
    leader: Row | None,
    options: argparse.Namespace,
) -> Row:
    place = task.source.parent / peer
    rival = peers.Rival(leader.seconds, leader.calls) if leader and not options.no_race else None
    attempt = peers.run_peer(peer, program, task, place, cases.environment(place), options, rival)
    (place / "result").mkdir()
    (place / "result" / "app.c").write_text(attempt.text)
    calls, kernel_bytes, is_same = _inspect(place / "result" / "app.c", original)
    # One that was stopped short of clmin's result would have taken at least this long.
    is_short = attempt.ended in ("time limit", "outrun") and calls > task.par
    seconds = attempt.total_seconds if is_short else attempt.seconds
    tests = attempt.total_tests if is_short else attempt.tests
    return Row(seconds, tests, calls, kernel_bytes, is_same, attempt.ended, is_short)


def _compare(
    case: str, size: int, directory: Path, programs: Mapping[str, str], options: argparse.Namespace
) -> float | None:
    """Prints a row for each tool. Returns clmin's speed-up over the fastest peer that kept the bug."""
    source, env = cases.buried(case, size, directory), cases.environment(directory)
    trace = cases.record([cases.compile_c(source)], directory, env)
    original = read_trace(trace)

    flags = ["--no-other-drivers"] * options.no_other_drivers
    shrunk = cases.median_shrink(trace, directory / "repro", env, options.jobs, *flags)
    _, kernel_bytes, is_same = _inspect(directory / "repro" / "repro.c", original)
    ours = Row(shrunk.seconds, shrunk.result["replays"], shrunk.result["calls_after"], kernel_bytes, is_same)
    table.row(case, size, "clmin", *ours.cells())

    task = peers.Task(source, _peer_test(source, env), lambda text: len(_CALL.findall(text)), ours.calls)
    leader = None
    for peer, program in programs.items():
        measure = partial(_measure_peer, peer, program, task, original, leader, options)
        row = peers.remembered(options.keep, f"{peer} -j{options.jobs} {case} {size}", Row, measure)
        table.row(case, size, peer, *row.cells())
        # One that was stopped might yet have come back to the bug, so its time counts too.
        if (row.is_same or row.is_short) and row.replays and (not leader or row.seconds < leader.seconds):
            leader = row
    return leader.seconds / ours.seconds if leader else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=list(cases.USUAL_CASES))
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--no-race", action="store_true", help="let a peer go on when another has beaten it")
    parser.add_argument("--no-other-drivers", action="store_true", help="passed on to clmin")
    peers.add_options(parser, peers.PEERS)
    options = parser.parse_args()
    if not shutil.which("oclgrind"):
        parser.error("the peers' test needs oclgrind")
    programs = peers.installed(options)
    for size in options.sizes:
        table.heading(
            "case", "size", "tool", "seconds", "replays", "calls", "kernel bytes", "same bug", "end"
        )
        speedups = []
        for case in options.cases:
            with tempfile.TemporaryDirectory(prefix="clmin-benchmark-", ignore_cleanup_errors=True) as name:
                if speedup := _compare(case, size, Path(name), programs, options):
                    speedups.append(speedup)
        if speedups:
            print(
                f"\nAgainst the fastest peer that kept the bug: {statistics.geometric_mean(speedups):.1f} "
                f"times as fast (geometric mean of {len(speedups)})."
            )


if __name__ == "__main__":
    main()
